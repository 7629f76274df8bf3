//! The runs of a program that a result adds up.

use rawpmc_model::report::{Region, Report, Run};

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

/// The totals of `region` in each run of `report`; none if they are not known.
pub(crate) fn known_runs(report: &Report, region: &Region) -> Vec<Run> {
    if !region.runs.is_empty() {
        return region.runs.clone();
    }
    if report.runs == 1 {
        return vec![Run::of(region)];
    }
    // With one call to a run, the samples are the runs.
    let is_whole = |samples: &[u64]| samples.len() as u64 == report.runs && region.calls == report.runs;
    let mut runs = Vec::new();
    for value in region.values.iter().filter(|value| is_whole(&value.samples)) {
        runs.resize(value.samples.len(), Run { calls: 1, ..Run::default() });
        for (run, &sample) in runs.iter_mut().zip(&value.samples) {
            run.totals.insert(value.name.clone(), sample);
        }
    }
    runs
}

/// Drops what the runs of `region` say if it does not add up to the totals, as after a script changed those.
pub(super) fn forget_contradicted(region: &mut Region) {
    for value in &region.values {
        let totals = region.runs.iter().filter_map(|run| run.totals.get(&value.name));
        if totals.map(|&total| u128::from(total)).sum::<u128>() != value.total.into() {
            region.runs.iter_mut().for_each(|run| _ = run.totals.remove(&value.name));
        }
    }
    for energy in &region.energy {
        let joules: f64 = region.runs.iter().filter_map(|run| run.joules.get(&energy.domain)).sum();
        if (joules - energy.joules).abs() > 1e-9 * energy.joules {
            region.runs.iter_mut().for_each(|run| _ = run.joules.remove(&energy.domain));
        }
    }
}
