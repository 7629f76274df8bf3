//! One event's counts in one region, and their statistics.

use serde::{Deserialize, Serialize};

use crate::event::Ring;
use crate::names::TIME;
use crate::reason::Reason;

/// How far the median, quartiles and 99th percentile of a [`Value`] can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Percentiles {
    /// Taken from the calls themselves.
    #[default]
    Exact,
    /// Taken from a histogram: within 0.1 %.
    Binned,
    /// Estimated from the percentiles of several results. The minimum and maximum are still exact.
    Merged,
}

/// How a total is spread over the results that were merged into it, or over the threads that it adds up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Across {
    /// How many results had the value.
    pub results: u64,
    /// The smallest of their totals.
    pub min: u64,
    /// The result that has the smallest: `rank 2`, or a file's name.
    pub min_in: String,
    /// The largest of their totals.
    pub max: u64,
    /// The result that has the largest.
    pub max_in: String,
}

impl Across {
    /// The spread of the one result or thread called `source`.
    pub fn of(source: &str, total: u64) -> Self {
        Self { results: 1, min: total, min_in: source.into(), max: total, max_in: source.into() }
    }

    /// The spread over the results of both.
    #[must_use]
    pub fn join(self, other: Self) -> Self {
        let (min, min_in) =
            if other.min < self.min { (other.min, other.min_in) } else { (self.min, self.min_in) };
        let (max, max_in) =
            if other.max < self.max { (self.max, self.max_in) } else { (other.max, other.max_in) };
        Self { results: self.results.saturating_add(other.results), min, min_in, max, max_in }
    }

    /// The largest total over the mean, where all add up to `total`. It is 1 if the work was shared evenly.
    pub fn imbalance(&self, total: u64) -> Option<f64> {
        (total > 0).then(|| self.max as f64 * self.results as f64 / total as f64)
    }
}

/// Whose work a count of the uncore includes. Such a count is never added up over the threads or processes of a host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sharing {
    /// `whole machine`, `socket 1` and so on.
    pub scope: String,
    /// Why the count may be wrong. A region's verdict speaks only of the counts of its threads.
    pub marks: Vec<Reason>,
}

/// How much of the time the estimates among `values` were counted for: `41 to 58 %`.
pub(super) fn counted_shares<'a>(values: impl IntoIterator<Item = &'a Value>) -> Option<String> {
    // Rounding down keeps an estimate from showing 100 %.
    let shares = values.into_iter().filter_map(|value| Some((value.counted_share? * 100.0).floor()));
    let (least, most) = shares.map(|share| (share, share)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    Some(if least < most { format!("{least} to {most} %") } else { format!("{least} %") })
}

/// One event's counts in one region, with the cost of reading removed.
///
/// Make one with [`Value::single`] or [`Value::from_samples`], or set the totals and call
/// [`Value::summarise`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Value {
    /// The name that the user gave.
    pub name: String,
    /// The name for people.
    pub label: String,
    /// Where it was counted, if that is known. Page faults may lack the kernel's although they were asked for.
    pub ring: Option<Ring>,
    /// The sum over the calls that gave a count.
    pub total: u64,
    /// `total` with the cost of reading left in.
    pub uncorrected: u64,
    /// How many calls the minimum, median, percentile and maximum describe.
    pub count: u64,
    /// The smallest call.
    pub min: u64,
    /// The middle call, or the mean of the middle two, rounded down.
    pub median: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The largest call.
    pub max: u64,
    /// The 25th and 75th percentiles.
    pub quartiles: Option<(u64, u64)>,
    /// The calls at [`Value::bound_rank`] from either end. They say how uncertain the median is, so
    /// that two results can be compared without their samples.
    pub median_bounds: Option<(u64, u64)>,
    /// How exact the percentiles are.
    pub percentiles: Percentiles,
    /// Set where a file gave the median and no more, so that `min`, `p99` and `max` mean nothing.
    pub median_only: bool,
    /// Whether it was scaled up from the part of the time for which it had a counter.
    pub estimated: bool,
    /// For an estimate, that part as a share of 1, if it is known.
    pub counted_share: Option<f64>,
    /// Each call in order, if they were kept.
    pub samples: Vec<u64>,
    /// The spread of `total`, in a merged result.
    pub across: Option<Across>,
    /// The spread of `total` over threads, in a sum of several.
    pub across_threads: Option<Box<Across>>,
    /// Set if it was counted outside the cores, and so includes more than the measured threads.
    pub sharing: Option<Box<Sharing>>,
}

