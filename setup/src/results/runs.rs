//! The runs of a program that a result adds up.

use rawpmc::Report;

/// The region that is the whole command, so that each of its calls is a run.
const TOTAL: &str = "total";

/// How many runs a result has that does not say.
pub(super) fn count(report: &Report) -> u64 {
    // A program may have a region of that name too. Its result has a version and no command.
    let has_version = report.machine.as_ref().is_some_and(|machine| machine.rawpmc.is_some());
    let total = report.regions.iter().find(|region| region.title() == TOTAL);
    let total = total.filter(|_| report.command.is_some() || !has_version);
    let merges = report.regions.iter().flat_map(|region| &region.values).filter_map(|it| it.across.as_ref());
    let merge = merges.max_by_key(|across| across.results);
    let ranks = merge.filter(|across| across.min_in.starts_with("rank ")).map(|across| across.results);
    let processes = total.map(|total| total.calls).or(merge.map(|across| across.results));
    processes.unwrap_or(1) / ranks.unwrap_or(1).max(1)
}
