//! How much a figure changed, and how sure that is.
//!
//! The interval follows Bonett and Price (2020) for a ratio of medians: each median's standard error
//! comes from two order statistics, so it assumes no shape of distribution and needs no samples.

use rawpmc_model::report::combine::deviations_between_bounds;
use rawpmc_model::report::{Percentiles, Value};

/// The normal quantile of a two-sided 95 % interval.
const Z_95: f64 = 1.96;
/// With two samples the interval would hold the truth only nine times in ten.
pub(super) const FEWEST_SAMPLES: u64 = 3;
/// How far a median from a histogram may be from the true one.
pub(super) const BIN_ERROR: f64 = 0.001;
/// Figures that differ by less than this share differ only in how their divisions were rounded.
const ROUNDING: f64 = 1e-14;

/// The change from an old figure to a new one. It is infinite from an old figure of zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Change {
    pub(crate) percent: f64,
    /// The 95 % confidence interval of `percent`.
    pub(crate) interval: Option<(f64, f64)>,
}

/// What a [`Change`] amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    Higher,
    Lower,
    NoClearChange,
    NoInterval,
}

impl Finding {
    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Higher => "higher",
            Self::Lower => "lower",
            Self::NoClearChange => "no clear change",
            Self::NoInterval => "no interval",
        }
    }
}

/// `difference` as a percentage of `old`.
fn percent_of(difference: f64, old: f64) -> f64 {
    if difference.abs() <= ROUNDING * old.abs() { 0.0 } else { difference * 100.0 / old.abs() }
}

impl Change {
    pub(super) fn between(old: f64, new: f64) -> Self {
        Self { percent: percent_of(new - old, old), interval: None }
    }

    pub(super) fn of_medians(old: &Value, new: &Value) -> Self {
        let medians = Median::of_calls(old).zip(Median::of_calls(new));
        let interval = medians.map(|(old, new)| interval(&old, &new));
        Self { interval, ..Self::between(old.median as f64, new.median as f64) }
    }

    /// The change of the median run, if there are enough runs for an interval.
    pub(super) fn of_runs(old: &[f64], new: &[f64]) -> Option<Self> {
        let (old, new) = (Median::of_runs(old)?, Median::of_runs(new)?);
        Some(Self { interval: Some(interval(&old, &new)), ..Self::between(old.value, new.value) })
    }

    pub(crate) fn finding(self) -> Finding {
        match self.interval {
            Some((low, _)) if low > 0.0 => Finding::Higher,
            Some((_, high)) if high < 0.0 => Finding::Lower,
            None if self.percent != 0.0 => Finding::NoInterval,
            _ => Finding::NoClearChange,
        }
    }
}

/// The median of at least [`FEWEST_SAMPLES`], with the samples at [`Value::bound_rank`] from either end.
struct Median {
    value: f64,
    low: f64,
    high: f64,
    count: u64,
    bin_error: f64,
}

impl Median {
    fn of_calls(value: &Value) -> Option<Self> {
        let (low, high) = value.median_bounds.filter(|_| value.count >= FEWEST_SAMPLES)?;
        let bin_error = if value.percentiles == Percentiles::Exact { 0.0 } else { BIN_ERROR };
        Some(Self {
            value: value.median as f64,
            low: low as f64,
            high: high as f64,
            count: value.count,
            bin_error,
        })
    }

    fn of_runs(runs: &[f64]) -> Option<Self> {
        let count = Some(runs.len() as u64).filter(|&count| count >= FEWEST_SAMPLES)?;
        let mut sorted = runs.to_vec();
        sorted.sort_by(f64::total_cmp);
        let rank = usize::try_from(Value::bound_rank(count)).ok()?;
        let value = sorted[(runs.len() - 1) / 2].midpoint(sorted[runs.len() / 2]);
        Some(Self { value, low: sorted[rank - 1], high: sorted[runs.len() - rank], count, bin_error: 0.0 })
    }

    /// Its standard error, on the scale that `scale` maps figures to.
    fn standard_error(&self, scale: fn(f64) -> f64) -> f64 {
        (scale(self.high) - scale(self.low)) / deviations_between_bounds(self.count)
    }
}

