//! `rawpmc run` never gives a part of a command as the whole, and always puts the machine back.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use hardware_tests::{Machine, Outcome, Run, rawpmc, rdmsr, skip};
use serde_json::Value;

const SUBJECT: &str = env!("CARGO_BIN_EXE_run-subject");
const WANDERER: &str = env!("CARGO_BIN_EXE_wanderer");
const WATCHDOG: &str = "/proc/sys/kernel/nmi_watchdog";

fn run(options: &str, command: &[&str]) -> Command {
    let mut run = rawpmc(&format!("run --format json {options} --"));
    run.args(command).env_remove("SUDO_UID");
    run
}

fn result(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stderr).unwrap_or_else(|cause| panic!("{cause}: {outcome:?}"))
}

fn total(run: &mut Command) -> Value {
    result(&run.succeeds())["regions"][0].take()
}

fn count(region: &Value, event: &str) -> Option<u64> {
    region["values"][event]["total"].as_u64()
}

/// A loaded machine may have preempted it.
fn is_whole(region: &Value) -> bool {
    ["unchecked", "invalid"].iter().all(|verdict| region["verdicts"][verdict].as_u64().unwrap_or(0) == 0)
}

#[track_caller]
fn assert_marked(region: &Value, words: &str) {
    assert!(!is_whole(region) && region["reasons"].to_string().contains(words), "{region}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_privileged_program_is_absent_alone_and_marked_as_a_child() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let directory = tempfile::tempdir().unwrap();
    fs::set_permissions(directory.path(), Permissions::from_mode(0o755)).unwrap();
    let program = directory.path().join("special").display().to_string();
    fs::copy("/bin/true", &program).unwrap();
    let as_child = format!("{program}; :");
    for (mode, is_followed) in [(0o755, true), (0o4755, false), (0o711, false)] {
        fs::set_permissions(&program, Permissions::from_mode(mode)).unwrap();
        let alone = total(run("-e instructions", &[&program]).as_nobody());
        let child = total(run("-e instructions", &["sh", "-c", &as_child]).as_nobody());
        assert_eq!(count(&alone, "instructions").is_some(), is_followed, "{mode:o}: {alone}");
        if is_followed {
            assert!(is_whole(&alone) && is_whole(&child), "{alone} {child}");
        } else {
            assert!(alone["unavailable"]["instructions"].to_string().contains("run -c"), "{alone}");
            assert_marked(&child, "`special`");
        }
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn more_programs_than_the_log_holds_at_once_are_not_marked() {
    let machine = Machine::take();
    if machine.profile().is_some_and(|profile| profile != "skylake") {
        skip!("it does not depend on the processor");
    }
    let script = "i=0; while [ $((i += 1)) -le 130 ]; do /bin/true; done";
    let total = total(&mut run("-e instructions", &["taskset", "-c", "2", "sh", "-c", script]));
    assert!(is_whole(&total), "{total}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_thread_or_child_that_leaves_the_measured_cpu_is_named() {
    let _machine = Machine::take();
    assert!(is_whole(&total(&mut run("-c 1", &[WANDERER, "1"]))));
    assert_marked(&total(&mut run("-c 1", &[WANDERER, "2"])), "`scout` ran on CPU 2");
    assert_marked(&total(&mut run("-c 1", &["sh", "-c", "taskset -c 3 true; :"])), "`true` ran on CPU 3");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_command_that_visits_a_set_up_cpu_has_no_counts_and_the_set_up_survives() {
    let _machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    assert!(is_whole(&total(&mut run("-e instructions", &[WANDERER, "2"]))));
    let visited = total(&mut run("-e instructions", &[WANDERER, "1"]));
    assert_eq!(count(&visited, "instructions"), None, "{visited}");
    assert_marked(&visited, "CPU 1, which is set up");
    assert_marked(&visited, "run -c 1");
    rawpmc("status -c 1").succeeds();
}

#[test]
#[ignore = "needs root and a PMU"]
fn energy_and_time_are_of_one_interval() {
    let _machine = Machine::take();
    let total = total(&mut run("--energy -r 5 -e instructions", &["true"]));
    let package = &total["energy"]["package"];
    let seconds_of_energy = package["joules"].as_f64().unwrap() / package["watts"].as_f64().unwrap();
    let seconds = count(&total, "time").unwrap() as f64 / 1e9;
    assert!((0.85..1.15).contains(&(seconds_of_energy / seconds)), "{total}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn any_signal_that_can_be_caught_leaves_the_machine_restored() {
    let machine = Machine::take();
    let is_skylake = machine.profile().as_deref() == Some("skylake");
    // SIGUSR1, SIGSEGV, SIGXCPU and a real-time signal.
    for signal in [10, 11, 24, 40] {
        let mut run = run(if is_skylake { "-c 1 --no-prefetch" } else { "-c 1" }, &["sh", "-c"]);
        run.arg("ulimit -c 0; echo; exec sleep 600").stdout(Stdio::piped()).stderr(Stdio::null());
        let mut run = run.spawn().unwrap();
        BufReader::new(run.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        Command::new("sh").args(["-c", &format!("kill -{signal} {}", run.id())]).succeeds();
        assert_eq!(run.wait().unwrap().code(), Some(128 + signal));
        assert_eq!(fs::read_to_string(WATCHDOG).unwrap(), "1\n", "signal {signal}");
        assert!(!is_skylake || rdmsr(1, 0x1a4) & 0xf == 0, "signal {signal}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_signal_during_the_self_test_waits_until_its_cpu_is_released() {
    let _machine = Machine::take();
    let mut test = rawpmc("doctor --self-test -c 1").stdout(Stdio::null()).spawn().unwrap();
    while fs::read_to_string(WATCHDOG).unwrap() == "1\n" {
        assert!(test.try_wait().unwrap().is_none(), "the self-test set no CPU up");
    }
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(test.id().cast_signed()), nix::sys::signal::SIGUSR1)
        .unwrap();
    test.wait().unwrap();
    assert_eq!(fs::read_to_string(WATCHDOG).unwrap(), "1\n");
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_vendors_name_for_cycles_counts_beside_the_watchdog() {
    let machine = Machine::take();
    if !machine.is_intel() || machine.profile().is_none() {
        skip!("it needs Intel's names and the emulator's rule");
    }
    let total = total(&mut run("-e CPU_CLK_UNHALTED.THREAD", &[SUBJECT, "plain", "1"]));
    let instructions = count(&total, "instructions").unwrap();
    assert_eq!(count(&total, "CPU_CLK_UNHALTED.THREAD"), Some(3 * instructions), "{total}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn top_down_on_a_hybrid_keeps_the_command_on_the_performance_cores() {
    let _machine = Machine::take();
    let Ok(cores) = fs::read_to_string("/sys/bus/event_source/devices/cpu_core/cpus") else {
        skip!("not a hybrid")
    };
    let outcome = run("-g topdown", &["grep", "Cpus_allowed_list", "/proc/self/status"]).succeeds();
    assert!(outcome.stdout.ends_with(&format!("\t{cores}")), "{outcome:?}");
    let result = result(&outcome);
    // The emulator's signatures give a share that cannot be, but only counted events give a figure at all.
    let total = &result["regions"][0];
    let is_impossible = total["unavailable"]["retiring"].to_string().contains("no share can be");
    assert!(total["metrics"]["retiring"].is_number() || is_impossible, "{result}");
    assert!(result["notes"].to_string().contains(&format!("kept on CPUs {}", cores.trim())), "{result}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_metric_is_the_same_whatever_the_other_passes_did() {
    let machine = Machine::take();
    if machine.profile().as_deref() != Some("skylake") {
        skip!("the groups and the rule are the emulated Skylake's");
    }
    let directory = tempfile::tempdir().unwrap();
    // Each execution does a million instructions more than the last.
    let script = format!("echo >>log; {SUBJECT} plain $(wc -l <log)");
    let total = total(run("-g branch,cache,tlb", &["sh", "-c", &script]).current_dir(directory.path()));
    let steady = self::total(&mut run("-g branch,cache,tlb", &[SUBJECT, "plain", "1"]));
    let figure = |metric: &Value| metric.as_f64().or(metric["value"].as_f64()).unwrap();
    let rates = steady["metrics"].as_object().unwrap().iter().filter(|(name, _)| name.ends_with("mpki"));
    let ratios: Vec<f64> = rates.map(|(name, rate)| figure(&total["metrics"][name]) / figure(rate)).collect();
    assert!(ratios.len() > 3 && ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-3), "{ratios:?} {total}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn another_user_gets_no_descriptor_of_roots_and_still_has_regions() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let script = format!("ls -l /proc/$$/fd; {SUBJECT} regions 1");
    let outcome = run("--user nobody -e instructions", &["sh", "-c", &script]).succeeds();
    assert!(!outcome.stdout.contains("perf_event"), "{outcome:?}");
    let work = count(&result(&outcome)["regions"][1], "instructions");
    assert!(work.is_some_and(|count| count.abs_diff(1_000_000) < 1000), "{outcome:?}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_busy_process_on_the_measured_cpu_voids_the_total_and_an_idle_cpu_does_not() {
    let _machine = Machine::take();
    let napping = format!("sleep 0.05; {SUBJECT} plain 10 >/dev/null");
    assert!(is_whole(&total(&mut run("-c 1", &["sh", "-c", &napping]))));
    let mut rival = Command::new("taskset");
    let mut rival = rival
        .args(["-c", "1", "sh", "-c", "echo; while :; do :; done"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(rival.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let outcome = run("-c 1", &["true"]).outcome();
    rival.kill().and_then(|()| rival.wait()).unwrap();
    let shared = &result(&outcome)["regions"][0];
    assert_eq!(count(shared, "instructions"), None, "{shared}");
    assert_marked(shared, "other tasks");
}

#[test]
#[ignore = "needs root and a PMU"]
fn many_names_for_one_event_take_one_counter() {
    let _machine = Machine::take();
    let names: Vec<String> = (0..10).map(|zeros| format!("r{}c5", "0".repeat(zeros))).collect();
    let total = total(&mut run(&format!("-e {}", names.join(",")), &[SUBJECT, "plain", "1"]));
    assert!(is_whole(&total) && count(&total, "rc5").is_some(), "{total}");
}
