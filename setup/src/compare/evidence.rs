//! What a gate must hold to its limit: how the median call, the mean call and the total of a run
//! changed, and how far each may be off.
//!
//! Noise is what changes from one run to the next. The calls of one run may have different inputs, so
//! their spread is only an upper bound of it.

use rawpmc::internal::report::{Percentiles, Value};

use super::change::{BIN_ERROR, Change, FEWEST_SAMPLES, Finding};
use super::side::{Quantity, Side};

/// With too few runs to show the noise of a figure that has some, it may be off by this factor.
const ASSUMED_NOISE: f64 = 1.25;

/// Which figure of a region a [`Check`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Aspect {
    /// The one in the table: a count's median, or a metric or energy for the mean call.
    Shown,
    /// A count's mean per call, which sees what the median does not.
    Mean,
    /// The sum over a run's calls, where their number changed.
    Total,
}

/// One change, in per cent, with the least and the most that it may really be.
#[derive(Clone, Copy, Debug)]
pub(super) struct Check {
    pub(super) aspect: Aspect,
    pub(super) percent: f64,
    pub(super) low: f64,
    pub(super) high: f64,
    /// Whether the range is [`ASSUMED_NOISE`], and not measured.
    pub(super) is_assumed: bool,
}

impl Check {
    fn within_factor(aspect: Aspect, percent: f64, factor: f64) -> Self {
        let size = (100.0 + percent).abs();
        let reach = |share: f64| if share > 0.0 && size.is_finite() { size * share } else { 0.0 };
        let (low, high) = (percent - reach(1.0 - 1.0 / factor), percent + reach(factor - 1.0));
        Self { aspect, percent, low, high, is_assumed: false }
    }

    /// A change of `percent` in a figure that is as noisy as that of `self`. Where the two disagree, a
    /// few calls or runs made the difference, and the range takes in both.
    fn stretched_to(self, aspect: Aspect, percent: f64) -> Self {
        let low = self.low.min(percent - (self.percent - self.low)).min(percent);
        let high = self.high.max(percent + (self.high - self.percent)).max(percent);
        Self { aspect, percent, low, high, ..self }
    }

    fn measured(change: Change) -> Option<Self> {
        let (low, high) = change.interval?;
        Some(Self { aspect: Aspect::Shown, percent: change.percent, low, high, is_assumed: false })
    }

    /// The same for a figure that is multiplied by something which changed by `factor`.
    fn times(self, factor: f64) -> Self {
        let [percent, low, high] =
            [self.percent, self.low, self.high].map(|it| (100.0 + it) * factor - 100.0);
        Self { percent, low, high, ..self }
    }

    /// Moved towards no change by as much as two binned medians can be off.
    fn less_bin_error(self) -> Self {
        let shrunk = |percent: f64| percent.signum() * (percent.abs() - 200.0 * BIN_ERROR).max(0.0);
        let percent = if shrunk(self.percent) == 0.0 { 0.0 } else { self.percent };
        let (low, high) = (shrunk(self.low).min(percent), shrunk(self.high).max(percent));
        Self { percent, low, high, ..self }
    }

    /// With falls as positive numbers.
    pub(super) fn negated(self) -> Self {
        Self { percent: -self.percent, low: -self.high, high: -self.low, ..self }
    }
}

