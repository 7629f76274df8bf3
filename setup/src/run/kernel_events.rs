//! The events of a command's total that take no counter, and that the kernel's account of it lacks.

use rawpmc_linux::perf::{Choice, Inherit, Scheduling, Scope};
use rawpmc_linux::source::{Interval, PerfSet, Source, region_of_one_call};
use rawpmc_model::names::TOTAL;
use rawpmc_model::report::{Region, Value};
use rawpmc_model::{Error, Event, KernelEvent, Origin};
use rawpmc_read::sys::tsc;

use crate::child::Ended;

/// Tracepoints and the like, open for the next child of this thread from its `exec` on.
pub(super) struct KernelEvents {
    set: PerfSet,
    interval: Interval<PerfSet>,
    times: Vec<Event>,
}

impl KernelEvents {
    /// Opens those of `events` that are such.
    pub(super) fn open(events: &[Event]) -> Result<Self, Error> {
        let (times, opened) =
            events.iter().filter(|event| event.is_of_kernel()).cloned().partition(Event::is_time);
        let scope =
            Scope { inherit: Inherit::All, from_exec: true, ..Scope::this_thread(Scheduling::Shared) };
        let mut set = PerfSet::open(&Choice::without_hardware(opened), &[scope])?;
        let mut interval = Interval::new(&set);
        interval.start(&mut set);
        Ok(Self { set, interval, times })
    }

    /// Gives `total` the counts of the command, which has ended.
    pub(super) fn add_to(mut self, total: &mut Region, command: &Ended) {
        self.interval.end(&mut self.set);
        let counted = region_of_one_call(TOTAL, &self.set.columns(), &[], &self.interval.sample(&self.set));
        total.values.extend(counted.values);
        total.unavailable.extend(counted.unavailable);
        for event in &self.times {
            let time = match event.source {
                Origin::Kernel(KernelEvent::UserTime) => command.usage.user_time(),
                Origin::Kernel(KernelEvent::SystemTime) => command.usage.system_time(),
                _ => tsc::nanoseconds(command.ticks),
            };
            total.values.push(Value::single(&event.name, &event.label, time, time));
        }
    }
}
