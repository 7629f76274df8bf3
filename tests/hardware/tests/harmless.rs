//! Counting works beside what programs and sandboxes do, and takes nothing that the program needs.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use hardware_tests::*;
use nix::libc;
use rawpmc::{Backend, Metrics, Verdict};

fn on_perf() -> Metrics {
    Metrics::builder().events("instructions").backend(Backend::Perf).open().unwrap()
}

/// Runs `many-threads` as nobody after `prefix`, and gives the sum of its regions.
fn a_thousand_threads(prefix: &str) -> serde_json::Value {
    let saved = "/dev/shm/many-threads.json";
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -n 1024; exec {prefix} $0")]).arg(built("many-threads"));
    assert_eq!(shell.env("RAWPMC_OUTPUT", saved).as_nobody().succeeds().stdout, "900\n");
    let result: serde_json::Value = serde_json::from_slice(&fs::read(saved).unwrap()).unwrap();
    fs::remove_file(saved).unwrap();
    result["regions"][0].clone()
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_thousand_threads_on_perf_are_counted_exactly_and_leave_the_program_its_descriptors() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    // An ordinary user may lock the pages of some hundred threads. The others read by system call.
    let sum = a_thousand_threads("");
    let instructions = &sum["values"]["instructions"];
    assert_eq!((&sum["calls"], &instructions["min"]), (&1000.into(), &2001.into()), "{sum}");
    if machine.profile().is_some() {
        assert_eq!(instructions["total"], 2_001_000, "{sum}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_thousand_threads_on_raw_leave_the_program_its_descriptors() {
    let machine = Machine::take();
    if machine.profile().is_some_and(|profile| profile != "skylake") {
        skip!("the same on every processor");
    }
    rawpmc("setup -c 1").succeeds();
    let sum = a_thousand_threads("taskset -c 1");
    assert_eq!(
        (&sum["calls"], &sum["values"]["instructions"]["median"]),
        (&1000.into(), &2001.into()),
        "{sum}"
    );
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_program_that_closes_all_descriptors_keeps_the_files_that_it_opens_next() {
    let mut machine = Machine::take();
    let pmu = if machine.cpu_of_each_kind().len() > 1 { "cpu_core" } else { "cpu" };
    for rdpmc in ["1", "0"] {
        machine.set(&format!("/sys/bus/event_source/devices/{pmu}/rdpmc"), rdpmc);
        assert_eq!(Command::new(built("daemon")).succeeds().stdout, "20 Some(2001)\n", "rdpmc is {rdpmc}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_region_in_which_prctl_switched_the_events_off_has_no_counts() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let pmu = if machine.cpu_of_each_kind().len() > 1 { "cpu_core" } else { "cpu" };
    for rdpmc in ["1", "0"] {
        machine.set(&format!("/sys/bus/event_source/devices/{pmu}/rdpmc"), rdpmc);
        as_nobody(|_| {
            let (mut outer, mut inner) = (on_perf(), on_perf());
            for switches_on_again in [true, true, false] {
                measure(&mut outer, || {
                    measure(&mut inner, || {
                        switch_perf_events(false);
                        spin::<500_000>();
                        switch_perf_events(switches_on_again);
                    });
                });
                for metrics in [&inner, &outer, &inner] {
                    assert_eq!((metrics.verdict(), metrics.get("instructions")), (Verdict::Invalid, None));
                }
                if switches_on_again {
                    measure(&mut inner, || thread::sleep(Duration::from_millis(2)));
                    assert_eq!(inner.verdict(), Verdict::Switched, "{inner}");
                }
            }
        });
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_visit_to_a_set_up_cpu_leaves_a_region_on_perf_no_count() {
    let machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    let home = machine.cpu_of_each_kind().into_iter().max().filter(|&cpu| cpu != 1).unwrap_or(0);
    let mut metrics = on_perf();
    move_to(home);
    measure(&mut metrics, || {
        move_to(1);
        spin::<5_000_000>();
        move_to(home);
    });
    assert_eq!((metrics.verdict(), metrics.get("instructions")), (Verdict::Invalid, None), "{metrics}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn every_back_end_works_and_survives_fork_where_the_kernel_cannot_wipe_a_page() {
    let _machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    in_forked_child(|| {
        refuse_system_call(libc::SYS_madvise, libc::EINVAL).unwrap();
        for (backend, cpu) in [(Backend::Raw, 1), (Backend::Perf, 0), (Backend::Clock, 0)] {
            let mut metrics = Metrics::builder().backend(backend).pin(cpu).open().unwrap();
            measure_clean(&mut metrics, spin::<1000>);
            assert_eq!(metrics.get("instructions"), (backend != Backend::Clock).then_some(2001));
            in_forked_child(|| {
                measure(&mut metrics, || {});
                assert!(metrics.reason().unwrap().contains("parent"), "{metrics}");
            });
        }
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn time_is_the_kernels_where_the_kernel_does_not_trust_the_tsc() {
    let mut machine = Machine::take();
    if machine.profile().as_deref() != Some("skylake") {
        skip!("it knows the clock sources of the emulator, which are the same on every processor");
    }
    let leaps = || Command::new(built("leaping-clock")).succeeds().stdout;
    assert_eq!(leaps(), "Some(0) Some(0) Some(0)\n");
    machine.set("/sys/devices/system/clocksource/clocksource0/current_clocksource", "hpet");
    assert_eq!(leaps(), "Some(1) Some(1) Some(1)\n");
}