impl Value {
    /// The value of a region that ran once.
    pub fn single(name: &str, label: &str, count: u64, uncorrected: u64) -> Self {
        let mut value =
            Self { name: name.into(), label: label.into(), total: count, uncorrected, ..Self::default() };
        value.summarise(1, |_| count);
        value
    }

    /// The value of a region whose calls gave `samples`, which it keeps. `uncorrected` starts equal
    /// to `total`.
    pub fn from_samples(name: &str, label: &str, samples: &[u64]) -> Self {
        let total = samples.iter().fold(0, |sum: u64, &sample| sum.saturating_add(sample));
        let mut value = Self { total, samples: samples.to_vec(), ..Self::single(name, label, 0, total) };
        value.summarise_samples(samples);
        value
    }

    /// Sets the statistics from `samples`, in any order: all calls, or only the undisturbed ones.
    pub fn summarise_samples(&mut self, samples: &[u64]) {
        let mut sorted = samples.to_vec();
        sorted.sort_unstable();
        let at = |rank: u64| usize::try_from(rank - 1).map_or(0, |index| sorted[index]);
        self.summarise(sorted.len() as u64, at);
    }

    /// Sets the statistics of `count` calls. `at(1)` is the smallest and `at(count)` the largest. A
    /// caller that answers from a histogram also sets `percentiles`.
    pub fn summarise(&mut self, count: u64, at: impl Fn(u64) -> u64) {
        let at = |rank: u64| if count == 0 { 0 } else { at(rank) };
        let from_both_ends = |rank: u64| (at(rank), at(count.saturating_sub(rank) + 1));
        self.count = count;
        self.min = at(1);
        self.median = at(count.div_ceil(2)).midpoint(at(count / 2 + 1));
        self.p99 = at(count - count / 100);
        self.max = at(count);
        self.quartiles = (count > 1).then(|| from_both_ends(count.div_ceil(4)));
        self.median_bounds = (count > 1).then(|| from_both_ends(Self::bound_rank(count)));
    }

    /// The rank that is two standard deviations below the median's. Saved results rely on this formula.
    pub fn bound_rank(count: u64) -> u64 {
        (count.saturating_add(1).saturating_sub(count.saturating_mul(4).isqrt()) / 2).max(1)
    }

    /// The largest total of a thread over the mean of the threads, in a sum of several.
    pub fn imbalance(&self) -> Option<f64> {
        self.across_threads.as_ref()?.imbalance(self.total)
    }

    /// Why a count of the uncore may be wrong.
    pub fn marks(&self) -> &[Reason] {
        self.sharing.as_ref().map_or(&[], |sharing| &sharing.marks)
    }

    /// Whether `min`, `p99` and `max` are known.
    pub fn has_range(&self) -> bool {
        self.count > 0 && !self.median_only
    }

    /// Half the distance between the quartiles, as a share of the median.
    pub fn spread(&self) -> Option<f64> {
        let (low, high) = self.quartiles.filter(|_| self.median > 0)?;
        Some(high.saturating_sub(low) as f64 / 2.0 / self.median as f64)
    }

    /// How many samples lie beyond Tukey's fences, and also 1 % of the median beyond a quartile, so
    /// that one more instruction in a million is no outlier. `None` with fewer than five samples.
    pub fn outliers(&self) -> Option<usize> {
        let (low, high) = self.quartiles.filter(|_| self.samples.len() >= 5)?;
        let reach = (high.saturating_sub(low).saturating_mul(3) / 2).max(self.median / 100);
        let fences = low.saturating_sub(reach)..=high.saturating_add(reach);
        Some(self.samples.iter().filter(|sample| !fences.contains(sample)).count())
    }

    /// The label, or the name where there is none. That of the time has no unit, since each
    /// duration is printed with its own.
    pub fn shown_name(&self) -> &str {
        match &self.label[..] {
            _ if self.name == TIME => "Time",
            "" => &self.name,
            label => label,
        }
    }
}
