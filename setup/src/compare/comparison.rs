//! Two results side by side: which regions and figures belong together.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use rawpmc_model::report::combine::all_threads;
use rawpmc_model::report::text::printable;
use rawpmc_model::report::{Backend, Region, Report, Scope};
use rawpmc_model::{Absent, Better, Code, Error, Reason};

use super::causes::Causes;
use super::change::Change;
use super::checks::{Check, FigurePair};
use super::doubts::{self, Doubt};
use super::side::{Figure, Quantity, Side};
use super::{classify, warnings};
use crate::results::Loaded;

const SEE_THE_REGIONS: &str = "`rawpmc report FILE` shows a result's regions";

/// Everything that differs between two results.
#[derive(Debug)]
pub(crate) struct Comparison {
    pub(super) old_name: String,
    pub(super) new_name: String,
    /// The label and the commit of each side, where they differ.
    pub(super) revisions: [Option<String>; 2],
    pub(super) is_simulated: bool,
    pub(crate) warnings: Vec<String>,
    pub(crate) regions: Vec<RegionChange>,
    /// A sentence for each region that only one result has.
    pub(crate) unmatched: Vec<String>,
}

/// A region that both results have.
#[derive(Debug)]
pub(crate) struct RegionChange {
    pub(crate) title: String,
    pub(crate) calls: (u64, u64),
    /// How many runs each side's calls are from.
    pub(crate) runs: (u64, u64),
    pub(crate) rows: Vec<Row>,
    /// Why the cycles changed, if both results are from `explain`.
    pub(crate) causes: Option<Causes>,
    /// Whether both results are from `explain`, which measures only a part of its tree.
    pub(super) has_trees: bool,
    /// The figures that one side lacks, or both, each with the reason.
    pub(crate) absent: Vec<Absent>,
    /// Whether it is a thread that a gate judges only in the sum of all threads. That is so if the thread
    /// took another share of the calls, or if its name depends on the order in which the threads began.
    pub(super) is_judged_in_sum: bool,
    /// Where and how the measured command failed, if it did.
    pub(crate) failure: Option<String>,
    /// Why a side lacks some of the work, so that a gate can neither pass nor fail.
    pub(super) missing_work: Option<Reason>,
}

/// One figure of one region, before and after.
#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) label: String,
    pub(crate) old: Figure,
    pub(crate) new: Figure,
    pub(crate) change: Change,
    /// `None` for a metric of which that is not known.
    pub(crate) better: Option<Better>,
    pub(super) checks: Vec<Check>,
    pub(super) doubt: Option<Doubt>,
    /// Whether it is a count or a time, and so a median.
    pub(super) is_median: bool,
    /// `simulated` or `simulated, modelled`, if it is.
    pub(super) simulation: Option<&'static str>,
}

impl Comparison {
    /// Compares the regions whose name or title is in `only`; all of them if it is empty.
    pub(crate) fn new(old: &Loaded, new: &Loaded, only: &[String]) -> Result<Self, Error> {
        refuse_mixed_back_ends([old, new])?;
        let mut comparison = Self {
            old_name: old.name.clone(),
            new_name: new.name.clone(),
            revisions: [old, new].map(|it| {
                it.report.revision.in_words().filter(|_| old.report.revision != new.report.revision)
            }),
            is_simulated: new.report.backend == Backend::Simulated,
            warnings: warnings::about_settings(&old.report, &new.report),
            regions: Vec::new(),
            unmatched: Vec::new(),
        };
        let mut paths: IndexMap<_, [Vec<&Region>; 2]> = IndexMap::new();
        for (side, report) in [&old.report, &new.report].into_iter().enumerate() {
            for region in chosen(report, only) {
                paths.entry((&region.parents, &region.name)).or_default()[side].push(region);
            }
        }
        let known = |name: &&String| paths.values().flatten().flatten().any(|region| region.is_called(name));
        if let Some(name) = only.iter().find(|name| !known(name)) {
            return Err(Error::invalid(format!("neither result has a region `{}`", printable(name)))
                .with_cure(SEE_THE_REGIONS));
        }
        for [before, after] in paths.values() {
            comparison.add_threads([old, new], [before, after])?;
        }
        if comparison.regions.is_empty() {
            return Err(Error::invalid(format!("{} and {} have no region in common", old.name, new.name))
                .with_cure(SEE_THE_REGIONS));
        }
        Ok(comparison)
    }

    /// Adds the regions of one path: thread by thread if both have the same threads, else in sum.
    fn add_threads(&mut self, results: [&Loaded; 2], regions: [&[&Region]; 2]) -> Result<(), Error> {
        let threads = regions.map(|side| side.iter().map(|region| region.thread()).collect::<BTreeSet<_>>());
        let has_sum = regions[0].iter().any(|region| region.scope == Scope::SumOfThreads);
        let is_numbered = |thread: Option<&str>| thread.is_some_and(|it| is_numbered(it, &threads[0]));
        let are_matched = threads[0] == threads[1]
            && regions.iter().all(|side| side.len() == threads[0].len())
            && (has_sum || !threads[0].iter().copied().any(is_numbered));
        if let Some(empty) = regions.iter().position(|side| side.is_empty()) {
            let name = &results[1 - empty].name;
            self.unmatched.extend(
                regions[1 - empty].iter().map(|lone| format!("`{}` is only in {name}", lone.title())),
            );
        } else if are_matched {
            for old in regions[0] {
                let new = regions[1].iter().filter(|new| new.thread() == old.thread());
                for new in new {
                    let is_in_a_sum = has_sum && old.thread().is_some();
                    self.add(results, [old, new], is_in_a_sum, is_numbered(old.thread()));
                }
            }
        } else {
            let (old, new) = (all_threads(regions[0])?, all_threads(regions[1])?);
            self.warnings
                .push(format!("`{}` ran on different threads, so their calls are pooled", old.title()));
            self.add(results, [&old, &new], false, false);
        }
        Ok(())
    }

