//! The group `memory` in the library: one region, and named regions on many threads.

use std::sync::Barrier;
use std::{fs, thread};

use hardware_tests::*;
use rawpmc::{Code, Metrics, Target, process_region, region, regions_report, regions_reset};

#[test]
#[ignore = "needs root and a PMU"]
fn one_region_has_the_machines_traffic_and_its_own_exact_counts() {
    let machine = Machine::take();
    let Some(dram) = Dram::of(&machine) else { skip!("needs the emulator's memory controllers") };
    let builder = Metrics::builder().events("instructions").group("memory").pin(1);
    let (mut metrics, mut counters) =
        (builder.clone().open().unwrap(), builder.open_for(Target::ThreadAndChildren).unwrap());
    assert_within_one_percent(|length| {
        counters.start();
        measure(&mut metrics, || thread::sleep(length));
        counters.stop();
        // The bandwidth has the uncore's own time in it, and would be right for a wrong interval too.
        let by_clock = metrics.metric("dram-bytes").zip(metrics.get("time")).map(|(it, ns)| it / ns as f64);
        let rates = [metrics.metric("dram-gb-per-s"), counters.metric("dram-gb-per-s"), by_clock];
        rates.map(|rate| ("GB/s", rate.unwrap(), dram.gb_per_s())).into()
    });
    drop(counters);
    // A call that is held up may be long enough, but not all of these are.
    let caveats = Vec::from_iter((0..10).map(|_| {
        measure_clean(&mut metrics, thousand_nops);
        assert_eq!(metrics.get("instructions"), Some(1000));
        metrics.uncore_caveat("dram-gb-per-s").unwrap_or_default()
    }));
    assert!(caveats.iter().any(|caveat| caveat.starts_with("below resolution")), "{caveats:?}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn four_threads_in_a_region_have_the_traffic_once_and_share_the_descriptors() {
    const THREADS: usize = 4;
    let machine = Machine::take();
    let Some(dram) = Dram::of(&machine) else { skip!("needs the emulator's memory controllers") };
    Metrics::builder().events("instructions").group("memory").regions().install().unwrap();
    let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
    assert_within_one_percent(|length| {
        regions_reset();
        let (all, inside) = (process_region("all"), Barrier::new(THREADS));
        let work = || {
            let _outer = region("outer");
            inside.wait();
            (0..2).for_each(|_| rawpmc::measure("team", || thread::sleep(length / 2)));
        };
        thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
        drop(all);
        let report = regions_report();
        let [all, outer, team] = ["all", "outer", "outer > team"].map(|title| report.region(title).unwrap());
        let is_bound = [&all, &outer, &team]
            .map(|sum| sum.uncore_marks("dram-bytes").iter().any(|mark| mark.code == Code::SharedMeter));
        assert_eq!(is_bound, [false, true, true], "{report}");
        let parts = || report.regions().filter(|part| part.title().starts_with("outer > team ["));
        let bytes = Vec::from_iter(parts().map(|part| part.metric("dram-bytes")));
        assert!(bytes.len() == THREADS && bytes.contains(&team.metric("dram-bytes")), "{report}");
        // The bandwidth would be right even if a call were left out, or counted twice.
        let by_clock = parts().chain(report.region("all")).map(|it| {
            let time = it.value("time").unwrap().total as f64;
            (it.title(), it.metric("dram-bytes").unwrap(), dram.gb_per_s() * time)
        });
        let rates = [all, outer, team]
            .map(|sum| (sum.title(), sum.metric("dram-gb-per-s").unwrap(), dram.gb_per_s()));
        by_clock.chain(rates).collect()
    });

    regions_reset();
    (0..50).for_each(|_| rawpmc::measure("short", thousand_nops));
    let report = regions_report();
    let short = report.region("short").unwrap();
    assert_eq!(short.value("instructions").unwrap().median, Some(1000), "{report}");
    assert!(short.uncore_marks("dram-bytes").iter().any(|it| it.code == Code::BelowResolution), "{report}");

    // Each thread may have descriptors for its cores' events, but none has the uncore's four or more.
    let (before, barrier) = (descriptors(), Barrier::new(4 * THREADS + 1));
    let during = thread::scope(|scope| {
        for _ in 0..4 * THREADS {
            scope.spawn(|| (drop(region("thread")), barrier.wait(), barrier.wait()));
        }
        (barrier.wait(), descriptors(), barrier.wait()).1
    });
    assert!(during < before + 3 * 4 * THREADS, "{before}, then {during}");
}
