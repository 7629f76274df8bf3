//! From a document to a report. A script may have written or changed the document.

use std::collections::HashSet;

use super::schema::{Document, FormulaEntry, RegionEntry, ValueEntry};
use super::tolerant::{Count, Object};
use crate::error::Error;
use crate::event::{Absent, Ring};
use crate::formula::{Formula, Share};
use crate::names::{TIME, TOTAL, TSC};
use crate::reason::{Code, Reason};
use crate::report::runs::is_lower_bound;
use crate::report::{Energy, Region, Report, Revision, Scope, Sharing, VERDICTS, Value, Verdict, Verdicts};

/// The reasons with these lines and codes.
fn reasons(lines: impl IntoIterator<Item = String>, codes: &[Code]) -> Vec<Reason> {
    lines.into_iter().enumerate().map(|(index, line)| reason(line, codes.get(index).copied())).collect()
}

/// The first release saved no codes, so those that decide something are told from its words.
fn reason(line: String, code: Option<Code>) -> Reason {
    let known = [
        ("the command did not succeed", Code::CommandFailed),
        ("`rawpmc run` has the counters", Code::RunHasCounters),
        ("perf would overwrite the counters", Code::CpuIsSetUp),
    ];
    let by_words = || known.into_iter().find(|(words, _)| line.contains(words)).map(|(_, code)| code);
    Reason::from_line(code.or_else(by_words).unwrap_or_default(), &line)
}

/// The first release saved no ring for a value. Only page faults could have another than was asked for.
fn ring_by_label(label: &str) -> Option<Ring> {
    match label {
        "Page Faults" => Some(Ring::All),
        "Page Faults (user)" => Some(Ring::User),
        _ => None,
    }
}

impl Document {
    /// The report that it holds, or why it is not valid.
    pub fn into_report(self) -> Result<Report, String> {
        let one_line = |error: Error| error.reason().to_string();
        let mut report =
            Report::new(self.backend.parse().map_err(one_line)?, self.ring.parse().map_err(one_line)?);
        // Never `None`, which would be saved again as measured on this machine.
        report.machine = Some(self.machine.unwrap_or_default().0);
        (report.command, report.notes, report.merged_from) = (self.command, self.notes, self.merged_from.0);
        let commit_time = self.commit_time.map(|Count(time)| time);
        report.revision =
            Revision { label: self.label, commit: self.commit, commit_time, is_dirty: self.dirty };
        report.metric_tree = self.tree.map(|tree| tree.0);
        let formula = |FormulaEntry { formula, better, share }| {
            let node = report.metric_tree.as_ref().and_then(|tree| tree.nodes.get(&formula.name));
            let share = share.or(node.map(|node| Share::of_node(node.level, node.parent.as_ref())));
            Formula { better, share, ..formula }
        };
        report.formulas = self.formulas.into_iter().map(formula).collect();
        report.named_events = self.named_events;
        report.timeline = self.timeline.0;
        (report.is_gated, report.is_narrowed) = (self.gated, self.narrowed);
        report.is_benchmark = self.benchmark;
        report.sweep = self.sweep.0;
        for entry in self.regions.0 {
            let name = entry.name.clone();
            let mut region = entry.into_region().map_err(|fault| format!("region `{name}` {fault}"))?;
            // Whether a metric has a result is worked out anew, also after a merge.
            region.unavailable.retain(|absent| report.formulas.iter().all(|known| known.name != absent.name));
            for value in region.values.iter_mut().filter(|value| contradicts_itself(value)) {
                keep_only_the_median(value);
                let name = format!("`{}` in `{name}`", value.name);
                report
                    .notes
                    .push(format!("the percentiles of {name} contradict its median, and are ignored"));
            }
            correct_passes(&mut region);
            forget_contradicted_runs(&mut region);
            report.regions.push(region);
        }
        mark_sums(&mut report.regions);
        report.runs = self.runs.map_or_else(|| count_runs(&report), |Count(runs)| runs).max(1);
        report.executions = self.executions.map(|Count(executions)| executions);
        Ok(report)
    }
}

