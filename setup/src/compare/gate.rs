//! `--fail-above` and `--fail-below`: a gate passes only what it has shown to be within its limit.

use std::str::FromStr;

use rawpmc_model::events;
use rawpmc_model::names::find_named;
use rawpmc_model::report::text::plural;
use rawpmc_model::{Absent, Better, Code, Reason};
use serde::Serialize;

use super::change::FEWEST_SAMPLES;
use super::checks::{Check, Statistic};
use super::comparison::{Comparison, RegionChange, Row};
use super::words::signed;

const EXPECTED: &str = "expected EVENT=PERCENT with a limit of 0 or more, such as instructions=1";
const CHOOSE_WHAT_BOTH_HAVE: &str =
    "gate on an event that both results have, and choose regions with --region or --ignore-unmatched";
const SIMULATE: &str = "--simulate for both measurements, which counts instructions without a PMU";
const FIX_THE_COMMAND: &str = "measure again once it succeeds, or with `run -i` if its status is expected";
const MEASURE_MORE: &str = "more runs (`run -r`, or --max-runs), a wider limit, or a gate on instructions";
const GIVE_A_DIRECTION: &str =
    "better = \"lower\" for the metric in its table, or --fail-below if higher is better";

/// Each further test of the same gate is another chance of a false result. So the runs end early only
/// on a 99 % interval, which is this much wider than one of 95 %.
const WIDER_TO_END_EARLY: f64 = 2.576 / 1.96;
/// A change of exactly the limit may exceed it by this factor, through rounding.
const ROUNDING: f64 = 1.0 + 1e-12;

/// The most that a figure may change.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Limit {
    pub(super) name: String,
    percent: f64,
}

/// The limits of one `--fail-above` or `--fail-below`.
#[derive(Clone, Debug)]
pub(crate) struct Limits(pub(super) Vec<Limit>);

impl FromStr for Limits {
    type Err = String;

    /// A comma between slashes is part of an event's name.
    fn from_str(text: &str) -> Result<Self, String> {
        let limits: Vec<Limit> = events::syntax::split(text).map(str::parse).collect::<Result<_, _>>()?;
        if limits.is_empty() { Err(EXPECTED.into()) } else { Ok(Self(limits)) }
    }
}

impl FromStr for Limit {
    type Err = String;

    /// An event's name may itself hold `=`, so the limit is what follows the last one.
    fn from_str(text: &str) -> Result<Self, String> {
        let limit = text.rsplit_once('=').and_then(|(name, limit)| {
            let percent: f64 = limit.trim().trim_end_matches('%').trim_end().parse().ok()?;
            Some(Self { name: name.trim().into(), percent })
        });
        limit
            .filter(|it| !it.name.is_empty() && it.percent.is_finite() && it.percent >= 0.0)
            .ok_or_else(|| EXPECTED.into())
    }
}

/// How a gate came out. Later variants decide the exit status over earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    Passed,
    /// Not judged, as the user allowed with `--ignore-unmatched`.
    Doubtful,
    /// The figures show neither that it is within the limit nor that it is beyond.
    Inconclusive,
    /// There was nothing to judge.
    Unjudged,
    Failed,
}

impl Outcome {
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Passed => "Passed",
            Self::Doubtful => "Passed with a doubt",
            Self::Inconclusive => "Cannot tell",
            Self::Unjudged => "Cannot judge",
            Self::Failed => "FAILED",
        }
    }
}

/// One gate's outcome, in one region or in all that passed.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct GateResult {
    /// The variant that was judged, if there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<String>,
    pub(crate) event: String,
    pub(crate) limit_percent: f64,
    pub(crate) outcome: Outcome,
    pub(crate) message: String,
    /// What to try if it neither passed nor failed.
    #[serde(skip)]
    pub(crate) cure: String,
    /// Whether more runs could change the outcome.
    #[serde(skip)]
    pub(super) needs_more_runs: bool,
}

impl GateResult {
    pub(super) fn of_variant(self, name: &str) -> Self {
        Self { variant: Some(name.into()), message: format!("{name}: {}", self.message), ..self }
    }
}

/// A limit, and how it is applied.
pub(super) struct Gate<'a> {
    pub(super) limit: &'a Limit,
    /// Whether it limits a fall, whichever way the figure is better.
    pub(super) is_below: bool,
    pub(super) is_per_call: bool,
}

