//! The metrics, absences and verdicts of a region, which every format derives in the same way.

use indexmap::{IndexMap, IndexSet};

use super::model::{Backend, Energy, Region, Report};
use super::passes::{NEEDS_A_COUNT, Operands};
use super::runs::{Run, is_lower_bound};
use super::value::counted_shares;
use super::verdict::Verdict;
use crate::event::Absent;
use crate::expr::Expr;
use crate::formula::Formula;
use crate::names::TIME;
use crate::reason::{Code, Reason, joined};

/// A formula's result for one region.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric<'a> {
    /// Its name, label and unit.
    pub formula: &'a Formula,
    /// The figure, which is finite.
    pub value: f64,
    /// Whether it rests on an estimated count, or on passes that differ.
    pub estimated: bool,
    /// Whether its counts are from several passes that are not known to have run alike.
    pub passes_differ: bool,
}

/// `formula` over the totals of `region`, each divided by `divisor`.
pub(super) fn evaluate<'a>(
    formula: &'a Formula,
    region: &Region,
    divisor: f64,
) -> Result<Metric<'a>, &'static str> {
    let expression = &formula.expression;
    if expression.is_malformed() {
        return Err("the formula is malformed");
    }
    let names = IndexSet::<_>::from_iter(expression.names()).into_iter();
    let values = names.map(|name| region.value(name)).collect::<Option<Vec<_>>>().ok_or(NEEDS_A_COUNT)?;
    let operands = match &region.passes[..] {
        [] => Operands {
            counts: IndexMap::from_iter(values.iter().map(|value| (&value.name[..], value.total as f64))),
            estimated: values.iter().any(|value| value.estimated),
            passes_differ: false,
        },
        passes => Operands::of_passes(values.iter().map(|value| &value.name[..]).collect(), passes)?,
    };
    let value = operands.evaluate(expression, |name| Some(&region.value(name)?.name), divisor);
    // Adding 0 turns -0 into 0, so that CSV and JSON agree with the table.
    let value = value.ok_or("the formula divides by zero")? + 0.0;
    if values.iter().any(|value| value.name == TIME) && region.time_covers_invalid_calls() {
        return Err("the time includes invalid calls, and the counts do not");
    }
    let Operands { estimated, passes_differ, .. } = operands;
    Ok(Metric { formula, value, estimated: estimated || passes_differ, passes_differ })
}

