//! perf's events that are times, and have no descriptor.

use rawpmc_model::report::{Region, Value};
use rawpmc_model::{Absent, Code, Event, KernelEvent, Origin, Selection};

/// Each name under which `duration_time` was asked for.
#[derive(Clone, Default)]
pub(crate) struct Durations(Vec<Event>);

impl Durations {
    /// Takes the times out of `selection`. `user_time` and `system_time` become absent.
    pub(crate) fn take_from(selection: &mut Selection) -> Self {
        let is_duration = |event: &Event| event.source == Origin::Kernel(KernelEvent::DurationTime);
        let times = selection.events.extract_if(.., |event| event.is_time());
        let (durations, others): (Vec<_>, Vec<_>) = times.partition(is_duration);
        let reason =
            Code::Unavailable.because("it is known only for the whole of a command").with_cure("task-clock");
        selection.absent.extend(others.iter().map(|event| Absent::new(&event.name, reason.clone())));
        Self(durations)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|event| event.name.clone())
    }

    /// Gives `region` each of them, as the nanoseconds for which the counting was on.
    pub(crate) fn add_to(&self, region: &mut Region, time: u64) {
        region.add_events(
            self.0.iter().map(|event| Value::single(&event.name, &event.label, time, time)).collect(),
        );
    }
}