fn interval(old: &Median, new: &Median) -> (f64, f64) {
    let margin = |scale| Z_95 * old.standard_error(scale).hypot(new.standard_error(scale));
    let bin_error = old.bin_error + new.bin_error;
    let (from, to) = (old.value, new.value);
    let (low, high) = if old.low > 0.0 && new.low > 0.0 {
        let factor = (margin(f64::ln) + bin_error).exp();
        (to / factor, to * factor)
    } else {
        // Zero has no logarithm, so this is the interval of the difference.
        let margin = margin(|figure| figure) + bin_error * from.max(to);
        let floor = if old.low.min(new.low) < 0.0 { f64::NEG_INFINITY } else { 0.0 };
        ((to - margin).max(floor), to + margin)
    };
    (percent_of(low - from, from), percent_of(high - from, from))
}

#[cfg(test)]
mod tests {
    use super::*;

    type Draw = fn(&mut fastrand::Rng) -> f64;

    fn bell(random: &mut fastrand::Rng) -> f64 {
        (0..12).map(|_| random.f64()).sum::<f64>() - 6.0
    }

    const SHAPES: [(&str, Draw); 4] = [
        ("normal", |random| 1.0 + 0.03 * bell(random)),
        ("log-normal", |random| (0.3 * bell(random)).exp()),
        ("exponential tail", |random| 1.0 - 0.05 * (1.0 - random.f64()).ln()),
        ("outliers", |random| (1.0 + 0.01 * bell(random)) * if random.f64() < 0.1 { 3.0 } else { 1.0 }),
    ];

    /// How many intervals in 100 hold a true change of 5 %.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "positive and small")]
    fn coverage(draw: Draw, old_count: usize, new_count: usize) -> f64 {
        let mut random = fastrand::Rng::with_seed(7);
        let mut side = |count, scale: f64| {
            let samples: Vec<u64> = (0..count).map(|_| (draw(&mut random) * scale) as u64).collect();
            Value::from_samples("time", "", &samples)
        };
        let hits = (0..2000).filter(|_| {
            let (low, high) =
                Change::of_medians(&side(old_count, 1e6), &side(new_count, 1.05e6)).interval.unwrap();
            (low..=high).contains(&5.0)
        });
        hits.count() as f64 / 20.0
    }

    #[test]
    fn the_interval_holds_the_true_change_about_95_times_in_100() {
        for (shape, draw) in SHAPES {
            for (old, new) in [(3, 3), (5, 5), (10, 10), (20, 20), (30, 30), (15, 60), (101, 101)] {
                let coverage = coverage(draw, old, new);
                println!("{shape}, {old} against {new} samples: {coverage}");
                let expected = if old < 20 { 91.5..99.5 } else { 93.0..97.5 };
                assert!(expected.contains(&coverage), "{shape}, {old} against {new}: {coverage}");
            }
        }
    }

    fn change(old: &[u64], new: &[u64]) -> Change {
        Change::of_medians(&Value::from_samples("a", "", old), &Value::from_samples("a", "", new))
    }

    #[test]
    fn fewer_than_three_samples_on_a_side_give_no_interval() {
        assert_eq!(change(&[100], &[103]), Change { percent: 3.0, interval: None });
        assert_eq!(change(&[100, 100], &[103; 9]).finding(), Finding::NoInterval);
    }

    #[test]
    fn counts_of_zero_give_a_finding_and_never_nan() {
        assert_eq!(change(&[0; 5], &[0; 5]), Change { percent: 0.0, interval: Some((0.0, 0.0)) });
        assert_eq!(change(&[0; 5], &[7; 5]).finding(), Finding::Higher);
        assert_eq!(change(&[7; 5], &[0; 5]).interval, Some((-100.0, -100.0)));
        assert_eq!(change(&[0, 0, 0, 1, 2], &[0, 0, 1, 1, 2]).finding(), Finding::NoClearChange);
    }

    #[test]
    fn a_change_within_a_histograms_error_is_not_clear() {
        let binned =
            |count| Value { percentiles: Percentiles::Binned, ..Value::from_samples("a", "", &[count; 9]) };
        assert_eq!(Change::of_medians(&binned(100_000), &binned(100_100)).finding(), Finding::NoClearChange);
        assert_eq!(Change::of_medians(&binned(100_000), &binned(100_300)).finding(), Finding::Higher);
    }
}
