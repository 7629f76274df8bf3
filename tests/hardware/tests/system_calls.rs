//! A region makes no system call, and opening does not sleep.

use std::process::Command;

use hardware_tests::*;

/// Runs `traced-regions` on CPU 1 as nobody. Gives its output, and the system calls of opening and of its regions.
fn trace(argument: &str) -> (String, [String; 2]) {
    let mut strace = Command::new("strace");
    strace.args(["-qq", "taskset", "-c", "1"]).arg(built("traced-regions")).arg(argument);
    let Outcome { stdout, stderr, .. } = strace.as_nobody().succeeds();
    let steps: Vec<&str> = stderr.split("getppid").collect();
    let [opening, regions, _] = steps[..] else { panic!("{stderr}") };
    let (_mark, regions) = regions.split_once('\n').unwrap();
    (stdout, [opening, regions].map(String::from))
}

#[track_caller]
fn assert_no_call_and_no_sleep(machine: &Machine, backend: &str, argument: &str) {
    let (output, [opening, regions]) = trace(argument);
    let (used, kilohertz) = output.trim().split_once(' ').unwrap();
    assert_eq!((used, regions.lines().count()), (backend, 0), "{regions}");
    // In a real virtual machine, perf's pages lack the frequency.
    if backend == "raw" || machine.profile().is_some() {
        assert!(!opening.contains("nanosleep"), "{opening}");
    }
    if machine.profile().is_some() {
        assert!(kilohertz.parse::<u64>().unwrap().abs_diff(vpmu_model::TSC_HZ / 1000) < 250, "{kilohertz}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn raw_makes_no_system_call_at_paranoid_3_on_an_idle_or_a_busy_cpu() {
    let mut machine = Machine::take();
    machine.set_paranoid(3);
    rawpmc("setup -c 1").succeeds();
    assert_no_call_and_no_sleep(&machine, "raw", "idle");
    // The rival ends by itself once the set-up does, should an assertion fail.
    let spin_while_set_up = "while [ -e /run/rawpmc/cpu1.record ]; do :; done";
    let mut rival = Command::new("taskset").args(["-c", "1", "sh", "-c", spin_while_set_up]).spawn().unwrap();
    assert_no_call_and_no_sleep(&machine, "raw", "busy");
    drop(machine);
    rival.wait().unwrap();
}

#[test]
#[ignore = "needs root and a PMU"]
fn perf_makes_no_system_call_in_a_region() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    assert_no_call_and_no_sleep(&machine, "perf", "idle");
}
