//! Two results side by side: which regions and figures belong together.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use rawpmc::internal::report::text::{amount, quantity};
use rawpmc::internal::report::{Energy, Metric, Percentiles, Region, TIME, TSC, Value};
use rawpmc::{Error, Report, Verdict};

use super::change::Change;
use super::warnings;
use crate::results::{COMMAND_FAILED, Loaded, Part, merge_regions};

/// Everything that differs between two results.
#[derive(Debug)]
pub(crate) struct Comparison {
    pub(crate) old_name: String,
    pub(crate) new_name: String,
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
    pub(crate) rows: Vec<Row>,
    /// The figures that one side lacks, or both, each with the reason.
    pub(crate) absent: Vec<(String, String)>,
    /// Where and how the measured command failed, if it did.
    pub(crate) failure: Option<String>,
    /// Which side has calls that are unchecked or invalid, if one has.
    pub(crate) doubt: Option<String>,
}

/// One figure of one region, before and after.
#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) label: String,
    pub(crate) old: Figure,
    pub(crate) new: Figure,
    pub(crate) change: Change,
    /// The change of the mean per call, in per cent, which sees what the median does not.
    pub(crate) mean_change: Option<f64>,
}

/// One side of a [`Row`].
#[derive(Debug)]
pub(crate) struct Figure {
    pub(crate) number: f64,
    pub(crate) text: String,
    /// Why it may be wrong.
    pub(crate) mark: Option<String>,
}

/// A region, and the result that it is part of.
#[derive(Clone, Copy)]
struct Side<'a> {
    result: &'a Loaded,
    region: &'a Region,
}

impl Comparison {
    /// Compares the regions whose name or title is in `only`; all of them if it is empty.
    pub(crate) fn new(old: &Loaded, new: &Loaded, only: &[String]) -> Result<Self, Error> {
        let mut comparison = Self {
            old_name: old.name.clone(),
            new_name: new.name.clone(),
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
        let known = |name: &&String| paths.values().flatten().flatten().any(|region| is_called(region, name));
        if let Some(name) = only.iter().find(|name| !known(name)) {
            return Err(Error::invalid(format!("neither result has a region `{name}`"))
                .with_cure(format!("rawpmc report {}", new.name)));
        }
        for [before, after] in paths.values() {
            comparison.add_threads([old, new], [before, after])?;
        }
        if comparison.regions.is_empty() {
            return Err(Error::invalid(format!("{} and {} have no region in common", old.name, new.name))
                .with_cure("`rawpmc report FILE` shows a result's regions"));
        }
        Ok(comparison)
    }

    /// Adds the regions of one path: thread by thread if both have the same threads, else pooled.
    fn add_threads(&mut self, results: [&Loaded; 2], regions: [&[&Region]; 2]) -> Result<(), Error> {
        let threads = regions.map(|side| side.iter().map(|region| &region.thread).collect::<BTreeSet<_>>());
        if let Some(empty) = regions.iter().position(|side| side.is_empty()) {
            let name = &results[1 - empty].name;
            self.unmatched.extend(
                regions[1 - empty].iter().map(|lone| format!("`{}` is only in {name}", lone.title())),
            );
        } else if threads[0] == threads[1] && regions.iter().all(|side| side.len() == threads[0].len()) {
            for old in regions[0] {
                let new = regions[1].iter().filter(|new| new.thread == old.thread);
                new.for_each(|new| self.add(results, [old, new]));
            }
        } else {
            let (old, new) = (pooled(regions[0])?, pooled(regions[1])?);
            self.warnings
                .push(format!("`{}` ran on different threads, so their calls are pooled", old.title()));
            self.add(results, [&old, &new]);
        }
        Ok(())
    }

    fn add(&mut self, results: [&Loaded; 2], regions: [&Region; 2]) {
        let [old, new] = [0, 1].map(|side| Side { result: results[side], region: regions[side] });
        self.warnings.extend(
            [old, new].into_iter().filter_map(|side| warnings::about_calls(side.result, side.region)),
        );
        let mut change = RegionChange {
            title: new.region.title(),
            calls: (old.region.calls, new.region.calls),
            rows: Vec::new(),
            absent: Vec::new(),
            failure: new.failure().or_else(|| old.failure()),
            doubt: new.doubt().or_else(|| old.doubt()),
        };
        let names =
            [old, new].into_iter().flat_map(Side::names).map(|name| (name.to_ascii_lowercase(), name));
        for name in names.collect::<IndexMap<_, _>>().into_values() {
            match row(name, old, new) {
                Ok(row) => change.rows.push(row),
                Err(reason) => change.absent.push((name.into(), reason)),
            }
        }
        self.regions.push(change);
    }
}

fn is_called(region: &Region, name: &str) -> bool {
    region.name == name || region.title() == name
}

fn chosen<'a>(report: &'a Report, only: &[String]) -> impl Iterator<Item = &'a Region> {
    let regions = report.tree().into_iter().map(|node| node.region);
    regions.filter(|region| only.is_empty() || only.iter().any(|name| is_called(region, name)))
}

