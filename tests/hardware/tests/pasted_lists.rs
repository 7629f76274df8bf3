//! Lists that were written for `perf stat`, libpfm4 or LIKWID count what they count there.

use std::fs;
use std::process::Command;

use hardware_tests::{Machine, Run, built, rawpmc, signature, skip};
use serde_json::Value;

/// A static program, so that its instructions do not depend on who starts it.
const LOOP: &str = concat!(env!("OUT_DIR"), "/static-loop");
const WRITER: [&str; 6] = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=300", "status=none"];

/// `program` in a namespace of its own, where tracefs is mounted.
fn with_tracefs(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new("unshare");
    let script = r#"mount -t tracefs nodev /sys/kernel/tracing 2>/dev/null; exec "$@""#;
    command.args(["--mount", "sh", "-c", script, "sh"]).arg(program);
    command
}

fn run(options: &str, command: &[&str]) -> Value {
    let mut run = with_tracefs(built("rawpmc"));
    run.args("run --format json -o /dev/stdout".split(' ')).args(options.split(' ')).arg("--").args(command);
    run.succeeds().json()
}

fn count(result: &Value, event: &str) -> u64 {
    result["regions"][0]["values"][event]["total"].as_u64().unwrap_or_else(|| panic!("{event}: {result}"))
}

/// The figure of each line, with its event.
fn perf_stat(list: &str, command: &[&str]) -> Vec<(String, f64)> {
    let report = with_tracefs("perf").args(["stat", "-x;", "-e", list, "--"]).args(command).succeeds().stderr;
    let entry = |line: &str| Some((line.split(';').nth(2)?.into(), line.split(';').next()?.parse().ok()?));
    report.lines().filter_map(entry).collect()
}

