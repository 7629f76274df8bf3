//! `rawpmc sensor` with counters and RAPL.

#[path = "../../../setup/tests/sensor/daemon.rs"]
mod daemon;

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use hardware_tests::{Machine, Run, built, rawpmc, signature, skip, spin};
use serde_json::Value;

use crate::daemon::Daemon;

const KEYS: [&str; 5] = ["RAPL_ENERGY_PKG", "INSTRUCTIONS_RETIRED", "LLC_MISSES", "CYCLES", "duration"];
const ROUNDS: u64 = 2_000_000;
const EMULATED_WATTS: f64 = 40.0;

/// The C client runs on without waiting for the sensor. On one CPU, a sensor of higher priority takes
/// each message at once, however loaded the machine is.
fn prompt_sensor(cpu: usize, options: &str) -> Daemon {
    let mut sensor = Command::new("chrt");
    sensor.args(["--fifo", "1", "taskset", "-c", &cpu.to_string()]).arg(built("rawpmc"));
    Daemon::start(sensor.args(["sensor", "--user", "65534"]).args(options.split_whitespace()))
}

/// Clients are copied to where their user can read them.
fn run_c_client(sensor: &Daemon, cpu: usize) -> Value {
    let program = sensor.scratch.path().join("client");
    fs::copy(concat!(env!("OUT_DIR"), "/hasty_client"), &program).unwrap();
    let mut client = Command::new("taskset");
    client.args(["-c", &cpu.to_string()]).arg(program).args([sensor.port.to_string(), ROUNDS.to_string()]);
    client.as_nobody().current_dir("/").succeeds();
    sensor.json("report_c.json")
}

fn run_python_client(sensor: &Daemon) -> Value {
    let script = include_str!("../../../setup/tests/sensor/socket_per_message.py");
    let mut client = Command::new("/usr/bin/python3");
    client.args(["-I", "-S", "-c", script, &sensor.port.to_string(), "100000"]);
    client.as_nobody().current_dir("/").succeeds();
    sensor.json("report_py.json")
}

/// The figures for `loop1`, `loop2` and `main`.
#[track_caller]
fn figures(report: &Value, key: &str) -> [u64; 3] {
    ["loop1", "loop2", "main"]
        .map(|name| report[name][key].as_u64().unwrap_or_else(|| panic!("{key}: {report}")))
}

#[track_caller]
fn has_two_like_loops_inside_main(machine: &Machine, report: &Value) {
    let [first, second, _] = figures(report, "INSTRUCTIONS_RETIRED");
    assert!(first.abs_diff(second) < first / 100, "{report}");
    // AMD's cores do not see the last level of cache.
    assert!(report["main"].get("LLC_MISSES").is_some(), "{report}");
    for key in KEYS.into_iter().filter(|&key| key != "LLC_MISSES" || machine.is_intel()) {
        let [first, second, main] = figures(report, key);
        assert!(main >= first + second, "{key}: {report}");
    }
    let [first, second, main] = figures(report, "INSTRUCTIONS_RETIRED");
    assert!(main > first + second + first / 5, "{report}");
}

