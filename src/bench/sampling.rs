//! Running a closure in samples of many iterations, until enough are clean.

use std::hint::black_box;
use std::time::{Duration, Instant};

use rawpmc_model::report::combine::add_new;
use rawpmc_model::report::{Region, Value, Verdict};
use rawpmc_model::{Error, Result, joined};

use crate::metrics::{Metrics, metrics_end, metrics_start};
use crate::sys::opaque::opaque;

/// A sample is long enough to hide the cost of reading, and short enough that most have no context switch.
const SAMPLE: Duration = Duration::from_micros(100);
const WARM_UP: Duration = Duration::from_millis(20);
const WANTED_SAMPLES: usize = 101;
/// After this long, a pass makes do with fewer.
const TIME_LIMIT: Duration = Duration::from_secs(1);
const FEWEST_SAMPLES: usize = 5;

/// Measures the given number of iterations as one region.
pub type Sampler<'a> = &'a mut dyn FnMut(&mut Metrics, u64);

/// Measures `iterations` of `work`. The loop must cost the same for any `work`, so this is never inlined,
/// and the compiler cannot see the count.
#[inline(never)]
pub(super) fn sample<T>(metrics: &mut Metrics, iterations: u64, work: &mut impl FnMut() -> T) {
    let mut left = iterations;
    metrics_start(metrics);
    while left > 0 {
        black_box(work());
        left = opaque(left - 1);
    }
    metrics_end(metrics);
}

/// Warms up, and gives the iterations that make a sample: at least `iterations`.
pub(super) fn warm_up(
    metrics: &mut Metrics,
    sampler: Sampler<'_>,
    mut iterations: u64,
    may_grow: bool,
) -> u64 {
    let (began, mut long_in_a_row) = (Instant::now(), 0);
    // One long sample may be a cold one, or a disturbed one.
    while began.elapsed() < WARM_UP || long_in_a_row < 3 && began.elapsed() < TIME_LIMIT {
        sampler(metrics, iterations);
        if may_grow && metrics.elapsed().is_some_and(|time| time < SAMPLE) {
            (iterations, long_in_a_row) = (iterations * 2, 0);
        } else {
            long_in_a_row += 1;
        }
    }
    iterations
}

/// The samples that the figures rest on.
#[derive(Debug, Default)]
pub struct Samples {
    /// There is at least one.
    pub kept: Vec<Region>,
    /// How many more were disturbed.
    pub dropped: usize,
}

impl Samples {
    pub(super) fn take(metrics: &mut Metrics, sampler: Sampler<'_>, iterations: u64) -> Result<Self> {
        let mut sample = |metrics: &mut Metrics, _| sampler(metrics, iterations);
        Ok(Self::take_in_turn(metrics, 1, WANTED_SAMPLES, &mut sample)?.remove(0))
    }

    /// Samples several kinds of work in turn, so that a drift reaches all alike, until each has `wanted` clean
    /// samples. `sample` measures the kind with the given index as one region.
    ///
    /// # Errors
    ///
    /// If some kind has no valid sample.
    pub fn take_in_turn(
        metrics: &mut Metrics,
        kinds: usize,
        wanted: usize,
        sample: &mut dyn FnMut(&mut Metrics, usize),
    ) -> Result<Vec<Self>> {
        let (began, mut all, mut clean) = (Instant::now(), vec![Vec::new(); kinds], vec![0; kinds]);
        while clean.iter().any(|&clean| clean < wanted)
            && (all[0].len() < FEWEST_SAMPLES || began.elapsed() < TIME_LIMIT)
        {
            for kind in 0..kinds {
                sample(metrics, kind);
                clean[kind] += usize::from(metrics.is_clean());
                all[kind].append(&mut metrics.result("").regions);
            }
        }
        all.into_iter().zip(clean).map(|(all, clean)| Self::keep_fit(all, clean)).collect()
    }

    /// Keeps the clean samples. If too few are clean, it keeps all that are not invalid.
    fn keep_fit(all: Vec<Region>, clean: usize) -> Result<Self> {
        let unfit = if clean >= FEWEST_SAMPLES { Verdict::Switched } else { Verdict::Invalid };
        let (kept, dropped): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|sample| sample.verdicts.worst() < unfit);
        if kept.is_empty() {
            let reason = dropped.last().map(|sample| joined(&sample.reasons)).unwrap_or_default();
            return Err(Error::unavailable(reason).in_context("no sample is valid"));
        }
        Ok(Self { kept, dropped: dropped.len() })
    }

    /// The median sample, with the worst verdict of any here or in `overhead`. Its values have the statistics of all samples,
    /// less the median of `overhead`.
    pub fn median_less(&self, overhead: &Self) -> Region {
        let corrected = |first: &Value| {
            let (all, cost) = (self.summary(first), overhead.summary(first));
            let less = |count: u64| count.saturating_sub(cost.median);
            let (min, median) = (less(all.min), less(all.median));
            let quartiles = all.quartiles.map(|(low, high)| (less(low), less(high)));
            Value {
                min,
                quartiles,
                estimated: all.estimated || cost.estimated,
                ..Value::single(&all.name, &all.label, median, all.median)
            }
        };
        let samples = || self.kept.iter().chain(&overhead.kept);
        let worst = samples().map(|sample| sample.verdicts.worst()).fold(Verdict::Clean, Verdict::max);
        let Region { values, unavailable, .. } = &self.kept[0];
        let values = values.iter().map(corrected).collect();
        let mut median =
            Region { values, unavailable: unavailable.clone(), ..Region::single("", worst, None) };
        add_new(&mut median.reasons, samples().flat_map(|sample| &sample.reasons).cloned());
        median
    }

    /// The statistics of the event of `like`, over the samples that have it.
    fn summary(&self, like: &Value) -> Value {
        let values = || self.kept.iter().filter_map(|sample| sample.value(&like.name));
        let counts = Vec::from_iter(values().map(|value| value.total));
        let estimated = values().any(|value| value.estimated);
        Value { estimated, ..Value::from_samples(&like.name, &like.label, &counts) }
    }
}
