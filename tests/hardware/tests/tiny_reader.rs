//! `rawpmc-read` by itself, as an ordinary user.

use std::thread;
use std::time::Duration;

use hardware_tests::{
    Machine, NOBODY, Run, as_nobody, move_to, rawpmc, signature, skip, spin, thousand_nops,
};
use rawpmc_read::{Metrics, Verdict, metrics_end, metrics_start};

/// Measures `work` until a region has a verdict no worse than `worst`.
#[inline(always)]
#[track_caller]
fn measure(metrics: &mut Metrics, worst: Verdict, work: impl Fn()) {
    for _ in 0..100 {
        metrics_start(metrics);
        work();
        metrics_end(metrics);
        if metrics.verdict() <= worst {
            return;
        }
    }
    panic!("{:?}", metrics.reason());
}

#[test]
#[ignore = "needs root and a PMU"]
fn it_counts_exactly_on_each_kind_of_core() {
    let machine = Machine::take();
    if machine.profile().is_none() {
        skip!("on silicon, each interrupt adds to the count");
    }
    for cpu in machine.cpu_of_each_kind() {
        rawpmc(&format!("setup -c {cpu} -e task-clock,branches,cpu/event=0xc5,name=missed/")).succeeds();
        as_nobody(|_| {
            move_to(cpu);
            let mut metrics = Metrics::new().unwrap();
            assert_eq!((metrics.verdict(), metrics.get("instructions")), (Verdict::Invalid, None));
            measure(&mut metrics, Verdict::Clean, || {});
            assert_eq!(metrics.get("instructions"), Some(0));
            measure(&mut metrics, Verdict::Clean, thousand_nops);
            assert_eq!((metrics.get("Instructions"), metrics.get("cycles")), (Some(1000), Some(3000)));
            assert_eq!(metrics.get("missed"), Some(1000 * signature(0xc5, 0)));
            measure(&mut metrics, Verdict::Clean, spin::<500>);
            assert_eq!((metrics.get("branches"), metrics.get("task-clock")), (Some(500), None));
        });
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn it_says_why_it_cannot_open_and_why_a_region_has_no_counts() {
    let _machine = Machine::take();
    as_nobody(|root| {
        let refusal = || Metrics::new().err().expect("it is refused").to_string();
        assert!(refusal().contains("not pinned"));
        move_to(1);
        assert_eq!(refusal(), "CPU 1 is not set up for raw\n  try: sudo rawpmc setup -c 1");
        root.run(rawpmc("setup -c 1 --allow root"));
        assert!(refusal().ends_with(&format!("--allow {NOBODY}")));
        root.run(rawpmc("setup -c 1"));
        let mut metrics = Metrics::new().unwrap();
        measure(&mut metrics, Verdict::Invalid, || [0, 1].into_iter().for_each(move_to));
        assert!(metrics.get("instructions").is_none() && metrics.reason().unwrap().contains("another CPU"));
        measure(&mut metrics, Verdict::Invalid, || root.run(rawpmc("reset")));
        assert!(!metrics.is_clean() && metrics.reason().unwrap().contains("reset"));
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn it_gives_the_packages_energy_for_a_region_that_rapl_can_resolve() {
    let machine = Machine::take();
    if machine.profile().is_none() {
        skip!("it knows the emulator's 40 W");
    }
    rawpmc(&format!("setup -c 1 --energy --energy-group {NOBODY}")).succeeds();
    as_nobody(|_| {
        move_to(1);
        let mut metrics = Metrics::new().unwrap();
        let watts = |_| {
            measure(&mut metrics, Verdict::Switched, || thread::sleep(Duration::from_millis(200)));
            metrics.joules("package").unwrap() / (metrics.get("time").unwrap() as f64 / 1e9)
        };
        // A loaded host can stall the machine between the readings of the time and of the energy.
        assert!((0..5).map(watts).any(|watts| (38.0..42.0).contains(&watts)));
        measure(&mut metrics, Verdict::Clean, thousand_nops);
        assert!(metrics.joules("package").is_none() || metrics.get("time") > Some(10_000_000));
    });
}
