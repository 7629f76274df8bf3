//! The back end of named regions inside a command of `rawpmc run --simulate`.
//!
//! It reads nothing. Its routines make Callgrind count the thread between a start and an end, so it is opened
//! only for named regions, which have stopped the counting beforehand.

use rawpmc_linux::simulation;
use rawpmc_linux::sys::environment::variable;
use rawpmc_model::Error;
use rawpmc_read::sys::valgrind;

/// What the `clock` back end measures there.
pub(super) const OF_VALGRIND: &str =
    "the time and the software events are Valgrind's, and say nothing of the program alone";

/// Whether this process belongs to a command of `rawpmc run --simulate`.
pub(crate) fn is_simulated() -> bool {
    valgrind::is_running() && variable(simulation::VARIABLE).is_some()
}

/// Why a `Metrics` has no simulated counts.
pub(super) fn only_for_regions() -> Error {
    Error::unavailable("only named regions are simulated, and only by the command")
        .with_cure("a named region, and `rawpmc run --simulate`")
}

#[cfg(feature = "regions")]
pub(super) fn open() -> rawpmc_model::Result<super::backend::Opened> {
    use rawpmc_model::names::INSTRUCTIONS;
    use rawpmc_model::report::Backend;
    use rawpmc_model::{Absent, Code, Ring, Selection};

    use super::backend::{Opened, cannot_map};

    let reason = Code::NotMeasured.because("simulated counts are known only once the program has ended");
    let absent = vec![Absent::new(INSTRUCTIONS, reason.with_cure("the report of `rawpmc run`"))];
    let routines = Some(rawpmc_read::sys::Routines::toggling().map_err(cannot_map)?);
    let selection = Selection { absent, ..Selection::default() };
    Ok(Opened { routines, ..Opened::new(Backend::Simulated, Ring::User, selection) })
}