impl Report {
    /// As [`evaluate`], but a node of the top-down tree has no value if its share is impossible.
    fn evaluate<'a>(
        &self,
        formula: &'a Formula,
        region: &Region,
        divisor: f64,
    ) -> Result<Metric<'a>, Reason> {
        let metric = evaluate(formula, region, divisor).map_err(|cause| Code::NoValue.because(cause))?;
        let value_of =
            |name: &str| Some(evaluate(Formula::find(&self.formulas, name)?, region, divisor).ok()?.value);
        formula
            .why_impossible(metric.value, value_of)
            .map_or(Ok(metric), |cause| Err(Code::NoValue.because(cause)))
    }

    /// The formulas that have a result over the totals of `region`.
    pub fn metrics(&self, region: &Region) -> Vec<Metric<'_>> {
        self.formulas.iter().filter_map(|formula| self.evaluate(formula, region, 1.0).ok()).collect()
    }

    /// The metric that `name` stands for, if it has a result over the totals of `region`.
    pub fn metric(&self, region: &Region, name: &str) -> Option<Metric<'_>> {
        self.evaluate(Formula::find(&self.formulas, name)?, region, 1.0).ok()
    }

    /// That metric for one of `parts` equal parts of `region`, such as a call. A ratio is the same for
    /// any number of parts, and a sum is divided among them.
    pub fn metric_per(&self, region: &Region, name: &str, parts: f64) -> Option<Metric<'_>> {
        self.formula_per(region, Formula::find(&self.formulas, name)?, parts)
    }

    /// As [`metric_per`](Self::metric_per), for a formula that need not be one of the report's.
    pub fn formula_per<'a>(&self, region: &Region, formula: &'a Formula, parts: f64) -> Option<Metric<'a>> {
        let metric = self.evaluate(formula, region, parts).ok()?;
        let of_runs = region.mean_of_merged_runs(&formula.expression, parts);
        Some(Metric { value: of_runs.unwrap_or(metric.value), ..metric })
    }

    /// Whether `metric` is an estimate, or a node of the top-down tree that rests on a default.
    pub fn is_in_doubt(&self, metric: &Metric<'_>) -> bool {
        let node = self.metric_tree.as_ref().and_then(|tree| tree.nodes.get(&metric.formula.name));
        metric.estimated || node.is_some_and(|node| !node.assumptions.is_empty())
    }

    /// The events, domains and metrics that `region` lacks.
    pub fn absent(&self, region: &Region) -> Vec<Absent> {
        let mut absent = region.unavailable.clone();
        // A region that declares no work does not lack figures for each unit of it.
        let applies = |formula: &&Formula| formula.declared_work().is_none_or(|work| region.lists(work));
        for formula in self.formulas.iter().filter(applies) {
            if let Err(reason) = self.evaluate(formula, region, 1.0)
                && !absent.iter().any(|known| known.name == formula.name)
            {
                absent.push(Absent { name: formula.name.clone(), reason });
            }
        }
        absent
    }

    /// The verdicts of `region` with their reasons and what they mean for its counts, as one line.
    pub fn verdict_line(&self, region: &Region) -> String {
        let mut line = region.verdict_counts();
        if !region.reasons.is_empty() {
            line += &format!(" ({})", joined(&region.reasons));
        }
        line.extend(
            counted_shares(&region.values).map(|shares| format!(", counted for {shares} of the time")),
        );
        if region.calls_with(Verdict::Switched) > 0 {
            line += match self.backend {
                Backend::Raw if region.switched_to_no_other_task() => {
                    ": no other task's work is in the counts"
                }
                Backend::Raw if region.calls == 1 => ": the counts include other tasks' work",
                Backend::Raw => ": the counts of switched calls include other tasks' work",
                Backend::Perf => ": switches leave the counts exact",
                Backend::Clock | Backend::Simulated => "",
            };
        }
        line
    }
}

impl Region {
    /// The energy of all its runs together. A merge keeps only the largest figure of each host as the total, since
    /// results may overlap. Dividing that among the calls of all runs would give each too little.
    pub fn joules_of_runs(&self, energy: &Energy) -> f64 {
        let of_runs: Option<f64> = self.valid_runs().map(|run| run.joules.get(&energy.domain)).sum();
        of_runs.filter(|&sum| sum > 0.0 && is_lower_bound(&energy.marks)).unwrap_or(energy.joules)
    }

    /// The value of `expression` for one of `parts`, if a merge has kept only one run's count of the uncore likewise.
    fn mean_of_merged_runs(&self, expression: &Expr, parts: f64) -> Option<f64> {
        let is_partial = |name| self.value(name).is_some_and(|value| is_lower_bound(value.marks()));
        let runs = self.valid_runs().count() as f64;
        if runs == 0.0 || !expression.names().any(is_partial) {
            return None;
        }
        self.valid_runs().map(|run| Some(run.evaluate(expression, parts / runs)? / runs)).sum()
    }

    fn valid_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| !run.totals.is_empty())
    }

    fn time_covers_invalid_calls(&self) -> bool {
        let valid = self.calls.saturating_sub(self.calls_with(Verdict::Invalid));
        self.value(TIME).is_some_and(|time| valid < self.calls && time.count > valid)
    }

    /// `clean` for one call; `98 clean, 2 switched` for many.
    pub fn verdict_counts(&self) -> String {
        let words = |(verdict, calls): (Verdict, u64)| match self.calls {
            1 => verdict.to_string(),
            _ => format!("{calls} {verdict}"),
        };
        let text = Vec::from_iter(self.verdicts.iter().map(words)).join(", ");
        if text.is_empty() { "no verdict".into() } else { text }
    }
}