#[test]
#[ignore = "needs root and a PMU"]
fn tracepoints_and_faults_count_as_in_perf_stat_beside_counters_in_several_passes() {
    let machine = Machine::take();
    if machine.profile().is_some_and(|profile| profile != "skylake") {
        skip!(
            "a tracepoint patches the kernel, which is slow in the emulator, and no processor matters to it"
        );
    }
    let list = "syscalls:sys_enter_wr?te,cs:u,page-faults:u";
    let theirs = perf_stat(list, &WRITER);
    assert!(theirs.len() == 3 && theirs.contains(&("syscalls:sys_enter_write".into(), 300.0)), "{theirs:?}");
    let ours = run(&format!("-e {list},r0124,r0224,r0324,r0424,r0524"), &WRITER);
    for (event, expected) in &theirs {
        // The environment differs, and takes pages of the stack.
        let slack = if event.contains("faults") { 4.0 } else { 0.0 };
        assert!((count(&ours, event) as f64 - expected).abs() <= slack, "{event}: {expected} {ours}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_three_times_add_up() {
    let _machine = Machine::take();
    let result = run("-e duration_time,user_time,system_time,task-clock", &WRITER);
    let count = |event| count(&result, event);
    assert_eq!(count("duration_time"), count("time"));
    assert_eq!(count("user_time") + count("system_time"), count("task-clock"));
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_breakpoint_counts_each_execution_of_its_instruction() {
    let _machine = Machine::take();
    let entry = u64::from_le_bytes(fs::read(LOOP).unwrap()[24..32].try_into().unwrap());
    let event = format!("mem:{entry:#x}:x");
    assert_eq!(count(&run(&format!("-e {event}"), &[LOOP]), &event), 1);
}

#[test]
#[ignore = "needs root and a PMU"]
fn each_tools_spelling_reaches_the_counter_and_braces_share_an_execution() {
    let machine = Machine::take();
    let spellings: &[(&str, u64)] = match machine.profile().as_deref() {
        Some("skylake") => &[
            ("UOPS_ISSUED:ANY:c=2:i", 0x0280_010e),
            ("PAPI_L2_TCM", 0x4f2e),
            ("L1D_REPLACEMENT:PMC0:THRESHOLD=10", 0x1000_0151),
            ("IDQ.MITE_UOPS:c1:e1", 0x0104_0479),
            ("l2_rqsts.miss/cmask=3,period=99/ppp", 0x0300_3f24),
            ("r0124:H", 0x0124),
        ],
        Some("zen4") => &[("RETIRED_OPS:c=2", 0x0200_00c1), ("ex_ret_cond/cmask=3/", 0x0300_00d1)],
        _ => skip!("the names and the rule are those of two emulated processors"),
    };
    let list = Vec::from_iter(spellings.iter().map(|(event, _)| *event)).join(",");
    let result = run(&format!("-e {list}"), &[LOOP]);
    for &(event, config) in spellings {
        assert_eq!(count(&result, event), signature(config, 0) * count(&result, "instructions"), "{event}");
    }
    // No two of these sets fit together.
    let size = if machine.is_intel() { 3 } else { 4 };
    let set = |event: u64| Vec::from_iter((1..=size).map(|umask| format!("r{umask:02x}{event:x}"))).join(",");
    let sets = [0x24, 0x25, 0x26, 0x27].map(set);
    assert_eq!(run(&format!("-e {{{}}}", sets.join("},{")), &[LOOP])["executions"], 4);
}

#[test]
#[ignore = "needs root and a PMU"]
fn both_pmus_of_a_hybrid_count_their_own_part() {
    let machine = Machine::take();
    let [core, atom] = machine.cpu_of_each_kind()[..] else { skip!("not a hybrid") };
    let script = format!("taskset -c {core} {LOOP}; taskset -c {atom} {LOOP}; taskset -c {atom} {LOOP}");
    let result = run("-e cpu_core/instructions/,cpu_atom/instructions/", &["sh", "-c", &script]);
    let [on_cores, on_atoms] =
        ["core", "atom"].map(|kind| count(&result, &format!("cpu_{kind}/instructions/")));
    let one = count(&run("-e instructions", &[LOOP]), "instructions");
    assert!(on_cores > one && on_atoms > 2 * one, "{one} {result}");
    assert_eq!(on_cores + on_atoms, count(&result, "instructions"));
    // One PMU alone keeps the command on its cores.
    let alone = run("-e cpu_atom/instructions/", &[LOOP]);
    assert_eq!(count(&alone, "cpu_atom/instructions/"), one);
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_package_draws_the_emulators_power_under_perfs_name() {
    let machine = Machine::take();
    if machine.profile().is_none() {
        skip!("only the emulator draws a known power");
    }
    let result = run("-e {cycles,power/energy-pkg/}", &["sleep", "0.5"]);
    // A count is 2^-32 J.
    let joules = count(&result, "power/energy-pkg/") as f64 / 2_f64.powi(32);
    let watts = joules / (count(&result, "uncore-time") as f64 / 1e9);
    assert!((watts / 40.0 - 1.0).abs() < 0.1, "{watts} {result}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn an_ordinary_user_gets_the_faults_of_user_mode_and_never_a_false_zero() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let report = rawpmc("run -v -e minor-faults,cpu-clock -- true").as_nobody().succeeds().stderr;
    assert!(report.contains("Minor Page Faults (user)"), "{report}");
    rawpmc("run -e cpu-migrations -- true").as_nobody().fails_saying("perf_event_paranoid=1");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_region_counts_its_own_migrations_beside_the_counters() {
    let _machine = Machine::take();
    let mut metrics = rawpmc::Metrics::builder().events("{instructions,cpu-migrations},cs").open().unwrap();
    hardware_tests::move_to(0);
    rawpmc::metrics_start(&mut metrics);
    [1, 0, 1].into_iter().for_each(hardware_tests::move_to);
    rawpmc::metrics_end(&mut metrics);
    assert_eq!(metrics.get("cpu-migrations"), Some(3));
    assert!(metrics.get("instructions") > Some(0) && metrics.get("cs") >= Some(3));
}