    fn add(&mut self, results: [&Loaded; 2], regions: [&Region; 2], is_in_a_sum: bool, is_numbered: bool) {
        let [old, new] = [0, 1].map(|side| Side::new(results[side], regions[side]));
        let (old, new) = (&old, &new);
        self.warnings.extend(
            [old, new].into_iter().filter_map(|side| warnings::about_calls(side.result, side.region)),
        );
        let scopes = doubts::unlike_scopes([old, new]);
        self.warnings.extend(scopes.map(|cause| format!("`{}`: {cause}", new.region.title())));
        let mut change = RegionChange {
            title: new.region.title(),
            calls: (old.region.calls, new.region.calls),
            runs: (old.result.report.runs, new.result.report.runs),
            rows: Vec::new(),
            causes: Causes::between(old, new),
            has_trees: [old, new].iter().all(|side| side.result.report.metric_tree.is_some()),
            absent: Vec::new(),
            is_judged_in_sum: is_numbered || is_in_a_sum && old.calls_per_run() != new.calls_per_run(),
            failure: new.failure().or_else(|| old.failure()),
            missing_work: new.missing_work().or_else(|| old.missing_work()),
        };
        for name in rawpmc_model::names::distinct([old, new].into_iter().flat_map(Side::names)) {
            match row(name, old, new) {
                Ok(row) => change.rows.push(row),
                Err(reason) => change.absent.push(Absent { name: name.into(), reason }),
            }
        }
        self.regions.push(change);
    }
}

/// Callgrind's processor has other instructions than the real one, so libraries choose other code for it.
fn refuse_mixed_back_ends(results: [&Loaded; 2]) -> Result<(), Error> {
    let [simulated, other] = match results.map(|result| result.report.backend == Backend::Simulated) {
        [true, false] => [&results[0].name, &results[1].name],
        [false, true] => [&results[1].name, &results[0].name],
        _ => return Ok(()),
    };
    Err(Error::invalid(format!(
        "{simulated} is simulated and {other} is measured, so they cannot be compared"
    ))
    .with_cure("--simulate for both, or for neither"))
}

/// Whether the library made `label` from the order in which the threads began: `thread 2`, `later threads`,
/// or `worker #2` and the `worker` that came before it. A back end may follow the name: `thread 2, perf`.
fn is_numbered(label: &str, all: &BTreeSet<Option<&str>>) -> bool {
    fn stem<'a>(label: &'a str, separator: &str) -> Option<&'a str> {
        label.rsplit_once(separator).filter(|(_, number)| number.parse::<u64>().is_ok()).map(|(stem, _)| stem)
    }
    let name = label.split(", ").next().unwrap_or(label);
    stem(name, " ") == Some("thread")
        || name == "later threads"
        || stem(label, " #").is_some()
        || all.iter().copied().flatten().any(|other| stem(other, " #") == Some(label))
}

fn chosen<'a>(report: &'a Report, only: &[String]) -> impl Iterator<Item = &'a Region> {
    let regions = report.tree().into_iter().map(|node| node.region);
    regions.filter(|region| only.is_empty() || only.iter().any(|name| region.is_called(name)))
}

fn row(name: &str, old: &Side<'_>, new: &Side<'_>) -> Result<Row, Reason> {
    let found = match (old.find(name), new.find(name)) {
        (Ok(before @ Quantity::Mean(_)), Ok(after)) | (Ok(before), Ok(after @ Quantity::Mean(_))) => {
            [before, after].map(Quantity::without_median)
        }
        (Ok(before), Ok(after)) => [before, after],
        (Err(_), Err(reason)) => return Err(reason.in_context("absent from both")),
        (Err(reason), _) => return Err(reason.in_context(format_args!("absent from {}", old.result.name))),
        (_, Err(reason)) => return Err(reason.in_context(format_args!("absent from {}", new.result.name))),
    };
    let better = match found {
        [Quantity::Metric(before), Quantity::Metric(after)] => {
            after.formula.better.or(before.formula.better).or_else(|| classify::better(after.formula))
        }
        [Quantity::Count(_), Quantity::Count(_)]
        | [Quantity::Mean(_), Quantity::Mean(_)]
        | [Quantity::Energy(_), Quantity::Energy(_)] => Some(Better::Lower),
        _ => return Err(Code::Mismatch.because("of different kinds in the two results")),
    };
    let (change, checks) = FigurePair { sides: [old, new], found }.change_and_checks();
    Ok(Row {
        name: name.into(),
        label: found[1].label(),
        old: old.figure(found[0]),
        new: new.figure(found[1]),
        change,
        better,
        doubt: doubts::about([old, new], found, &checks),
        checks,
        simulation: match &new.result.report {
            report if report.is_modelled(name) => Some("simulated, modelled"),
            report => (report.backend == Backend::Simulated).then_some("simulated"),
        },
        is_median: matches!(found[0], Quantity::Count(_)),
    })
}
