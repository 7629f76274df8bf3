//! What only trying can show. These checks look at the real machine, past the seam, and change nothing.

use nix::unistd::gettid;
use rawpmc::internal::event::{Software, Source};
use rawpmc::internal::events::{Table, defaults};
use rawpmc::internal::processor::{core_groups, probe};
use rawpmc::internal::{Choice, Options, SharedCounters, no_pmu};
use rawpmc::{Backend, Error, Metrics, Ring, metrics_end, metrics_start};

use super::{AS_ROOT, Finding, Level, Patient, access};

/// Opens an event that needs no PMU.
pub(crate) fn open_perf() -> Result<(), Error> {
    let mut choice = Choice::without_counters(&Options::default(), &no_pmu())?;
    choice.selection.events = vec![Software::TaskClock.event()];
    SharedCounters::new(&choice).add(&choice, gettid(), false)
}

/// The setting is not all that decides: a seccomp filter can forbid perf, and only some kernels obey level 3.
pub(super) fn paranoid(patient: &Patient<'_>) -> Option<Finding> {
    let by_setting = access::paranoid(patient)?;
    Some(match (&patient.perf, by_setting.level) {
        (Err(error), _) => Finding::obstacle(error),
        (Ok(()), Level::Obstacle) => Finding { level: Level::Warning, ..by_setting },
        (Ok(()), _) => by_setting,
    })
}

/// Opens the default events as a program would. Other checks speak where there is no PMU, or no perf.
pub(crate) fn perf() -> Option<Finding> {
    if core_groups().is_empty() || open_perf().is_err() {
        return None;
    }
    let options = Options { backend: Some(Backend::Perf), energy: Some(false), ..Options::default() };
    let empty_region = |metrics: &mut Metrics| {
        metrics_start(metrics);
        metrics_end(metrics);
    };
    Some(match Metrics::open(&options, &empty_region) {
        Ok(metrics) if metrics.backend() == Backend::Perf => Finding::ok("perf gives this user counters"),
        Ok(_) => Finding::obstacle(&no_pmu()),
        Err(error) => Finding::obstacle(&error),
    })
}

/// Lists the events that a hypervisor does not count.
pub(crate) fn filtered_events() -> Option<Finding> {
    let processor = core_groups().into_iter().next()?.processor;
    let probe = processor.pmu.as_ref()?.probe?;
    let is_undecided = |source| matches!(source, Source::Hardware(it) if probe.advances(it).is_none());
    if defaults(&processor, Ring::User).events.iter().any(|event| is_undecided(event.source)) {
        let text =
            "a hypervisor may filter events out, and finding out takes perf and a CPU that is not set up";
        return Some(Level::Unknown.because(text, AS_ROOT));
    }
    Some(match Table::load(Some(&processor), &[]).as_ref().map(Table::filtered_events) {
        Err(error) => Finding::obstacle(error),
        Ok(names) if names.is_empty() => Finding::ok("the hypervisor counts all the common events"),
        Ok(names) => {
            Level::Warning.because(format!("the hypervisor filters out {}", names.join(", ")), probe::CURE)
        }
    })
}
