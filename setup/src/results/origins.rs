//! Which measurements a result holds, so that a merge counts each of them once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use rawpmc_model::Error;
use rawpmc_model::report::{Machine, Origin, Region, Report, TIME};

use super::Loaded;

/// Results that have no measurement in common.
pub(super) struct Distinct {
    pub(super) results: Vec<Loaded>,
    /// All their measurements.
    pub(super) origins: Vec<Origin>,
    /// What was left out, or could not be checked.
    pub(super) notes: Vec<String>,
}

/// Leaves out a result if the others already have all its measurements. It is an error if they have some.
pub(super) fn distinct(results: Vec<Loaded>) -> Result<Distinct, Error> {
    let all: Vec<Vec<Origin>> = results.iter().map(origins).collect();
    let mut largest_first: Vec<usize> = (0..results.len()).collect();
    largest_first.sort_by_key(|&index| Reverse(all[index].len()));
    let (mut found_in, mut notes) = (HashMap::new(), Vec::new());
    let mut is_kept = vec![false; results.len()];
    for index in largest_first {
        let name = &results[index].name;
        let held: Vec<&String> = all[index].iter().filter_map(|it| found_in.get(&it.id).copied()).collect();
        match held[..] {
            [] => {
                found_in.extend(all[index].iter().map(|origin| (&origin.id, name)));
                is_kept[index] = true;
            }
            [container, ..] if held.len() < all[index].len() => return Err(overlap(name, container)),
            [container, ..] if container == name => {
                notes.push(format!("{name} was given again, and counts once"))
            }
            [container, ..] => notes.push(format!("{name} is left out, since {container} already holds it")),
        }
    }
    let kept =
        results.into_iter().zip(all).zip(is_kept).filter_map(|(result, is_kept)| is_kept.then_some(result));
    let (results, origins): (Vec<_>, Vec<_>) = kept.unzip();
    if results.len() > 1 {
        for merge in results.iter().filter(|result| is_unlisted_merge(&result.report)) {
            let mut others = results.iter().filter(|other| !std::ptr::eq(*other, merge));
            if let Some(other) = others.find(|other| has_traces_of(&merge.report, other)) {
                return Err(overlap(&other.name, &merge.name));
            }
            notes.push(format!(
                "{} is a merge that does not list its results: any of them that is given too counts twice",
                merge.name
            ));
        }
    }
    Ok(Distinct { results, origins: origins.concat(), notes })
}

/// How many runs `origins` make. Those of different ranks are parts of the same runs.
pub(super) fn runs(origins: &[Origin]) -> u64 {
    let mut by_rank = BTreeMap::new();
    for origin in origins {
        let runs: &mut u64 = by_rank.entry(origin.rank).or_default();
        *runs = runs.saturating_add(origin.runs);
    }
    by_rank.into_values().max().unwrap_or(1).max(1)
}

/// Makes `origins` parts of the same runs: of each rank, only the first still counts as runs.
pub(super) fn join_runs(origins: &mut [Origin]) {
    let mut ranks = HashSet::new();
    origins.iter_mut().filter(|origin| !ranks.insert(origin.rank)).for_each(|origin| origin.runs = 0);
}

fn overlap(one: &str, other: &str) -> Error {
    Error::invalid(format!("{one} and {other} have a measurement in common, which would count twice"))
        .with_cure("merge the original results, and no earlier merge of them")
}

/// The measurements that a result holds.
pub(super) fn origins(Loaded { name, report }: &Loaded) -> Vec<Origin> {
    if !report.merged_from.is_empty() {
        return report.merged_from.clone();
    }
    let Machine { host, pid, rank, unix_time, .. } = report.machine.clone().unwrap_or_default();
    // A process may save several results in a second, and their totals tell those apart.
    let values = report.regions.iter().flat_map(|region| &region.values);
    let sum = values.fold(0, |sum: u64, value| sum.wrapping_add(value.total));
    let saver = match pid.zip(unix_time) {
        Some((pid, time)) => format!("{pid}/{time}"),
        // A script may write equal figures for two measurements, so only the file's path tells them apart.
        None => Path::new(name).canonicalize().map_or_else(|_| name.clone(), |it| it.display().to_string()),
    };
    let id = format!("{}/{}/{saver}/{sum}", host.unwrap_or_default(), rank.unwrap_or_default());
    vec![Origin { id, rank, runs: report.runs }]
}

/// Whether it is a merge that has no `merged_from`.
fn is_unlisted_merge(report: &Report) -> bool {
    let mut values = report.regions.iter().flat_map(|region| &region.values);
    report.merged_from.is_empty() && values.any(|value| value.across.is_some())
}

/// Whether `merge` seems to include `other`. The sign is a time that is equal to the nanosecond or, in a
/// region with no time, a smallest or largest total that is attributed to `other`.
fn has_traces_of(merge: &Report, other: &Loaded) -> bool {
    let rank =
        other.report.machine.as_ref().and_then(|machine| machine.rank).map(|rank| format!("rank {rank}"));
    let is_in = |region: &Region, whole: &Region| {
        region.values.iter().filter_map(|value| Some((value, whole.value(&value.name)?))).any(
            |(value, merged)| {
                let Some(across) = &merged.across else { return false };
                let ends = [(across.min, &across.min_in), (across.max, &across.max_in)];
                let own = value.across.as_ref().map_or([value.total; 2], |own| [own.min, own.max]);
                if value.name == TIME {
                    return own.iter().any(|time| {
                        [across.min, across.max].contains(time) || merged.samples.contains(time)
                    });
                }
                let is_named = |name: &String| *name == other.name || Some(name) == rank.as_ref();
                whole.value(TIME).is_none()
                    && ends.iter().any(|(total, name)| *total == value.total && is_named(name))
            },
        )
    };
    let wholes: HashMap<_, _> = merge.regions.iter().map(|region| (region.title(), region)).collect();
    other
        .report
        .regions
        .iter()
        .any(|region| wholes.get(&region.title()).is_some_and(|whole| is_in(region, whole)))
}
