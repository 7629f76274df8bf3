//! Measuring with the library, in ways that a loaded machine does not upset.

use rawpmc::{Metrics, Verdict, metrics_end, metrics_start};

/// Measures `work` once.
#[inline(always)]
pub fn measure(metrics: &mut Metrics, work: impl FnOnce()) {
    metrics_start(metrics);
    work();
    metrics_end(metrics);
}

/// Measures `work` until a sample is clean.
#[inline(always)]
#[track_caller]
pub fn measure_clean(metrics: &mut Metrics, mut work: impl FnMut()) {
    for _ in 0..100 {
        measure(metrics, &mut work);
        if metrics.is_clean() {
            return;
        }
    }
    panic!("no sample was clean:\n{metrics}");
}

/// The median count of `event` over 101 measurements of `work`. One that another task spoils is repeated.
#[inline(always)]
#[track_caller]
pub fn median_of(metrics: &mut Metrics, event: &str, mut work: impl FnMut()) -> u64 {
    let mut counts = [0; 101];
    for count in &mut counts {
        for _ in 0..10 {
            measure(metrics, &mut work);
            if metrics.verdict() != Verdict::Invalid {
                break;
            }
        }
        *count = metrics.get(event).unwrap_or_else(|| panic!("no `{event}`:\n{metrics}"));
    }
    counts.sort_unstable();
    counts[50]
}
