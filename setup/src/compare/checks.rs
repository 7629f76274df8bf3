//! The changes that a gate compares with its limit: those of the median call, the mean call and the
//! total of a run. Each comes with the range in which noise leaves it.
//!
//! Noise is what changes from one run to the next. The calls of one run may have different inputs, so
//! their spread is only an upper bound of it.

use rawpmc_model::report::{Percentiles, Value};

use super::change::{BIN_ERROR, Change, FEWEST_SAMPLES, Finding};
use super::metric_interval;
use super::side::{Quantity, Side};

/// A noisy figure may be off by this factor, if there are too few runs to measure its noise.
const ASSUMED_NOISE: f64 = 1.25;
/// A run's noisy count may also be off by this many, which matters where it is small: 3 page faults against 2.
const ASSUMED_STRAY_COUNTS: f64 = 5.0;

/// Which figure of a region a [`Check`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Statistic {
    /// The figure in the table: a count's median, or a metric or energy for the mean call.
    Shown,
    /// A count's mean per call, which shows a change in a few calls that the median hides.
    Mean,
    /// The sum over a run's calls, where their number changed.
    Total,
}

/// One change, in per cent, with the least and the most that it may really be.
#[derive(Clone, Copy, Debug)]
pub(super) struct Check {
    pub(super) statistic: Statistic,
    pub(super) percent: f64,
    pub(super) low: f64,
    pub(super) high: f64,
    /// Whether the range is [`ASSUMED_NOISE`], and not measured.
    pub(super) is_assumed: bool,
    /// Whether there are too few runs to show the noise, and the change is small enough to be noise.
    pub(super) may_be_noise: bool,
}

impl Check {
    fn new(statistic: Statistic, percent: f64, low: f64, high: f64) -> Self {
        Self { statistic, percent, low, high, is_assumed: false, may_be_noise: false }
    }

    fn within_factor(statistic: Statistic, percent: f64, factor: f64) -> Self {
        let size = (100.0 + percent).abs();
        let reach = |share: f64| if share > 0.0 && size.is_finite() { size * share } else { 0.0 };
        Self::new(statistic, percent, percent - reach(1.0 - 1.0 / factor), percent + reach(factor - 1.0))
    }

    /// A check of `percent`, for which no noise was measured, from `self`, which measured that of a like figure.
    ///
    /// `percent` is given the same margins as `self`. Its range also covers that of `self`, because a few outliers
    /// can make two such figures differ: a mean of +9 % beside a median of 0 % may be noise.
    fn widened_to(self, statistic: Statistic, percent: f64) -> Self {
        let low = self.low.min(percent - (self.percent - self.low)).min(percent);
        let high = self.high.max(percent + (self.high - self.percent)).max(percent);
        Self { statistic, percent, low, high, ..self }
    }

    fn measured(change: Change) -> Option<Self> {
        let (low, high) = change.interval?;
        Some(Self::new(Statistic::Shown, change.percent, low, high))
    }

    /// A check of `percent` with the margins of `self`, scaled to the new figure.
    fn moved_to(self, statistic: Statistic, percent: f64) -> Self {
        let factor = (100.0 + percent) / (100.0 + self.percent);
        let moved =
            |end: f64| if factor.is_finite() { percent + (end - self.percent) * factor } else { percent };
        let (low, high) = (moved(self.low).min(percent), moved(self.high).max(percent));
        Self { statistic, percent, low, high, ..self }
    }

    /// The same check, less the error that two medians from histograms can have.
    fn less_bin_error(self) -> Self {
        let shrunk = |percent: f64| percent.signum() * (percent.abs() - 200.0 * BIN_ERROR).max(0.0);
        let percent = if shrunk(self.percent) == 0.0 { 0.0 } else { self.percent };
        let (low, high) = (shrunk(self.low).min(percent), shrunk(self.high).max(percent));
        Self { percent, low, high, ..self }
    }

    /// The same check with the signs swapped, so that a fall is positive.
    pub(super) fn negated(self) -> Self {
        Self { percent: -self.percent, low: -self.high, high: -self.low, ..self }
    }
}

/// One figure of one region, before and after.
pub(super) struct FigurePair<'a> {
    pub(super) sides: [&'a Side<'a>; 2],
    pub(super) found: [Quantity<'a>; 2],
}