impl RegionEntry {
    fn into_region(self) -> Result<Region, String> {
        let Count(calls) = self.calls;
        let verdicts = verdicts(self.verdicts, calls)?;
        let valid = calls - verdicts[Verdict::Invalid];
        let values = self.values.0.into_iter().map(|(name, entry)| {
            let clock = [TIME, TSC].into_iter().find(|clock| clock.eq_ignore_ascii_case(&name));
            entry.into_value(clock.unwrap_or(&name), if clock.is_some() { calls } else { valid })
        });
        let energy = self.energy.0.into_iter().map(|(domain, entry)| {
            let lines = if entry.marks.is_empty() { Vec::from_iter(entry.mark) } else { entry.marks };
            let marks = reasons(lines, &entry.mark_codes);
            Energy { domain, joules: entry.joules, watts: entry.watts, idle_watts: entry.idle_watts, marks }
        });
        let absent = |(name, line): (String, String)| {
            Absent::new(&name, reason(line, self.unavailable_codes.0.get(&name).copied()))
        };
        Ok(Region {
            name: self.name,
            parents: self.parents,
            scope: self
                .thread
                .map_or(if self.process_wide { Scope::Process } else { Scope::Whole }, Scope::Thread),
            cpu: self.cpu.map(|cpu| cpu.0),
            calls,
            verdicts,
            reasons: reasons(self.reasons, &self.reason_codes),
            passes: self.passes.0,
            runs: self.run_totals.0,
            values: values.collect(),
            energy: energy.collect(),
            unavailable: self.unavailable.0.into_iter().map(absent).collect(),
        })
    }
}

/// Marks the regions that are sums of threads. A file stores a sum without a thread, so it is recognised by
/// there being regions of single threads with the same path.
fn mark_sums(regions: &mut [Region]) {
    let path = |region: &Region| (region.parents.clone(), region.name.clone());
    let with_parts =
        HashSet::<_>::from_iter(regions.iter().filter(|region| region.thread().is_some()).map(path));
    for region in regions.iter_mut().filter(|it| it.scope == Scope::Whole && with_parts.contains(&path(it))) {
        region.scope = Scope::SumOfThreads;
    }
}

/// Calls that the file gives no verdict are unchecked.
fn verdicts(entries: Object<Count>, calls: u64) -> Result<Verdicts, String> {
    let (mut verdicts, mut rest) = (Verdicts::default(), calls);
    for (name, Count(count)) in entries.0 {
        let verdict = VERDICTS.into_iter().find(|verdict| verdict.name().eq_ignore_ascii_case(&name));
        let verdict = verdict.ok_or_else(|| format!("has the unknown verdict `{name}`"))?;
        rest = rest.checked_sub(count).ok_or("has more verdicts than calls")?;
        verdicts[verdict] += count;
    }
    verdicts[Verdict::Unchecked] += rest;
    Ok(verdicts)
}

impl ValueEntry {
    fn into_value(self, name: &str, calls: u64) -> Value {
        let Count(total) = self.total;
        let label = self.label.as_deref().unwrap_or(name);
        let mut value = Value {
            ring: self.ring.or_else(|| ring_by_label(label)),
            sharing: self
                .scope
                .map(|scope| Box::new(Sharing { scope, marks: reasons(self.marks, &self.mark_codes) })),
            estimated: self.estimated,
            counted_share: self.counted_share,
            percentiles: self.percentiles,
            across: self.across.map(|across| across.0),
            across_threads: self.across_threads.map(|across| Box::new(across.0)),
            samples: self.samples.iter().map(|sample| sample.0).collect(),
            ..Value::single(name, label, total, self.uncorrected.map_or(total, |count| count.0))
        };
        let pair = |(Count(low), Count(high))| (low, high);
        if let (Some(min), Some(p99), Some(max)) = (self.min, self.p99, self.max) {
            value.count = self.count.map_or(calls, |count| count.0);
            (value.min, value.p99, value.max) = (min.0, p99.0, max.0);
            (value.quartiles, value.median_bounds) = (self.quartiles.map(pair), self.median_bounds.map(pair));
        } else if !value.samples.is_empty() {
            value.summarise_samples(&value.samples.clone());
        } else if calls != 1 {
            value.count = self.median.map_or(0, |_| self.count.map_or(calls, |count| count.0));
            value.median_only = true;
        }
        value.median = self.median.map_or(value.median, |median| median.0);
        value
    }
}

