//! The energy of named regions: short calls, and many threads.

use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{fs, thread};

use hardware_tests::*;
use rawpmc::{Backend, Metrics, region, regions_report};

#[test]
#[ignore = "needs root and a PMU"]
fn short_calls_have_energy_only_as_a_sum_and_threads_share_the_descriptors() {
    const THREADS: usize = 24;
    let machine = Machine::take();
    Metrics::builder().backend(Backend::Clock).energy(true).regions().install().unwrap();
    for _ in 0..1000 {
        let (_region, began) = (region("short"), Instant::now());
        while began.elapsed() < Duration::from_micros(100) {}
    }
    // A call that is held up may be long enough, but not all of these are.
    (0..5).for_each(|number| drop(region(&format!("once {number}"))));
    let report = regions_report();
    let watts = report.region("short").unwrap().watts("package").unwrap();
    assert!(machine.profile().is_none() || (25.0..55.0).contains(&watts), "{report}");
    let mut reasons = report.regions().skip(1).filter_map(|region| region.why_absent("package"));
    assert!(reasons.any(|reason| reason.cause.starts_with("below resolution")), "{report}");

    let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
    let (before, barrier) = (descriptors(), Barrier::new(THREADS + 1));
    let during = thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| (drop(region("thread")), barrier.wait(), barrier.wait()));
        }
        (barrier.wait(), descriptors(), barrier.wait()).1
    });
    assert!(during < before + 20, "{before}, then {during}");
}
