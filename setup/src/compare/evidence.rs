//! What a gate must hold to its limit: how the median call, the mean call and the total of a run
//! changed, and how far each may be off.
//!
//! Noise is what changes from one run to the next. The calls of one run may have different inputs, so
//! their spread is only an upper bound of it.

use rawpmc_model::report::{Percentiles, Value};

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

    /// A change of `percent` with the same range around it, in proportion.
    fn moved_to(self, aspect: Aspect, percent: f64) -> Self {
        let factor = (100.0 + percent) / (100.0 + self.percent);
        let moved =
            |end: f64| if factor.is_finite() { percent + (end - self.percent) * factor } else { percent };
        Self {
            aspect,
            percent,
            low: moved(self.low).min(percent),
            high: moved(self.high).max(percent),
            ..self
        }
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

/// One figure of one region, before and after.
pub(super) struct Evidence<'a> {
    pub(super) sides: [&'a Side<'a>; 2],
    pub(super) found: [Quantity<'a>; 2],
}

impl<'a> Evidence<'a> {
    /// The change to show, and all that a gate checks.
    pub(super) fn weigh(&self) -> (Change, Vec<Check>) {
        let mean = self.change(Side::mean);
        let mut shown = self.values().map_or(mean, |[old, new]| Change::of_medians(old, new));
        let means = self.in_runs(Side::means);
        let is_exact = self.is_repeatable() || (shown.percent == 0.0 && mean.percent == 0.0);
        let noise = spread(&means).max(if is_exact { 1.0 } else { ASSUMED_NOISE });

        // The noise of the runs is the best to go by, then that of the calls.
        let median_by_runs = Check::measured(shown).filter(|_| self.has_bounds_from_runs());
        let mut first = match median_by_runs.or_else(|| by_runs(&means)) {
            Some(measured) => measured.stretched_to(Aspect::Shown, shown.percent),
            None if is_exact => Check::within_factor(Aspect::Shown, shown.percent, noise),
            None => by_calls(shown, noise),
        };
        if self.values().is_none() {
            shown.interval = by_runs(&means).map(|_| (first.low, first.high));
        } else if shown.finding() == Finding::NoClearChange && (first.low > 0.0 || first.high < 0.0) {
            // The calls differ by more than noise explains, so their interval says nothing.
            shown.interval = None;
        }

        let percentiles = self.values().map(|[old, new]| old.percentiles.max(new.percentiles));
        if percentiles == Some(Percentiles::Merged) {
            // A median that a merge estimated can be off by any amount, and the mean is exact.
            first = first.moved_to(Aspect::Mean, mean.percent);
        }
        let per_call = match by_runs(&means) {
            None if is_exact && median_by_runs.is_none() && !self.is_polluted() => {
                Check::within_factor(Aspect::Mean, mean.percent, noise)
            }
            measured => measured.unwrap_or(first).stretched_to(Aspect::Mean, mean.percent),
        };
        let mut checks = match percentiles {
            None => vec![first],
            Some(Percentiles::Exact) => vec![first, per_call],
            Some(Percentiles::Binned) => vec![first.less_bin_error(), per_call],
            Some(Percentiles::Merged) => vec![per_call],
        };
        checks.extend(self.total(per_call));
        (shown, checks)
    }

    /// The change of a run's total, unless it must be that of the mean call.
    fn total(&self, per_call: Check) -> Option<Check> {
        let percent = self.change(Side::total).percent;
        let is_ratio = matches!(self.found[0], Quantity::Metric(_))
            && self.each(|side, it| Change::between(side.mean(it), side.total(it)).percent) == [0.0; 2];
        let [old, new] = self.sides.map(Side::calls_per_run);
        (old != new && !is_ratio).then(|| match by_runs(&self.in_runs(Side::totals)) {
            Some(measured) => measured.stretched_to(Aspect::Total, percent),
            None => per_call.moved_to(Aspect::Total, percent),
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

    fn is_repeatable(&self) -> bool {
        self.found.iter().all(|found| found.is_repeatable())
    }

    /// A count that repeats, and yet differs between merged results, shows that their inputs differed.
    fn runs_show_noise(&self) -> bool {
        !self.is_repeatable() || !self.sides.iter().any(|side| side.may_mix_inputs())
    }

    fn is_polluted(&self) -> bool {
        self.found[0].needs_counter() && self.sides.iter().any(|side| side.polluted_calls() > 0)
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
