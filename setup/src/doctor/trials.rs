//! Checks that open perf events. They use the real machine, and not the `Machine` that tests replace.

use rawpmc_linux::perf::{Choice, core_groups};
use rawpmc_linux::source::PerfSet;
use rawpmc_model::events::{Table, defaults};
use rawpmc_model::{Error, Origin, Ring, Software};

use super::{AS_ROOT, Finding, Level};

/// Opens a software event. A hardware one would overwrite the counters of a tool that writes MSRs itself.
pub(crate) fn open_perf() -> Result<(), Error> {
    PerfSet::open_on_this_thread(&Choice::of_software(Software::TaskClock)).map(drop)
}

/// Lists the events that a hypervisor does not count.
pub(crate) fn filtered_events() -> Option<Finding> {
    let processor = core_groups().into_iter().next()?.processor;
    let probe = processor.pmu.as_ref()?.probe?;
    let is_undecided = |source| matches!(source, Origin::Hardware(it) if probe.advances(it).is_none());
    if defaults(&processor, Ring::User).events.iter().any(|event| is_undecided(event.source)) {
        let text =
            "a hypervisor may filter events out, and finding out takes perf and a CPU that is not set up";
        return Some(Level::Unknown.because(text, AS_ROOT));
    }
    Some(match Table::load(Some(&processor), &[]).as_ref().map(Table::filtered_events) {
        Err(error) => Finding::obstacle(error),
        Ok(names) if names.is_empty() => Finding::ok("the hypervisor counts all the common events"),
        Ok(names) => Level::Warning.because(
            format!("the hypervisor filters out {}", names.join(", ")),
            rawpmc_model::processor::probe::CURE,
        ),
    })
}
