//! The statistics of one event over the calls of several results.

use crate::report::{Percentiles, Value};

/// Sets the statistics of `pooled` from those of `parts`: exactly if every call is known, and else
/// as an estimate that is marked as one.
pub(super) fn pool(pooled: &mut Value, parts: &[&Value]) {
    if let Some(samples) = parts.iter().map(|part| known_calls(part)).collect::<Option<Vec<_>>>() {
        let samples = samples.concat();
        pooled.summarise_samples(&samples);
        pooled.samples = samples;
    } else if parts.iter().all(|part| part.count > 0) {
        let count = parts.iter().fold(0, |sum: u64, part| sum.saturating_add(part.count));
        let curves: Vec<Curve> = parts.iter().map(|part| Curve::of(part)).collect();
        pooled.summarise(count, |rank| value_at(&curves, rank, count));
        if parts.iter().all(|part| part.median == parts[0].median) {
            // The runs of a deterministic program then keep their median, however many they are.
            pooled.median = parts[0].median;
            pooled.quartiles =
                pooled.quartiles.map(|(low, high)| (low.min(pooled.median), high.max(pooled.median)));
        }
        pooled.median_only = parts.iter().any(|part| part.median_only);
        pooled.quartiles = pooled.quartiles.filter(|_| !pooled.median_only);
        // The result is still exact if all calls within each part had the same count.
        if !parts.iter().all(|part| part.has_range() && part.min == part.max) {
            (pooled.percentiles, pooled.median_bounds) = (Percentiles::Merged, None);
        }
    }
}

/// How many standard deviations of the median's rank lie between the `median_bounds` of `count` calls.
pub fn deviations_between_bounds(count: u64) -> f64 {
    let ranks_apart = count + 1 - 2 * Value::bound_rank(count);
    ranks_apart as f64 / ((count as f64).sqrt() / 2.0)
}

/// Sets the `median_bounds` of `pooled` from the `medians` of its runs.
///
/// The calls of one run are not independent: they share a memory layout and a clock rate. So the spread
/// between runs shows how uncertain the pooled median is. A reader takes the bounds to be those of
/// `pooled.count` calls, so their distance is scaled to give that reader the same standard error.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a stretched distance")]
pub(super) fn bound_by_runs(pooled: &mut Value, medians: &[u64]) {
    let runs = Value::from_samples("", "", medians);
    if runs.count < 2 || pooled.count <= runs.count {
        return;
    }
    let stretch = deviations_between_bounds(pooled.count) / deviations_between_bounds(runs.count);
    let reach = |bound: u64| (bound.abs_diff(runs.median) as f64 * stretch).ceil() as u64;
    pooled.median_bounds = (runs.median_bounds.filter(|_| runs.count > 2)).map(|(low, high)| {
        (pooled.median.saturating_sub(reach(low)), pooled.median.saturating_add(reach(high)))
    });
}

/// The calls that the statistics of `value` describe.
fn known_calls(value: &Value) -> Option<&[u64]> {
    match value.count {
        1 => Some(std::slice::from_ref(&value.median)),
        count => (count > 0 && value.samples.len() as u64 == count).then_some(&value.samples),
    }
}

/// A result's distribution, as straight lines between its known percentiles.
struct Curve {
    calls: f64,
    /// A count, and the share of calls that are no larger; both ascending.
    knots: Vec<(u64, f64)>,
}

impl Curve {
    fn of(value: &Value) -> Self {
        let mut knots = vec![(value.median, 0.5_f64)];
        if value.has_range() {
            knots.extend([(value.min, 0.0), (value.p99, 0.99), (value.max, 1.0)]);
            knots.extend(value.quartiles.into_iter().flat_map(|(low, high)| [(low, 0.25), (high, 0.75)]));
        }
        knots.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        Self { calls: value.count as f64, knots }
    }

    fn calls_up_to(&self, count: u64) -> f64 {
        match self.knots.partition_point(|knot| knot.0 <= count) {
            0 => 0.0,
            next if next == self.knots.len() => self.calls,
            next => {
                let ((from, low), (to, high)) = (self.knots[next - 1], self.knots[next]);
                self.calls * (low + (high - low) * (count - from) as f64 / (to - from) as f64)
            }
        }
    }
}

/// The count at `rank` among `calls`, by bisection.
fn value_at(curves: &[Curve], rank: u64, calls: u64) -> u64 {
    let counts = || curves.iter().flat_map(|curve| &curve.knots).map(|knot| knot.0);
    let (mut low, mut high) = (counts().min().unwrap_or(0), counts().max().unwrap_or(0));
    if rank == calls {
        return high;
    }
    while rank > 1 && low < high {
        let middle = low.midpoint(high);
        if curves.iter().map(|curve| curve.calls_up_to(middle)).sum::<f64>() >= rank as f64 - 0.5 {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    low
}
