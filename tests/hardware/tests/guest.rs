//! Under a hypervisor that filters the L2 and LLC events out, no 0 passes for a count.

#[path = "../../../setup/tests/sensor/daemon.rs"]
mod daemon;

use std::fs;
use std::process::Command;

use hardware_tests::{Machine, Run, as_nobody, built, measure, measure_clean, rawpmc, signature, spin};
use rawpmc::{Backend, Metrics, Report, Target, Verdict};
use serde_json::Value;

const LOOP: &str = concat!(env!("OUT_DIR"), "/static-loop");
const LOOP_INSTRUCTIONS: u64 = 2_000_004;
const SUBJECT: &str = env!("CARGO_BIN_EXE_run-subject");
const CAUSE: &str = "hypervisor";
/// The filter denies it, but no probe can be sure to cause a load that another core's cache serves.
const RARE: &str = "MEM_LOAD_L3_HIT_RETIRED.XSNP_FWD";
/// As rare, and allowed. Its code is 0x04c3.
const RARE_AND_ALLOWED: &str = "MACHINE_CLEARS.SMC";

fn region_of(report: &Report) -> Value {
    serde_json::from_str::<Value>(&report.to_json()).unwrap()["regions"][0].take()
}

fn run(options: &str, command: &[&str]) -> Value {
    let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
    rawpmc(&format!("run {options} -o")).arg(file.path()).arg("--").args(command).succeeds();
    serde_json::from_str::<Value>(&fs::read_to_string(file.path()).unwrap()).unwrap()["regions"].take()
}

/// The regions of a program that counts for itself.
fn named_region(events: &str) -> Value {
    let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
    let mut subject = Command::new(SUBJECT);
    subject.args(["regions", "1"]).env("RAWPMC_OUTPUT", file.path()).env("RAWPMC_EVENTS", events).succeeds();
    serde_json::from_str::<Value>(&fs::read_to_string(file.path()).unwrap()).unwrap()["regions"][0].take()
}

#[track_caller]
fn assert_only_the_filtered_defaults_are_absent(region: &Value) {
    for event in ["llc-misses", "l2-misses", "l2-references"] {
        let reason = region["unavailable"][event].as_str().unwrap_or_default();
        assert!(region["values"][event].is_null() && reason.contains(CAUSE), "{event}: {region}");
        assert!(reason.contains("try: bare metal"), "{reason}");
    }
    assert!(region["values"]["instructions"]["total"].as_u64() > Some(0), "{region}");
    assert!(region["verdicts"]["unchecked"].as_u64().unwrap_or(0) == 0, "{region}");
}

#[track_caller]
fn assert_the_rare_zero_is_unchecked(region: &Value) {
    assert_eq!([&region["values"][RARE]["total"], &region["verdicts"]["unchecked"]], [0, 1], "{region}");
    assert!(region["reasons"].to_string().contains(CAUSE), "{region}");
}

#[test]
#[ignore = "needs the emulated guest"]
fn kvm_guest_default_events_that_it_filters_are_absent_in_the_library() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    as_nobody(|_| {
        let mut metrics = Metrics::new().unwrap();
        measure_clean(&mut metrics, spin::<1000>);
        assert_eq!((metrics.backend(), metrics.get("instructions")), (Backend::Perf, Some(2001)));
        assert_only_the_filtered_defaults_are_absent(&region_of(&metrics.report("perf")));

        drop(metrics);
        let mut counters = Metrics::builder().open_for(Target::ThreadAndChildren).unwrap();
        counters.start();
        counters.stop();
        assert_only_the_filtered_defaults_are_absent(&region_of(&counters.report("counters")));
    });
    assert_only_the_filtered_defaults_are_absent(&named_region(""));
}

#[test]
#[ignore = "needs the emulated guest"]
fn kvm_guest_default_events_that_it_filters_are_absent_from_run_and_raw() {
    let _machine = Machine::take();
    for options in ["", "-c 1"] {
        let regions = run(options, &[SUBJECT, "regions", "1"]);
        regions.as_array().unwrap().iter().for_each(assert_only_the_filtered_defaults_are_absent);
    }
    // The second time, no CPU is left on which perf could probe.
    for _ in 0..2 {
        rawpmc("setup -c all").succeeds();
        let mut metrics = Metrics::builder().backend(Backend::Raw).pin(1).open().unwrap();
        measure_clean(&mut metrics, spin::<1000>);
        assert_only_the_filtered_defaults_are_absent(&region_of(&metrics.report("raw")));
    }
}

#[test]
#[ignore = "needs the emulated guest"]
fn kvm_guest_a_filtered_event_that_is_named_is_an_error() {
    let _machine = Machine::take();
    for event in ["l2-misses", "cache-misses", "L2_RQSTS.MISS:c=1", "rff24:k"] {
        let error = Metrics::builder().events(event).open().unwrap_err().to_string();
        assert!(error.contains(CAUSE) && error.contains("try: bare metal"), "{error}");
    }
    for command in ["run -e l2-misses -- true", "run -c 1 -e l2-misses -- true", "setup -c 1 -e l2-misses"] {
        rawpmc(command).fails_saying(CAUSE);
    }
    let metrics = run("-g cache", &[LOOP])[0]["metrics"].take();
    assert!(metrics["l1d-mpki"].is_number() && metrics["l2-mpki"].is_null(), "{metrics}");
}