fn pooled(threads: &[&Region]) -> Result<Region, Error> {
    let parts = threads.iter().map(|region| Part { source: "a thread", host: None, region });
    Ok(Region { thread: None, ..merge_regions(&parts.collect::<Vec<_>>())? })
}

/// What a name stands for in a region.
enum Quantity<'a> {
    Count(&'a Value),
    Metric(Metric<'a>),
    Energy(&'a Energy),
}

impl<'a> Side<'a> {
    fn names(self) -> impl Iterator<Item = &'a str> {
        self.region.names().chain(self.result.report.formulas.iter().map(|formula| &formula.name[..]))
    }

    fn failure(self) -> Option<String> {
        let reason = self.region.reasons.iter().find(|reason| reason.starts_with(COMMAND_FAILED))?;
        Some(format!("in {}, {reason}", self.result.name))
    }

    fn doubt(self) -> Option<String> {
        let mut verdicts = [Verdict::Invalid, Verdict::Unchecked].into_iter();
        let worst = verdicts.find(|&verdict| self.region.calls_with(verdict) > 0)?;
        Some(format!("{} has {worst} calls", self.result.name))
    }

    /// The error is the reason for its absence.
    fn find(self, name: &str) -> Result<Quantity<'a>, String> {
        let report = &self.result.report;
        let is_it = |other: &str| other.eq_ignore_ascii_case(name);
        let metric = || report.metrics(self.region).into_iter().find(|metric| is_it(&metric.formula.name));
        let absent = || report.absent(self.region).into_iter().find(|absent| is_it(&absent.name));
        match self.region.value(name) {
            Some(value) if value.count == 0 => Err("it has no median".into()),
            Some(value) => Ok(Quantity::Count(value)),
            None => (self.region.domain(name).filter(|_| self.region.calls > 0).map(Quantity::Energy))
                .or_else(|| metric().map(Quantity::Metric))
                .ok_or_else(|| absent().map_or("it was not counted".into(), |absent| absent.reason)),
        }
    }

    fn figure(self, found: &Quantity<'_>) -> Figure {
        let estimated = |is: bool| is.then(|| "estimated".to_owned());
        let (number, text, mark) = match found {
            Quantity::Count(value) => {
                let mark = estimated(value.estimated || value.percentiles == Percentiles::Merged);
                (value.median as f64, amount(&value.name, value.median), mark)
            }
            Quantity::Metric(metric) => {
                (metric.value, quantity(metric.value, &metric.formula.unit), estimated(metric.estimated))
            }
            Quantity::Energy(energy) => {
                let joules = energy.joules / self.region.calls as f64;
                (joules, quantity(joules, "J"), energy.mark.clone())
            }
        };
        Figure { number, text, mark }
    }

    fn mean(self, value: &Value) -> Option<f64> {
        let uncounted =
            if [TIME, TSC].contains(&&value.name[..]) { 0 } else { self.region.calls_with(Verdict::Invalid) };
        let calls = self.region.calls.saturating_sub(uncounted);
        (calls > 0).then(|| value.total as f64 / calls as f64)
    }
}

fn row(name: &str, old: Side<'_>, new: Side<'_>) -> Result<Row, String> {
    let (before, after) = match (old.find(name), new.find(name)) {
        (Ok(before), Ok(after)) => (before, after),
        (Err(_), Err(reason)) => return Err(format!("absent from both: {reason}")),
        (Err(reason), _) => return Err(format!("absent from {}: {reason}", old.result.name)),
        (_, Err(reason)) => return Err(format!("absent from {}: {reason}", new.result.name)),
    };
    let figures = (old.figure(&before), new.figure(&after));
    let plain = Change::between(figures.0.number, figures.1.number);
    let (label, change, means) = match (before, after) {
        (Quantity::Count(before), Quantity::Count(after)) => (
            after.shown_name().into(),
            Change::of_medians(before, after),
            old.mean(before).zip(new.mean(after)),
        ),
        (Quantity::Metric(_), Quantity::Metric(metric)) => (metric.formula.label.clone(), plain, None),
        (Quantity::Energy(_), Quantity::Energy(energy)) => {
            (format!("Energy: {}", energy.domain), plain, None)
        }
        _ => return Err("the name means different things in the two results".into()),
    };
    let mean_change = means.map(|(before, after)| Change::between(before, after).percent);
    Ok(Row { name: name.into(), label, old: figures.0, new: figures.1, change, mean_change })
}
