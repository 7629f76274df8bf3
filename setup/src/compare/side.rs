//! One region of one result, and the figures that can be taken from it.

use rawpmc_model::report::combine::known_runs;
use rawpmc_model::report::text::{amount, quantity};
use rawpmc_model::report::{Backend, Energy, Metric, Percentiles, Region, Run, Scope, TIME, Value, Verdict};
use rawpmc_model::{Absent, Code, Reason, joined};

use super::classify;
use crate::results::Loaded;

/// A region, and the result that it is part of.
pub(super) struct Side<'a> {
    pub(super) result: &'a Loaded,
    pub(super) region: &'a Region,
    runs: Vec<Run>,
}

/// What a name stands for in a region.
#[derive(Clone, Copy)]
pub(super) enum Quantity<'a> {
    Count(&'a Value),
    /// A count of a simulation or a benchmark that has no median, or is compared with one that has none.
    Mean(&'a Value),
    /// Its value is that of the mean call.
    Metric(Metric<'a>),
    Energy(&'a Energy),
}

/// What a comparison shows of a [`Quantity`].
#[derive(Debug)]
pub(crate) struct Figure {
    pub(crate) number: f64,
    pub(crate) text: String,
    /// Why it may be wrong.
    pub(crate) mark: Option<String>,
}

impl<'a> Quantity<'a> {
    pub(super) fn without_median(self) -> Self {
        if let Self::Count(value) = self { Self::Mean(value) } else { self }
    }

    pub(super) fn label(self) -> String {
        match self {
            Self::Count(value) => value.shown_name().into(),
            Self::Mean(value) => format!("{}, mean", value.shown_name()),
            Self::Metric(metric) => metric.formula.label.clone(),
            Self::Energy(energy) => format!("Energy: {}", energy.domain),
        }
    }

    pub(super) fn needs_counter(self) -> bool {
        self.events().into_iter().any(classify::needs_counter)
    }

    fn events(self) -> Vec<&'a str> {
        match self {
            Self::Count(value) | Self::Mean(value) => vec![&value.name],
            Self::Metric(metric) => metric.formula.expression.names().collect(),
            Self::Energy(_) => Vec::new(),
        }
    }

    /// Its value for one of `parts` equal parts of `run`.
    fn in_run(self, run: &Run, parts: f64) -> Option<f64> {
        match self {
            Self::Count(value) | Self::Mean(value) => Some(run.total(&value.name)? as f64 / parts),
            Self::Metric(metric) => run.evaluate(&metric.formula.expression, parts),
            Self::Energy(energy) => Some(run.joules.get(&energy.domain)? / parts),
        }
    }
}

impl<'a> Side<'a> {
    pub(super) fn new(result: &'a Loaded, region: &'a Region) -> Self {
        Self { result, region, runs: known_runs(&result.report, region) }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.region.names().chain(self.result.report.formulas.iter().map(|formula| &formula.name[..]))
    }

    fn is_simulated(&self) -> bool {
        self.result.report.backend == Backend::Simulated
    }

    /// Whether one run of a deterministic program is enough to know `found`, on any processor.
    pub(super) fn is_repeatable(&self, found: Quantity<'_>) -> bool {
        let is_work = || found.events().into_iter().all(classify::is_repeatable);
        self.is_simulated() || !matches!(found, Quantity::Energy(_)) && is_work()
    }

    pub(super) fn is_process_wide(&self) -> bool {
        self.region.scope == Scope::Process
    }

    pub(super) fn failure(&self) -> Option<String> {
        let reason = self.region.reasons.iter().find(|reason| reason.code == Code::CommandFailed)?;
        Some(format!("in {}, {reason}", self.result.name))
    }

    /// Why the region lacks a call or a process, whose work may be of any size.
    pub(super) fn missing_work(&self) -> Option<Reason> {
        let mut reasons = self.region.reasons.iter();
        let reason = reasons.find(|reason| matches!(reason.code, Code::LeftOpen | Code::PartOfJob))?;
        Some(reason.clone().in_context(&self.result.name))
    }

    /// The figure called `name`, or the reason for its absence.
    pub(super) fn find(&self, name: &str) -> Result<Quantity<'a>, Reason> {
        let (report, region) = (&self.result.report, self.region);
        let found = match (region.value(name), region.domain(name)) {
            _ if region.calls == 0 => return Err(Code::NotMeasured.because("the region has no calls")),
            (Some(value), _) if value.count == 0 && (self.is_simulated() || report.is_benchmark) => {
                Some(Quantity::Mean(value))
            }
            (Some(value), _) if value.count == 0 => return Err(Code::NotMeasured.because("it has no median")),
            (Some(value), _) => Some(Quantity::Count(value)),
            (_, Some(energy)) => Some(Quantity::Energy(energy)),
            _ => report.metric_per(region, name, self.counted_calls()).map(Quantity::Metric),
        };
        found.ok_or_else(|| {
            Absent::find(&report.absent(region), name)
                .map_or(Code::NotMeasured.because("it was not counted"), |it| it.reason.clone())
        })
    }

    /// Why the total of `found` may be wrong.
    pub(super) fn mark(&self, found: Quantity<'_>) -> Option<String> {
        let of_uncore = |name| {
            let marks = self.result.report.uncore_marks(self.region, name);
            (!marks.is_empty()).then(|| joined(&marks))
        };
        match found {
            Quantity::Count(Value { estimated: true, .. })
            | Quantity::Mean(Value { estimated: true, .. })
            | Quantity::Metric(Metric { estimated: true, .. }) => Some("estimated".into()),
            Quantity::Count(value) | Quantity::Mean(value) => of_uncore(&value.name),
            Quantity::Metric(metric) => of_uncore(&metric.formula.name),
            Quantity::Energy(energy) => energy.mark(),
        }
    }

    pub(super) fn figure(&self, found: Quantity<'_>) -> Figure {
        let mean = self.mean(found);
        let (number, text) = match found {
            Quantity::Count(value) => (value.median as f64, amount(&value.name, value.median)),
            Quantity::Mean(value) => (mean, quantity(mean, if value.name == TIME { "ns" } else { "" })),
            Quantity::Metric(metric) => (mean, quantity(mean, &metric.formula.unit)),
            Quantity::Energy(_) => (mean, quantity(mean, "J")),
        };
        let is_merged = matches!(found, Quantity::Count(Value { percentiles: Percentiles::Merged, .. }));
        Figure { number, text, mark: self.mark(found).or(is_merged.then(|| "estimated".into())) }
    }

    /// The calls that the totals cover.
    pub(super) fn counted_calls(&self) -> f64 {
        self.region.calls.saturating_sub(self.region.calls_with(Verdict::Invalid)).max(1) as f64
    }

    pub(super) fn calls_per_run(&self) -> f64 {
        self.region.calls as f64 / self.result.report.runs as f64
    }

    /// The value of `found` for the mean call.
    pub(super) fn mean(&self, found: Quantity<'_>) -> f64 {
        match found {
            Quantity::Count(value) | Quantity::Mean(value) => {
                value.total as f64 / self.counted_calls().max(value.count as f64)
            }
            Quantity::Metric(metric) => metric.value,
            Quantity::Energy(energy) => self.region.joules_of_runs(energy) / self.counted_calls(),
        }
    }

    /// The value of `found` for all calls of the mean run.
    pub(super) fn total(&self, found: Quantity<'_>) -> f64 {
        let Quantity::Metric(metric) = found else { return self.mean(found) * self.calls_per_run() };
        let parts = self.counted_calls() / self.calls_per_run();
        let metric = self.result.report.metric_per(self.region, &metric.formula.name, parts);
        metric.map_or(f64::NAN, |metric| metric.value)
    }

    /// Its [`mean`](Self::mean) in each run that is known.
    pub(super) fn means(&self, found: Quantity<'_>) -> Vec<f64> {
        self.runs.iter().filter_map(|run| found.in_run(run, run.calls.max(1) as f64)).collect()
    }

    /// Its [`total`](Self::total) in each run that is known.
    pub(super) fn totals(&self, found: Quantity<'_>) -> Vec<f64> {
        self.runs.iter().filter_map(|run| found.in_run(run, 1.0)).collect()
    }

    /// Whether its runs may have had different inputs: they were merged, and have no command line.
    pub(super) fn may_mix_inputs(&self) -> bool {
        self.result.report.command.is_none() && self.region.values.iter().any(|value| value.across.is_some())
    }

    /// How many calls may include other tasks' work.
    pub(super) fn calls_with_other_tasks(&self) -> u64 {
        // The library checks who else ran during a switch, but a command's total does not say.
        let is_command = self.result.report.command.is_some() && self.region.parents.is_empty();
        let was_alone = self.region.switched_to_no_other_task() && !is_command;
        match self.result.report.backend {
            Backend::Raw if !was_alone => self.region.calls_with(Verdict::Switched),
            _ => 0,
        }
    }
}
