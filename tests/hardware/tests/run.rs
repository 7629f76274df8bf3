//! `rawpmc run`, through perf and with `-c`.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use hardware_tests::{Machine, NOBODY, Outcome, Run, rawpmc, rdmsr, signature, skip};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

const SUBJECT: &str = env!("CARGO_BIN_EXE_run-subject");
const WATCHDOG: &str = "/proc/sys/kernel/nmi_watchdog";
const PREFETCH_CONTROL: u32 = 0x1a4;

macro_rules! only_on_skylake {
    ($machine:expr) => {
        if $machine.profile().is_some_and(|profile| profile != "skylake") {
            skip!("it does not depend on the processor");
        }
    };
}

/// A directory that any user may write to.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(directory.path(), Permissions::from_mode(0o777)).unwrap();
        Self(directory)
    }

    fn output(&self) -> PathBuf {
        self.0.path().join("out.json")
    }

    fn run(&self, options: &str, command: &[&str]) -> Command {
        let mut run = rawpmc(&format!("run {options} -o"));
        run.arg(self.output()).arg("--").args(command).env_remove("SUDO_UID");
        run
    }

    fn regions(&self) -> Vec<Value> {
        let result: Value = serde_json::from_str(&fs::read_to_string(self.output()).unwrap()).unwrap();
        result["regions"].as_array().unwrap().clone()
    }
}

fn measure(options: &str, command: &[&str]) -> (Outcome, Vec<Value>) {
    let scratch = Scratch::new();
    (scratch.run(options, command).succeeds(), scratch.regions())
}

#[track_caller]
fn count(region: &Value, event: &str) -> u64 {
    assert_eq!(region["values"][event]["estimated"], false, "{event} in {region}");
    region["values"][event]["total"].as_u64().unwrap()
}

#[track_caller]
fn assert_near(found: u64, expected: u64, parts_per_thousand: u64) {
    assert!(found.abs_diff(expected) <= expected / 1000 * parts_per_thousand, "{found} is not {expected}");
}

/// Whatever `run -c 1` may change.
fn state(machine: &Machine) -> (Vec<String>, Vec<u64>, String) {
    Command::new("modprobe").arg("msr").succeeds();
    let files = [WATCHDOG, "/sys/devices/system/cpu/online", "/sys/bus/event_source/devices/cpu/rdpmc"];
    let registers =
        [0x186, 0x187, 0x188, 0x189, 0x38d, PREFETCH_CONTROL].into_iter().filter(|_| machine.is_intel());
    (
        files.map(|file| fs::read_to_string(file).unwrap_or_default()).into(),
        registers.map(|address| rdmsr(1, address)).collect(),
        rawpmc("status").outcome().stdout,
    )
}