fn is_first_profile(machine: &Machine) -> bool {
    machine.profile().is_none_or(|profile| profile == "skylake")
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_hasty_c_client_records_two_loops_inside_main_on_each_kind_of_core() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    for cpu in machine.cpu_of_each_kind() {
        let sensor = prompt_sensor(cpu, "--share-energy");
        assert!(sensor.log().contains("in user mode only"), "{}", sensor.log());
        let started = Instant::now();
        let report = run_c_client(&sensor, cpu);
        let at_most = started.elapsed();
        has_two_like_loops_inside_main(&machine, &report);
        let [instructions, ..] = figures(&report, "INSTRUCTIONS_RETIRED");
        assert!((2 * ROUNDS..2 * ROUNDS + 40_000).contains(&instructions), "{report}");
        if machine.profile().is_none() {
            continue;
        }
        assert_eq!(figures(&report, "CYCLES")[0], 3 * instructions);
        if machine.is_intel() {
            assert_eq!(figures(&report, "LLC_MISSES")[0], signature(0x412e, 0) * instructions);
        }
        let seconds = figures(&report, "RAPL_ENERGY_PKG")[2] as f64 / 2_f64.powi(32) / EMULATED_WATTS;
        let at_least = Duration::from_nanos(figures(&report, "duration")[2]);
        assert!(
            seconds > at_least.as_secs_f64() * 0.98 - 0.002 && seconds < at_most.as_secs_f64(),
            "{report}"
        );
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn page_faults_that_leave_out_kernel_mode_are_said_to() {
    let mut machine = Machine::take();
    if !is_first_profile(&machine) {
        skip!("not specific to a processor");
    }
    for (paranoid, falls_short) in [(2, true), (1, false)] {
        machine.set_paranoid(paranoid);
        let log = prompt_sensor(1, "-e page-faults").log();
        assert_eq!(log.contains("page faults inside system calls"), falls_short, "{log}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_python_client_with_a_socket_for_each_message_does_too() {
    let mut machine = Machine::take();
    if !is_first_profile(&machine) {
        skip!("not specific to a processor");
    }
    machine.set_paranoid(2);
    has_two_like_loops_inside_main(&machine, &run_python_client(&prompt_sensor(1, "--share-energy")));
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_served_user_gets_what_the_kernel_allows_and_energy_only_if_it_is_shared() {
    let mut machine = Machine::take();
    if !is_first_profile(&machine) {
        skip!("not specific to a processor");
    }
    machine.set_paranoid(1);
    let sensor = prompt_sensor(1, "");
    let (report, log) = (run_c_client(&sensor, 1), sensor.log());
    assert!(log.contains("in user and kernel mode") && log.contains("--share-energy"), "{log}");
    assert!(report["main"]["RAPL_ENERGY_PKG"].is_null(), "{report}");
    assert!(figures(&report, "INSTRUCTIONS_RETIRED")[0] > 2 * ROUNDS + 3000, "{report}");

    if machine.profile().is_none() {
        skip!("only some kernels have level 3");
    }
    machine.set_paranoid(3);
    let sensor = prompt_sensor(1, "--share-energy");
    let (report, log) = (run_c_client(&sensor, 1), sensor.log());
    assert!(log.contains("counting nothing") && log.contains("perf_event_paranoid is 3"), "{log}");
    assert_eq!(KEYS.map(|key| report["main"][key].is_null()), [false, true, true, true, true]);
    assert!(!sensor.descriptors().iter().any(|file| file.ends_with("/msr")));
}

#[test]
#[ignore = "needs root and a PMU"]
fn counts_that_took_turns_are_null_or_marked_and_never_pass_for_exact() {
    let machine = Machine::take();
    if !is_first_profile(&machine) {
        skip!("not specific to a processor");
    }
    let events: Vec<_> = (1..=12).map(|threshold| format!("branches:c={threshold}")).collect();
    let measure = |format: &str| {
        let sensor =
            Daemon::start(&mut rawpmc(&format!("sensor --user root {format} -e {}", events.join(","))));
        let client = sensor.client();
        client.start("a");
        spin::<ROUNDS>();
        ["stop a", "report"].into_iter().for_each(|message| client.does(message));
        (sensor.json("report.json"), sensor.log())
    };
    let (report, log) = measure("");
    assert!(
        events.iter().any(|event| report["a"][event].is_null()) && log.contains("took turns"),
        "{report}\n{log}"
    );
    let region = &measure("--format json").0["regions"][0];
    let is_marked =
        |event| region["values"][event]["estimated"] == true || region["unavailable"][event].is_string();
    assert!(events.iter().any(is_marked) && region["verdicts"]["unchecked"] == 1, "{region}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn no_pmu_clients_finish_and_their_reports_have_the_duration() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let sensor = prompt_sensor(1, "--share-energy");
    for report in [run_c_client(&sensor, 1), run_python_client(&sensor)] {
        let [first, second, main] = figures(&report, "duration");
        assert!(first > 0 && second > 0 && main > first + second, "{report}");
        assert_eq!(
            KEYS.map(|key| report["main"].get(key).map(Value::is_null)),
            [true, true, true, true, false].map(Some)
        );
    }
    assert_eq!(sensor.log().matches("INSTRUCTIONS_RETIRED").count(), 1, "{}", sensor.log());
}