/// Whether the percentiles disagree with the median, as after a script changed only that.
fn contradicts_itself(value: &Value) -> bool {
    let pairs = [Some((value.min, value.p99)), value.quartiles];
    let ordered = |(low, high)| [value.min, low, value.median, high, value.max].is_sorted();
    // Bounds that come from runs may lie outside the calls' range, so they need only contain the median.
    let is_bounded = value.median_bounds.is_none_or(|(low, high)| (low..=high).contains(&value.median));
    value.has_range() && !(is_bounded && pairs.into_iter().flatten().all(ordered))
}

fn keep_only_the_median(value: &mut Value) {
    (value.median_only, value.quartiles, value.median_bounds) = (true, None, None);
    value.samples.clear();
}

/// The number of runs in a result that has no key `runs`.
fn count_runs(report: &Report) -> u64 {
    // The calls of `total` are runs if `rawpmc run` wrote the file, which then has a command, or if a script
    // did, which gives no version. Otherwise `total` is just the name of a program's region.
    let has_version = report.machine.as_ref().is_some_and(|machine| machine.rawpmc.is_some());
    let total = report.regions.iter().find(|region| region.title() == TOTAL);
    let total = total.filter(|_| report.command.is_some() || !has_version);
    let merges = report.regions.iter().flat_map(|region| &region.values).filter_map(|it| it.across.as_ref());
    let merge = merges.max_by_key(|across| across.results);
    let ranks = merge.filter(|across| across.min_in.starts_with("rank ")).map(|across| across.results);
    let processes = total.map(|total| total.calls).or(merge.map(|across| across.results));
    processes.unwrap_or(1) / ranks.unwrap_or(1).max(1)
}

/// Gives the passes a value's total if none of them is near it, as after a script changed only that.
fn correct_passes(region: &mut Region) {
    for value in &region.values {
        let totals = region.passes.iter_mut().filter_map(|pass| pass.totals.get_mut(&value.name));
        let totals = Vec::from_iter(totals);
        if totals.iter().all(|total| **total < value.total)
            || totals.iter().all(|total| **total > value.total)
        {
            totals.into_iter().for_each(|total| *total = value.total);
        }
    }
}

/// Drops the figures of single runs that do not add up to the totals, as after a script changed those. The total
/// of a shared meter need not have all runs in it.
fn forget_contradicted_runs(region: &mut Region) {
    for value in region.values.iter().filter(|value| !is_lower_bound(value.marks())) {
        let totals = region.runs.iter().filter_map(|run| run.totals.get(&value.name));
        if totals.map(|&total| u128::from(total)).sum::<u128>() != value.total.into() {
            // A run's metrics need its totals, so this also keeps them from using its passes.
            region.runs.iter_mut().for_each(|run| _ = run.totals.remove(&value.name));
        }
    }
    for energy in region.energy.iter().filter(|energy| !is_lower_bound(&energy.marks)) {
        let joules: f64 = region.runs.iter().filter_map(|run| run.joules.get(&energy.domain)).sum();
        if (joules - energy.joules).abs() > 1e-9 * energy.joules {
            region.runs.iter_mut().for_each(|run| _ = run.joules.remove(&energy.domain));
        }
    }
}