/// The change to show, and all that a gate checks.
pub(super) fn weigh(sides: [&Side<'_>; 2], found: [Quantity<'_>; 2]) -> (Change, Vec<Check>) {
    let is_repeatable = found.iter().all(|found| found.is_repeatable());
    let runs_show_noise = !is_repeatable || !sides.iter().any(|side| side.may_mix_inputs());
    let in_runs = |figures: fn(&Side<'_>, Quantity<'_>) -> Vec<f64>| {
        [0, 1].map(|at| if runs_show_noise { figures(sides[at], found[at]) } else { Vec::new() })
    };
    let (means, totals) = (in_runs(|side, it| side.means(it)), in_runs(|side, it| side.totals(it)));
    let by_runs = |[old, new]: &[Vec<f64>; 2]| Check::measured(Change::of_runs(old, new)?);
    let mean = Change::between(sides[0].mean(found[0]), sides[1].mean(found[1]));

    let values = match found {
        [Quantity::Count(old), Quantity::Count(new)] => Some([old, new]),
        _ => None,
    };
    let mut shown = values.map_or(mean, |[old, new]| Change::of_medians(old, new));
    let median_by_runs = values
        .filter(|values| runs_show_noise && (0..2).all(|at| has_bounds_from_runs(sides[at], values[at])))
        .and_then(|_| Check::measured(shown));
    let mean_by_runs = by_runs(&means).or(median_by_runs);
    let is_same = shown.percent == 0.0 && mean.percent == 0.0;
    let is_exact = is_repeatable || is_same;
    let noise = spread(&means).max(if is_exact { 1.0 } else { ASSUMED_NOISE });

    let mut first = match median_by_runs.or(mean_by_runs) {
        Some(measured) => measured.stretched_to(Aspect::Shown, shown.percent),
        None if is_exact => Check::within_factor(Aspect::Shown, shown.percent, noise),
        None => by_calls(shown, noise),
    };
    if values.is_none() {
        shown.interval = mean_by_runs.map(|_| (first.low, first.high));
    } else if shown.finding() == Finding::NoClearChange && (first.low > 0.0 || first.high < 0.0) {
        // The calls differ by more than noise explains, so their interval says nothing.
        shown.interval = None;
    }

    let is_polluted = found[0].needs_counter() && sides.iter().any(|side| side.polluted_calls() > 0);
    let per_call = match mean_by_runs {
        None if is_exact && !is_polluted => Check::within_factor(Aspect::Mean, mean.percent, noise),
        measured => measured.unwrap_or(first).stretched_to(Aspect::Mean, mean.percent),
    };
    let mut checks = Vec::new();
    if let Some(values) = values {
        // The mean is exact, so a median from a histogram or a merge counts only beyond its own error.
        if values.iter().any(|value| value.percentiles != Percentiles::Exact) {
            first = first.less_bin_error();
        }
        checks.push(per_call);
    }
    checks.insert(0, first);

    let total = Change::between(sides[0].total(found[0]), sides[1].total(found[1])).percent;
    let calls = sides[1].calls_per_run() / sides[0].calls_per_run();
    let is_ratio = matches!(found[0], Quantity::Metric(_))
        && (0..2)
            .all(|at| Change::between(sides[at].mean(found[at]), sides[at].total(found[at])).percent == 0.0);
    if calls != 1.0 && !is_ratio {
        checks.push(by_runs(&totals).unwrap_or(per_call.times(calls)).stretched_to(Aspect::Total, total));
    }
    (shown, checks)
}

/// Whether the bounds of the median of `value` come from the spread between runs.
fn has_bounds_from_runs(side: &Side<'_>, value: &Value) -> bool {
    let runs = side.result.report.runs;
    runs >= FEWEST_SAMPLES && (value.across.is_none() || side.region.calls == runs)
}

/// The factor between the largest run and the smallest, on one side times the other.
fn spread(runs: &[Vec<f64>; 2]) -> f64 {
    let of_side = |runs: &Vec<f64>| {
        let sizes = || runs.iter().map(|run| run.abs());
        (sizes().fold(0.0, f64::max) / sizes().fold(f64::INFINITY, f64::min)).max(1.0)
    };
    runs.iter().map(of_side).product()
}

/// The interval of the calls, as far as it is narrower than `noise`.
fn by_calls(shown: Change, noise: f64) -> Check {
    let assumed = Check::within_factor(Aspect::Shown, shown.percent, noise);
    match shown.interval {
        Some((low, high)) => Check { low: low.max(assumed.low), high: high.min(assumed.high), ..assumed },
        None => Check { is_assumed: true, ..assumed },
    }
}
