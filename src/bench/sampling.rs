//! Running a closure in samples of many iterations, until enough are clean.

use std::hint::black_box;
use std::time::{Duration, Instant};

use rawpmc_model::error::{Error, Result};
use rawpmc_model::report::{Region, Verdict};

use crate::metrics::{Metrics, metrics_end, metrics_start};
use crate::sys::opaque::opaque;

/// Long enough to drown the cost of reading, and short enough for most samples to escape a switch.
const SAMPLE: Duration = Duration::from_micros(100);
const WARM_UP: Duration = Duration::from_millis(20);
const WANTED_SAMPLES: usize = 101;
/// After this long, a pass makes do with fewer.
const PATIENCE: Duration = Duration::from_secs(1);
const FEWEST_SAMPLES: usize = 5;

/// Measures so many iterations as one region.
pub(super) type Sampler<'a> = &'a mut dyn FnMut(&mut Metrics, u64);

/// Never inlined, and with a count that the compiler cannot see, so that the loop is the same for
/// any `work`.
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
    while began.elapsed() < WARM_UP || long_in_a_row < 3 && began.elapsed() < PATIENCE {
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
pub(super) struct Samples {
    pub kept: Vec<Region>,
    pub dropped: usize,
}

impl Samples {
    /// Only the clean ones, unless too few are.
    pub fn take(metrics: &mut Metrics, sampler: Sampler<'_>, iterations: u64) -> Result<Self> {
        let (began, mut all, mut clean) = (Instant::now(), Vec::new(), 0);
        while clean < WANTED_SAMPLES && (all.len() < FEWEST_SAMPLES || began.elapsed() < PATIENCE) {
            sampler(metrics, iterations);
            clean += usize::from(metrics.is_clean());
            all.append(&mut metrics.result("").regions);
        }
        let unfit = if clean >= FEWEST_SAMPLES { Verdict::Switched } else { Verdict::Invalid };
        let is_fit = |sample: &Region| sample.verdicts.worst() < unfit;
        let (kept, dropped): (Vec<_>, Vec<_>) = all.into_iter().partition(is_fit);
        if kept.is_empty() {
            return Err(
                Error::unavailable(metrics.reason().unwrap_or_default()).in_context("no sample is valid")
            );
        }
        Ok(Self { kept, dropped: dropped.len() })
    }

    /// The counts of `name`, in the samples that have one.
    pub fn counts(&self, name: &str) -> Vec<u64> {
        self.kept.iter().filter_map(|sample| Some(sample.value(name)?.total)).collect()
    }
}