impl<'a> FigurePair<'a> {
    /// The change that the table shows, and the changes that a gate checks.
    pub(super) fn change_and_checks(&self) -> (Change, Vec<Check>) {
        let mean = self.change(Side::mean);
        let mut shown = self.values().map_or(mean, |[old, new]| Change::of_medians(old, new));
        let means = self.in_runs(Side::means);
        let is_exact = self.is_repeatable() || (shown.percent == 0.0 && mean.percent == 0.0);
        let noise = spread(&means).max(if is_exact { 1.0 } else { ASSUMED_NOISE });

        // The spread between runs is the best measure of noise. The spread between calls is the next best.
        let median_by_runs = Check::measured(shown).filter(|_| self.has_bounds_from_runs());
        let mut first = match median_by_runs.or_else(|| by_runs(&means)) {
            Some(measured) => measured.widened_to(Statistic::Shown, shown.percent),
            None if is_exact => Check::within_factor(Statistic::Shown, shown.percent, noise),
            None => by_calls(shown, noise),
        };
        if self.values().is_none() {
            shown.interval = by_runs(&means).map(|_| (first.low, first.high));
        }
        if let (None, Quantity::Metric(metric)) = (shown.interval, self.found[1]) {
            shown.interval = metric_interval::by_calls(self.sides, &metric.formula.expression, shown.percent);
        }
        if shown.finding() == Finding::NoClearChange && (first.low > 0.0 || first.high < 0.0) {
            // The spread between calls hides a change that the runs show. The table would then say "no clear
            // change" beside a gate that fails, so it shows no interval.
            shown.interval = None;
        }

        let percentiles = self.values().map(|[old, new]| old.percentiles.max(new.percentiles));
        if percentiles == Some(Percentiles::Merged) {
            // A median that a merge estimated can be off by any amount, and the mean is exact.
            first = first.moved_to(Statistic::Mean, mean.percent);
        }
        let per_call = match by_runs(&means) {
            None if is_exact && median_by_runs.is_none() && !self.has_other_tasks_work() => {
                Check::within_factor(Statistic::Mean, mean.percent, noise)
            }
            measured => measured.unwrap_or(first).widened_to(Statistic::Mean, mean.percent),
        };
        let mut checks = match percentiles {
            None => vec![first],
            Some(Percentiles::Exact) => vec![first, per_call],
            Some(Percentiles::Binned) => vec![first.less_bin_error(), per_call],
            Some(Percentiles::Merged) => vec![per_call],
        };
        checks.extend(self.total(per_call));
        if !self.is_repeatable() && median_by_runs.or_else(|| by_runs(&means)).is_none() {
            // The calls of one run do not show what changes between runs, however well they agree.
            let [old, new] = match self.are_benchmarks() {
                true => self.each(Side::mean).map(|mean| mean * self.sides[0].calls_per_run()),
                false => self.each(Side::total),
            };
            let is_count = matches!(self.found[0], Quantity::Count(_) | Quantity::Mean(_));
            let is_stray = is_count && (new - old).abs() <= ASSUMED_STRAY_COUNTS;
            for check in &mut checks {
                let factor = 1.0 + check.percent / 100.0;
                check.may_be_noise = is_stray || (1.0 / noise..=noise).contains(&factor);
            }
        }
        (shown, checks)
    }

    /// Checks the total of a run. Gives `None` if the number of calls in a run is unchanged, or the figure is
    /// a ratio, since the mean call's check then says the same. A benchmark's number of calls means nothing.
    fn total(&self, per_call: Check) -> Option<Check> {
        let percent = self.change(Side::total).percent;
        let is_ratio = matches!(self.found[0], Quantity::Metric(_))
            && self.each(|side, it| Change::between(side.mean(it), side.total(it)).percent) == [0.0; 2];
        let [old, new] = self.sides.map(Side::calls_per_run);
        let is_needed = old != new && !is_ratio && !self.are_benchmarks();
        is_needed.then(|| match by_runs(&self.in_runs(Side::totals)) {
            Some(measured) => measured.widened_to(Statistic::Total, percent),
            None => per_call.moved_to(Statistic::Total, percent),
        })
    }

    fn each<T>(&self, of: impl Fn(&Side<'a>, Quantity<'_>) -> T) -> [T; 2] {
        [0, 1].map(|at| of(self.sides[at], self.found[at]))
    }

    fn change(&self, figure: impl Fn(&Side<'a>, Quantity<'_>) -> f64) -> Change {
        let [old, new] = self.each(figure);
        Change::between(old, new)
    }

    fn in_runs(&self, figures: impl Fn(&Side<'a>, Quantity<'_>) -> Vec<f64>) -> [Vec<f64>; 2] {
        if self.runs_show_noise() { self.each(figures) } else { Default::default() }
    }

    fn values(&self) -> Option<[&Value; 2]> {
        let [Quantity::Count(old), Quantity::Count(new)] = self.found else { return None };
        Some([old, new])
    }

    fn are_benchmarks(&self) -> bool {
        self.sides.iter().all(|side| side.result.report.is_benchmark)
    }

    fn is_repeatable(&self) -> bool {
        self.each(Side::is_repeatable) == [true; 2]
    }

    /// Whether the spread between the runs is noise. It is not for a repeatable count in merged results that
    /// may have had different inputs.
    fn runs_show_noise(&self) -> bool {
        !self.is_repeatable() || !self.sides.iter().any(|side| side.may_mix_inputs())
    }

    fn has_other_tasks_work(&self) -> bool {
        self.found[0].needs_counter() && self.sides.iter().any(|side| side.calls_with_other_tasks() > 0)
    }

    /// Whether the bounds of both medians come from the spread between runs.
    fn has_bounds_from_runs(&self) -> bool {
        let has = |(side, value): (&&Side<'_>, &Value)| {
            let runs = side.result.report.runs;
            runs >= FEWEST_SAMPLES && (value.across.is_none() || side.region.calls == runs)
        };
        self.runs_show_noise() && self.values().is_some_and(|values| self.sides.iter().zip(values).all(has))
    }
}

fn by_runs([old, new]: &[Vec<f64>; 2]) -> Option<Check> {
    Check::measured(Change::of_runs(old, new)?)
}

/// The factor by which noise could change the ratio of new to old, judging by the few runs that there are. It is
/// each side's largest run over its smallest, and the two multiplied.
fn spread(runs: &[Vec<f64>; 2]) -> f64 {
    let of_side = |runs: &Vec<f64>| {
        let sizes = || runs.iter().map(|run| run.abs());
        (sizes().fold(0.0, f64::max) / sizes().fold(f64::INFINITY, f64::min)).max(1.0)
    };
    runs.iter().map(of_side).product()
}

/// A check whose range is the interval of the calls, but no wider than the factor `noise`.
fn by_calls(shown: Change, noise: f64) -> Check {
    let assumed = Check::within_factor(Statistic::Shown, shown.percent, noise);
    match shown.interval {
        Some((low, high)) => Check { low: low.max(assumed.low), high: high.min(assumed.high), ..assumed },
        None => Check { is_assumed: true, ..assumed },
    }
}