/// A `run -c 1` whose command has begun, in a process group of its own.
fn begin_sleeping(options: &str) -> Child {
    let mut run = rawpmc(&format!("run -c 1 {options} -- sh -c"));
    run.arg("echo; exec sleep 600").process_group(0).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut run = run.spawn().unwrap();
    assert_eq!(BufReader::new(run.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap(), 1);
    run
}

#[test]
#[ignore = "needs root and a PMU"]
fn twelve_events_take_the_fewest_passes_and_are_exact_for_the_total_and_a_region() {
    let machine = Machine::take();
    // Through perf the watchdog has one of AMD's six counters. Golden Cove has four for these events.
    let fewest = match machine.profile().as_deref() {
        Some("skylake" | "alder-lake") => [3, 3],
        Some("zen4") => [3, 2],
        _ => skip!("it needs the emulator's rule, and one processor of each sort"),
    };
    let configs = (1..=12).map(|umask: u64| umask << 8 | 0x24);
    let events = configs.clone().map(|config| format!("r{config:x}")).collect::<Vec<_>>().join(",");
    for (cpus, passes) in ["", "-c 1"].into_iter().zip(fewest) {
        let (outcome, regions) = measure(&format!("{cpus} -e {events}"), &[SUBJECT, "regions", "1"]);
        assert_eq!(outcome.stdout.lines().count(), passes, "with `{cpus}`");
        assert_eq!([&regions[0]["name"], &regions[1]["name"]], ["total", "work"]);
        for config in configs.clone() {
            let instructions = |region: &Value| {
                let count = count(region, &format!("r{config:x}"));
                assert_eq!(count % signature(config, 0), 0, "{config:#x} with `{cpus}`: {region}");
                count / signature(config, 0)
            };
            // Raw counts include whatever else the CPU ran.
            if cpus.is_empty() || regions[1]["verdicts"]["clean"] == 1 {
                assert_near(instructions(&regions[1]), 1_000_000, 1);
            }
            assert!(instructions(&regions[0]) > instructions(&regions[1]));
        }
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_total_of_instructions_agrees_with_perf_stat() {
    let machine = Machine::take();
    only_on_skylake!(machine);
    let command = [SUBJECT, "plain", "100"];
    let stat = Command::new("perf").args(["stat", "-x,", "-e", "instructions:u"]).args(command).succeeds();
    let expected = stat.stderr.lines().filter_map(|line| line.split(',').next()?.parse::<u64>().ok()).sum();
    for options in ["-e instructions", "-c 1 -e instructions"] {
        assert_near(count(&measure(options, &command).1[0], "instructions"), expected, 5);
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn under_sudo_the_command_and_the_output_belong_to_the_caller() {
    let machine = Machine::take();
    only_on_skylake!(machine);
    let scratch = Scratch::new();
    let mut run = scratch.run("-c 1 --energy", &["sh", "-c", "id -u; id -ru; id -G; ls -l /proc/$$/fd"]);
    let stdout =
        run.env("SUDO_UID", NOBODY.to_string()).env("SUDO_GID", NOBODY.to_string()).succeeds().stdout;
    assert!(stdout.starts_with(&format!("{NOBODY}\n").repeat(3)) && !stdout.contains("msr"), "{stdout}");
    let file = fs::metadata(scratch.output()).unwrap();
    assert_eq!((file.uid(), file.gid()), (NOBODY, NOBODY));
    assert!(scratch.regions()[0]["energy"].get("package").is_some(), "{:?}", scratch.regions());

    let mut as_root = rawpmc("run --user root -- id -u");
    assert_eq!(as_root.env("SUDO_UID", NOBODY.to_string()).succeeds().stdout, "0\n");
}

#[test]
#[ignore = "needs root and a PMU"]
fn ctrl_c_restores_the_machine_and_after_sigkill_the_next_run_or_reset_does() {
    let machine = Machine::take();
    only_on_skylake!(machine);
    let options = if machine.is_intel() { "--no-prefetch" } else { "" };
    // perf leaves old selectors behind, which a set-up saves in a harmless form.
    rawpmc("run -c 1 -- true").succeeds();
    let before = state(&machine);
    let mut run = begin_sleeping(options);
    assert!(!machine.is_intel() || rdmsr(1, PREFETCH_CONTROL) & 0xf == 0xf);
    killpg(Pid::from_raw(run.id().cast_signed()), Signal::SIGINT).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_eq!(state(&machine), before);

    for cure in ["run --no-fixed -e page-faults -- true", "reset"] {
        let mut run = begin_sleeping(options);
        run.kill().unwrap();
        run.wait().unwrap();
        assert_eq!(fs::read_to_string(WATCHDOG).unwrap(), "0\n");
        rawpmc(cure).succeeds();
        assert_eq!(state(&machine), before, "after {cure}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn perf_is_kept_off_the_measured_cpu_and_another_tool_voids_the_run() {
    let machine = Machine::take();
    if machine.profile().is_some_and(|profile| !["skylake", "zen3"].contains(&&*profile)) {
        skip!("one processor of each vendor will do");
    }
    let command = ["perf", "stat", "-e", "cycles,branches", "true"];
    let selector = if machine.is_intel() { "0x186" } else { "0xc0010200" };
    let total = &measure("-c 1", &["wrmsr", "-p", "1", selector, "0"]).1[0];
    assert!(total["verdicts"]["invalid"] == 1 && total["values"].get("instructions").is_none(), "{total}");
    let (outcome, regions) = measure("-c 1", &command);
    assert!(count(&regions[0], "instructions") > 0);
    assert!(outcome.stderr.contains("not counted"), "{outcome:?}");
    assert_eq!(fs::read_to_string(WATCHDOG).unwrap(), "1\n");
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_sibling_is_offline_only_while_the_command_runs() {
    let machine = Machine::take();
    if machine.profile().as_deref() != Some("skylake") {
        skip!("it gives the emulator's CPU 1 a sibling");
    }
    let script = r#"cd /sys/devices/system/cpu; echo 1,3 >"$1/list"
        mount --bind "$1/list" cpu1/topology/thread_siblings_list
        "$0" run -c 1 --no-smt -- cat online && cat online"#;
    let scratch = Scratch::new();
    let mut run = Command::new("unshare");
    run.args(["-m", "sh", "-ec", script]).arg(rawpmc("").get_program()).arg(scratch.0.path());
    assert_eq!(run.succeeds().stdout, "0-2\n0-3\n");
}

#[test]
#[ignore = "needs root and a PMU"]
fn three_percent_more_instructions_fail_a_gate_of_one_percent() {
    let machine = Machine::take();
    only_on_skylake!(machine);
    for (millions, status) in [(34, 3), (33, 0)] {
        let mut compare = rawpmc("compare --commands -r 1 -w 0 -e instructions --fail-above instructions=1");
        compare.args([33, millions].map(|millions| format!("'{SUBJECT}' plain {millions}")));
        assert_eq!(compare.outcome().status, Some(status));
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_user_without_perf_gets_software_events_and_the_cure() {
    let mut machine = Machine::take();
    only_on_skylake!(machine);
    let scratch = Scratch::new();
    machine.set_paranoid(3);
    scratch.run("", &["true"]).as_nobody().succeeds();
    let total = &scratch.regions()[0];
    assert!(count(total, "page-faults") > 0);
    assert!(total["unavailable"]["instructions"].to_string().contains("perf_event_paranoid"), "{total}");
    rawpmc("run -e cycles -- true").as_nobody().fails_saying("perf_event_paranoid");
    rawpmc("run -c 1 -- true").as_nobody().fails_saying("sudo");

    machine.set_paranoid(2);
    scratch.run("", &["true"]).as_nobody().succeeds();
    assert!(count(&scratch.regions()[0], "instructions") > 0);
}

#[test]
#[ignore = "needs root and a PMU"]
fn no_pmu_leaves_time_and_software_events_and_a_gate_on_instructions_is_an_error() {
    let _machine = Machine::take();
    let (_, regions) = measure("-r 2", &[SUBJECT, "regions", "1"]);
    assert!(count(&regions[0], "task-clock") > 0 && count(&regions[1], "time") > 0);
    assert!(regions[0]["unavailable"]["instructions"].to_string().contains("no PMU"));
    let mut compare = rawpmc("compare --commands -r 1 --fail-above instructions=1 true true");
    assert_eq!(compare.fails_saying("instructions").status, Some(1));
}