impl Gate<'_> {
    /// A result for each region that does not pass, and one for all that do.
    pub(super) fn judge(&self, comparison: &Comparison, ignore_unmatched: bool) -> Vec<GateResult> {
        let regions = comparison.regions.iter().filter(|region| !region.is_judged_in_sum);
        let gate_results = regions.map(|region| self.in_region(region));
        let (passed, mut gate_results): (Vec<_>, Vec<_>) =
            gate_results.partition(|it| it.outcome == Outcome::Passed);
        let unmatched = if ignore_unmatched { Outcome::Doubtful } else { Outcome::Unjudged };
        let lone = comparison.unmatched.iter();
        gate_results.extend(
            lone.map(|why| self.result(unmatched, format!("is not judged: {why}"), CHOOSE_WHAT_BOTH_HAVE)),
        );
        if let Some(first) = passed.first() {
            gate_results.push(GateResult {
                message: format!("{} in {}", first.message, plural(passed.len() as u64, "region")),
                needs_more_runs: passed.iter().any(|result| result.needs_more_runs),
                ..first.clone()
            });
        }
        gate_results
    }

    fn result(&self, outcome: Outcome, predicate: String, cure: &str) -> GateResult {
        let Limit { name, percent } = self.limit;
        let message = format!("{name} {predicate}");
        GateResult {
            variant: None,
            event: name.clone(),
            limit_percent: *percent,
            outcome,
            message,
            cure: cure.into(),
            needs_more_runs: false,
        }
    }

    fn in_region(&self, region: &RegionChange) -> GateResult {
        let (name, title) = (&self.limit.name, &region.title);
        if let Some(failure) = &region.failure {
            let predicate = format!("in `{title}` is not judged: {failure}");
            return self.result(Outcome::Unjudged, predicate, FIX_THE_COMMAND);
        }
        if let Some(Reason { cause, cure, .. }) = &region.missing_work {
            let predicate = format!("in `{title}` cannot be compared: {cause}");
            return self.result(Outcome::Inconclusive, predicate, cure.as_deref().unwrap_or("measure again"));
        }
        if let Some(row) = find_named(&region.rows, name, |&row| (&row.name, &row.label)) {
            return self.on_row(row, region);
        }
        let absent = Absent::find(&region.absent, name);
        let lacks_pmu = absent.is_some_and(|absent| absent.reason.code == Code::NoPmu);
        let why = match absent {
            Some(absent) => absent.reason.to_string(),
            None => {
                let names: Vec<&str> = region.rows.iter().map(|row| &row.name[..]).collect();
                format!("absent from both results, which have {}", names.join(", "))
            }
        };
        let cure = if lacks_pmu { SIMULATE } else { CHOOSE_WHAT_BOTH_HAVE };
        self.result(Outcome::Unjudged, format!("in `{title}` is {why}"), cure)
    }

    fn on_row(&self, row: &Row, region: &RegionChange) -> GateResult {
        let limits_falls = self.is_below || row.better == Some(Better::Higher);
        let oriented = |check: &Check| if limits_falls { check.negated() } else { *check };
        let checks =
            || row.checks.iter().filter(|check| !self.is_per_call || check.statistic != Statistic::Total);
        // A later statistic is named only if it adds something to the figure in the table.
        let is_within = |check| self.holds(oriented(check).percent);
        let worse = |first, later| if is_within(first) && !is_within(later) { later } else { first };
        let (limit, title) = (self.limit.percent, &region.title);
        let beyond = if limits_falls {
            format!("below the limit of -{limit} %")
        } else {
            format!("above the limit of {limit} %")
        };
        let unsure =
            |why: &str, cure| self.result(Outcome::Inconclusive, format!("in `{title}` {why}"), cure);

        if let Some(doubt) = row.doubt.as_ref().filter(|doubt| doubt.is_mismatch) {
            return unsure(&format!("cannot be compared: {}", doubt.cause), doubt.cure);
        }
        let result = if let Some(check) = checks().find(|check| self.fails(oriented(check))) {
            let basis = if check.is_assumed { " (more than the assumed noise)" } else { "" };
            let predicate = format!("in `{title}` {}, {beyond}{basis}", changed(check, region));
            self.result(Outcome::Failed, predicate, "")
        } else if let Some(doubt) = &row.doubt {
            return unsure(&format!("{}, but {}", changed(&row.checks[0], region), doubt.cause), doubt.cure);
        } else if let Some(check) = checks().filter(|check| !self.holds(oriented(check).high)).reduce(worse) {
            let why = self.why_unsure(oriented(check), &beyond);
            unsure(&format!("{}, {why}", changed(check, region)), MEASURE_MORE)
        } else if let Some(fall) =
            checks().find(|it| !limits_falls && row.better.is_none() && !self.holds(-it.low))
        {
            let why =
                format!("{}, and nothing says whether a fall is better or worse", changed(fall, region));
            return unsure(&why, GIVE_A_DIRECTION);
        } else {
            let held = if limits_falls { "fell by no more than" } else { "is within" };
            self.result(Outcome::Passed, format!("{held} {limit} %"), "")
        };
        let widened = |check: Check, end: f64| check.percent + (end - check.percent) * WIDER_TO_END_EARLY;
        let is_clear =
            checks().map(oriented).all(|check| self.holds(widened(check, check.high).max(check.high)))
                || checks().map(oriented).any(|check| !self.holds(widened(check, check.low).min(check.low)));
        GateResult { needs_more_runs: !is_clear, ..result }
    }

    /// Whether a change for the worse of `percent` is within the limit. NaN is not.
    fn holds(&self, percent: f64) -> bool {
        percent <= self.limit.percent * ROUNDING
    }

    /// A change beyond the limit fails, unless noise could have made all of it.
    fn fails(&self, check: Check) -> bool {
        check.percent > self.limit.percent * ROUNDING && check.low > 0.0 && !check.may_be_noise
    }

    fn why_unsure(&self, check: Check, beyond: &str) -> String {
        match () {
            () if check.is_assumed || check.may_be_noise => {
                format!("and it takes {FEWEST_SAMPLES} runs a side to show its noise")
            }
            () if self.holds(check.percent) => format!("and its noise reaches {beyond}"),
            () => format!("{beyond} but within the noise"),
        }
    }
}

fn changed(check: &Check, region: &RegionChange) -> String {
    let change = signed(check.percent);
    let per_run = |calls: u64, runs: u64| (calls as f64 / runs as f64 * 10.0).round() / 10.0;
    match check.statistic {
        Statistic::Shown => format!("changed by {change}"),
        Statistic::Mean => format!("changed by {change} in the mean per call"),
        Statistic::Total => {
            let (old, new) = (per_run(region.calls.0, region.runs.0), per_run(region.calls.1, region.runs.1));
            format!("changed by {change} in total, as the calls of a run went from {old} to {new}")
        }
    }
}
