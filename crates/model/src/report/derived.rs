//! The metrics, absences and verdicts of a region, which every format derives in the same way.

use super::model::{Backend, Region, Report};
use super::runs::Pass;
use super::verdict::Verdict;
use crate::event::Absent;
use crate::formula::Formula;
use crate::names::TIME;
use crate::reason::{Code, joined};

/// A formula's result for one region.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric<'a> {
    /// Its name, label and unit.
    pub formula: &'a Formula,
    /// The figure, which is finite.
    pub value: f64,
    /// Whether it rests on an estimated count.
    pub estimated: bool,
}

/// `formula` over the totals of `region`, each divided by `divisor`.
fn evaluate<'a>(formula: &'a Formula, region: &Region, divisor: f64) -> Result<Metric<'a>, &'static str> {
    let expression = &formula.expression;
    if expression.is_malformed() {
        return Err("the formula is malformed");
    }
    let operands: Option<Vec<_>> = expression.names().map(|name| region.value(name)).collect();
    let operands = operands.ok_or("the formula needs a count that is absent")?;
    let pass = Pass::for_all(&region.passes, expression);
    let total = |name: &str| pass.map_or_else(|| Some(region.value(name)?.total), |pass| pass.total(name));
    let value = expression.eval(|name| Some(total(name)? as f64 / divisor));
    // Adding 0 turns -0 into 0, so that CSV and JSON agree with the table.
    let value = value.ok_or("the formula divides by zero")? + 0.0;
    if operands.iter().any(|operand| operand.name == TIME) && region.time_covers_invalid_calls() {
        return Err("the time includes invalid calls, and the counts do not");
    }
    let estimated = pass.map_or(operands.iter().any(|operand| operand.estimated), |pass| pass.estimated);
    Ok(Metric { formula, value, estimated })
}

impl Report {
    /// The formulas that have a result over the totals of `region`.
    pub fn metrics(&self, region: &Region) -> Vec<Metric<'_>> {
        self.formulas.iter().filter_map(|formula| evaluate(formula, region, 1.0).ok()).collect()
    }

    /// The metric that `name` stands for, if it has a result over the totals of `region`.
    pub fn metric(&self, region: &Region, name: &str) -> Option<Metric<'_>> {
        self.metric_per(region, name, 1.0)
    }

    /// That metric for one of `parts` equal parts of `region`, such as a call. A ratio is the same for
    /// any number of parts, and a sum is divided among them.
    pub fn metric_per(&self, region: &Region, name: &str, parts: f64) -> Option<Metric<'_>> {
        evaluate(Formula::find(&self.formulas, name)?, region, parts).ok()
    }

    /// The events, domains and metrics that `region` lacks.
    pub fn absent(&self, region: &Region) -> Vec<Absent> {
        let mut absent = region.unavailable.clone();
        for formula in &self.formulas {
            if let Err(reason) = evaluate(formula, region, 1.0)
                && !absent.iter().any(|known| known.name == formula.name)
            {
                absent.push(Absent { name: formula.name.clone(), reason: Code::NoValue.because(reason) });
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
        if region.calls_with(Verdict::Switched) > 0 {
            line += match self.backend {
                Backend::Raw if region.switched_to_no_other_task() => {
                    ": no other task's work is in the counts"
                }
                Backend::Raw if region.calls == 1 => ": the counts include other tasks' work",
                Backend::Raw => ": the counts of switched calls include other tasks' work",
                Backend::Perf => ": switches leave the counts exact",
                Backend::Clock => "",
            };
        }
        line
    }
}

impl Region {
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
