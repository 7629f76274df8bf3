//! `doctor` tries what it reports, on a CPU that it may use.

#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, io};

use hardware_tests::{Machine, Run, built, rawpmc, refuse_system_call, skip, wrmsr};
use nix::libc;
use serde_json::Value;

#[track_caller]
fn finding(doctor: &mut Command, check: &str) -> Value {
    let checks = doctor.succeeds().json()["checks"].take();
    let found = checks.as_array().unwrap().iter().find(|finding| finding["check"] == check);
    found.unwrap_or_else(|| panic!("no {check} in {checks}")).clone()
}

#[track_caller]
fn assert_says(text: &Value, words: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(words)), "expected `{words}` in {text}");
}

/// As Docker's default profile does.
fn forbid_perf() -> io::Result<()> {
    refuse_system_call(libc::SYS_perf_event_open, libc::EPERM)
}

#[test]
#[ignore = "needs root and a PMU"]
fn perf_is_tried_so_that_a_seccomp_filter_is_an_obstacle() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let mut doctor = rawpmc("doctor --format json");
    assert_eq!(finding(&mut doctor, "paranoid")["level"], "ok");
    // SAFETY: between `fork` and `exec` it makes one system call.
    let found = finding(unsafe { doctor.pre_exec(forbid_perf) }, "paranoid");
    assert_eq!(found["level"], "obstacle");
    assert_says(&found["finding"], "seccomp");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_cpuset_without_cpu_1_is_no_obstacle() {
    let machine = Machine::take();
    if machine.profile().is_none() {
        skip!("it changes the control groups, which only the emulator discards");
    }
    let groups = tempfile::tempdir().unwrap();
    Command::new("mount").args(["-t", "cgroup2", "none"]).arg(groups.path()).succeeds();
    let group = groups.path().join("without-1");
    fs::write(groups.path().join("cgroup.subtree_control"), "+cpuset").unwrap();
    fs::create_dir(&group).unwrap();
    fs::write(group.join("cpuset.cpus"), "0,2").unwrap();
    let confined = |arguments: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("echo 0 >$1/cgroup.procs && exec $2 {arguments}"), "sh"]);
        shell.arg(&group).arg(built("rawpmc"));
        shell
    };
    let pmu = finding(&mut confined("doctor --format json"), "pmu");
    let set_up = confined("setup -c all --format json").outcome();
    rawpmc("reset").succeeds();
    Command::new("umount").arg(groups.path()).succeeds();
    assert_eq!(pmu["level"], "ok");
    assert_says(&pmu["finding"], "CPU 2 ");
    let cpus = set_up.json()["cpus"].take();
    assert_eq!(cpus.as_array().unwrap().iter().map(|it| &it["cpu"]).collect::<Vec<_>>(), [0, 2]);
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_counter_that_firmware_left_on_is_found_and_not_blamed_on_perf() {
    let machine = Machine::take();
    Command::new("modprobe").arg("msr").succeeds();
    let mut doctor = rawpmc("doctor --format json");
    assert_eq!(finding(&mut doctor, "counters")["level"], "ok");
    // The second general counter, on instructions in both rings, with no interrupt.
    let selector = if machine.is_intel() { 0x187 } else { 0xc001_0202 };
    wrmsr(1, selector, 0x43_00c0);
    let (found, setup) = (finding(&mut doctor, "counters"), rawpmc("setup -c 1").outcome());
    wrmsr(1, selector, 0);
    assert_eq!(found["level"], "obstacle");
    assert_says(&found["finding"], "gp1 of CPU 1");
    assert!(setup.stderr.contains("firmware") && !setup.stderr.contains("stop perf"), "{setup:?}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn an_any_thread_event_is_refused_for_the_setting_that_forbids_it() {
    let mut machine = Machine::take();
    if machine.profile().as_deref() != Some("skylake") {
        skip!("this processor may have no AnyThread bit");
    }
    machine.set_paranoid(2);
    rawpmc("run -e CPU_CLK_UNHALTED.THREAD_P_ANY -- true").as_nobody().fails_saying("perf_event_paranoid=0");
    machine.set_paranoid(0);
    rawpmc("run -e CPU_CLK_UNHALTED.THREAD_P_ANY -- true").as_nobody().succeeds();
}
