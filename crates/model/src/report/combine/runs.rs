//! Adding up the runs of one program, and telling them apart again.

use super::Part;
use super::pool::bound_by_runs;
use super::sum::add_up;
use crate::error::Result;
use crate::report::{Region, Report, Run};

/// The sum of `runs`. The calls of an invalid run are counted, and its figures are left out.
pub(super) fn add_runs(runs: &[Part<'_>]) -> Result<Region> {
    // Runs do not overlap, so their energy adds up like that of different hosts.
    let all = Vec::from_iter(runs.iter().map(|&run| Part { host: Some(run.source), ..run }));
    let valid = Vec::from_iter(all.iter().copied().filter(|run| !run.region.is_invalid()));
    let mut sum = add_up(&all)?;
    if !valid.is_empty() && valid.len() < all.len() {
        let Region { values, passes, energy, unavailable, .. } = add_up(&valid)?;
        sum = Region { values, passes, energy, unavailable, ..sum };
    }
    for value in &mut sum.values {
        let own = all.iter().filter_map(|run| run.region.value(&value.name));
        let medians: Vec<u64> = own.filter(|own| own.count > 0).map(|own| own.median).collect();
        bound_by_runs(value, &medians);
        value.across = None;
    }
    sum.runs = all.iter().map(|run| as_one_run(run.region)).collect();
    average_power(&mut sum, if valid.is_empty() { &all } else { &valid });
    Ok(sum)
}

fn average_power(sum: &mut Region, runs: &[Part<'_>]) {
    for energy in &mut sum.energy {
        let readings = runs.iter().filter_map(|run| run.region.domain(&energy.domain));
        let seconds: f64 = readings.filter(|run| run.watts > 0.0).map(|run| run.joules / run.watts).sum();
        energy.watts = if seconds > 0.0 { energy.joules / seconds } else { 0.0 };
        energy.idle_watts = energy.idle_watts.map(|watts| watts / runs.len() as f64);
    }
}

/// The totals of a `region` whose calls are all from one run.
fn as_one_run(region: &Region) -> Run {
    Run {
        calls: region.calls,
        totals: region.totals(),
        passes: region.passes.clone(),
        joules: region.energy.iter().map(|energy| (energy.domain.clone(), energy.joules)).collect(),
        imbalance: region.imbalance_in_one_run(),
    }
}

/// The totals of `region` in each run of `report`; none if they are not known.
pub fn known_runs(report: &Report, region: &Region) -> Vec<Run> {
    if !region.runs.is_empty() {
        return region.runs.clone();
    }
    if report.runs == 1 {
        return vec![as_one_run(region)];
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