#[test]
#[ignore = "needs the emulated guest"]
fn kvm_guest_a_rare_event_is_counted_and_its_zero_is_not_clean() {
    let _machine = Machine::take();
    for options in ["", "-c 1"] {
        let regions = run(&format!("{options} -e {RARE}"), &[SUBJECT, "regions", "1"]);
        regions.as_array().unwrap().iter().for_each(assert_the_rare_zero_is_unchecked);
    }
    let allowed = run(&format!("-e {RARE_AND_ALLOWED}"), &[LOOP])[0].take();
    assert_eq!(allowed["values"][RARE_AND_ALLOWED]["total"], LOOP_INSTRUCTIONS * signature(0x04c3, 0));
    assert_the_rare_zero_is_unchecked(&named_region(RARE));

    let mut counters = Metrics::builder().events(RARE).open_for(Target::ThreadAndChildren).unwrap();
    counters.start();
    counters.stop();
    assert_the_rare_zero_is_unchecked(&region_of(&counters.report("counters")));
    drop(counters);

    rawpmc(&format!("setup -c 1 -e {RARE},{RARE_AND_ALLOWED}")).succeeds();
    for (backend, cpu) in [(Backend::Raw, 1), (Backend::Perf, 2)] {
        let open = |event| Metrics::builder().backend(backend).pin(cpu).events(event).open().unwrap();
        let (mut denied, mut allowed) = (open(RARE), open(RARE_AND_ALLOWED));
        measure(&mut denied, || {});
        assert_eq!((denied.get(RARE), denied.verdict()), (Some(0), Verdict::Unchecked), "{denied}");
        measure_clean(&mut allowed, || {});
        assert_eq!(allowed.get(RARE_AND_ALLOWED), Some(0), "{allowed}");
    }
}

#[test]
#[ignore = "needs the emulated guest"]
fn kvm_guest_the_sensor_reports_no_zero_that_nothing_confirms() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let client = include_str!("../../../setup/tests/sensor/socket_per_message.py");
    let sensor =
        daemon::Daemon::start(&mut rawpmc(&format!("sensor --user 65534 -e instructions,llc-misses,{RARE}")));
    Command::new("/usr/bin/python3")
        .args(["-I", "-S", "-c", client, &sensor.port.to_string(), "10"])
        .as_nobody()
        .current_dir("/")
        .succeeds();
    let record = sensor.json("report_py.json")["main"].take();
    assert!(record["instructions"].as_u64() > Some(0), "{record}");
    assert!(record["llc-misses"].is_null() && record[RARE].is_null(), "{record}");
    assert!(sensor.log().contains(CAUSE), "{}", sensor.log());
}

#[test]
#[ignore = "needs the emulated guest"]
fn kvm_guest_the_drop_in_header_has_no_figure_for_a_filtered_event() {
    let _machine = Machine::take();
    let outcome = Command::new(built("c/perfevent_threads")).succeeds();
    let mut rows = outcome.stdout.lines().map(|line| line.split(',').map(str::trim));
    let cells: Vec<_> = rows.next().unwrap().zip(rows.next().unwrap()).collect();
    let cell = |heading| cells.iter().find(|cell| cell.0 == heading).unwrap().1.parse::<f64>().unwrap();
    assert!(cell("instructions") > 0.0 && cell("LLC-misses").is_nan(), "{outcome:?}");
    assert!(outcome.stderr.contains(CAUSE), "{outcome:?}");
}

#[test]
#[ignore = "needs the emulated guest"]
fn kvm_guest_doctor_lists_the_filtered_events() {
    let _machine = Machine::take();
    let checks = rawpmc("doctor --format json").succeeds().json()["checks"].take();
    let energy = checks.as_array().unwrap().iter().find(|check| check["check"] == "energy").unwrap();
    assert_eq!(energy["level"], "warning", "{energy}");
    let events = checks.as_array().unwrap().iter().find(|check| check["check"] == "events").unwrap();
    let text = events["finding"].as_str().unwrap();
    assert_eq!(events["level"], "warning");
    assert!(["llc-misses", "l2-misses", "L2_RQSTS.MISS"].iter().all(|name| text.contains(name)), "{text}");
    assert!(!text.contains("branches") && !text.contains(RARE), "{text}");
}

#[test]
#[ignore = "needs the emulated guest"]
fn kvm_guest_topdown_counts_its_slots_on_a_general_counter() {
    let _machine = Machine::take();
    for options in ["-g topdown", "-c 1 -g topdown"] {
        let total = run(options, &[LOOP])[0].take();
        let count = |event| total["values"][event]["total"].as_u64().unwrap();
        assert_eq!(count("slots"), 18 * count("instructions"), "{total}");
        // The signature of the memory's slots is thousands of times the slots.
        assert!(total["unavailable"]["memory-bound"].to_string().contains("no share can be"), "{total}");
    }
    rawpmc("setup -c 1 -g topdown").succeeds();
}
