//! Under `rawpmc run` each thread reads its own counters, and the total still covers all of the command.

use std::fs;
use std::process::Command;

use hardware_tests::{Machine, NOBODY, Outcome, Run, built, rawpmc, signature, skip};
use serde_json::Value;

const SUBJECT: &str = env!("CARGO_BIN_EXE_run-subject");
const MILLION: u64 = 1_000_000;
/// The default events displace the inherited ones, and one event runs beside them.
const CHOICES: [&str; 2] = ["", "--no-fixed -e instructions"];

fn run(options: &str, command: &[&str]) -> Command {
    let mut run = rawpmc(&format!("run --format json {options} --"));
    // The library looks for its variables before it can tell `run`, so a large environment adds to the total.
    run.args(command).env_clear().env("PATH", "/usr/bin:/bin");
    run
}

fn result(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stderr).unwrap_or_else(|cause| panic!("{cause}: {outcome:?}"))
}

#[track_caller]
fn exact(region: &Value, event: &str) -> u64 {
    assert_eq!(region["values"][event]["estimated"], false, "{event} in {region}");
    region["values"][event]["total"].as_u64().unwrap()
}

/// The instructions of the total and of the first region, from one execution.
#[track_caller]
fn instructions(run: &mut Command) -> (u64, Option<u64>) {
    let result = result(&run.outcome());
    assert_eq!(result["executions"], 1, "{result}");
    let regions = result["regions"].as_array().unwrap();
    (exact(&regions[0], "instructions"), regions.get(1).map(|region| exact(region, "instructions")))
}

#[track_caller]
fn assert_within(found: u64, expected: u64, slack: u64) {
    assert!(found.abs_diff(expected) <= slack, "{found} is not {expected}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_total_has_every_thread_and_child_with_regions_or_not() {
    let _machine = Machine::take();
    let children = format!("{SUBJECT} regions 1; {SUBJECT} plain 1; exec {SUBJECT} regions 1");
    let idle_children = children.replace(" 1", " 0");
    // The command at no work and at some, its millions of instructions, and those of them in regions.
    let cases = [
        (vec![SUBJECT, "threads", "0"], vec![SUBJECT, "threads", "1"], 2, 2),
        (vec![SUBJECT, "parent", "0"], vec![SUBJECT, "parent", "1"], 2, 1),
        (vec!["sh", "-c", &idle_children], vec!["sh", "-c", &children], 3, 2),
    ];
    for options in CHOICES {
        for (idle, busy, all, in_regions) in &cases {
            let (total, work) = instructions(&mut run(options, busy));
            assert_within(total - instructions(&mut run(options, idle)).0, all * MILLION, 20_000);
            assert_within(work.unwrap(), in_regions * MILLION, 2000);
        }
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_librarys_own_work_is_not_in_the_total() {
    let _machine = Machine::take();
    let [with, without] = ["c/team", "c/team-disabled"].map(|name| built(name).display().to_string());
    for options in CHOICES.into_iter().chain(["-g branch", "-c 1"]) {
        let total = |command: &[&str]| instructions(&mut run(options, command)).0;
        let pairs: [[&[&str]; 2]; 2] =
            [[&[&with], &[&without]], [&[SUBJECT, "regions", "1"], &[SUBJECT, "plain", "1"]]];
        for [with, without] in pairs {
            let plain = total(without);
            // On `raw`, a preempted call takes the library 2,700 instructions more, so it may spoil a try.
            let mut tries = (0..3).map(|_| total(with)).inspect(|it| println!("`{options}`: {it}, {plain}"));
            assert!(tries.any(|total| total.abs_diff(plain) <= 20_000), "{with:?}");
        }
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_thread_that_is_killed_or_changes_its_kind_of_core_is_counted_whole() {
    let machine = Machine::take();
    let cpus = Vec::from_iter(machine.cpu_of_each_kind().iter().map(usize::to_string));
    for options in CHOICES {
        let total = |mode, millions| instructions(&mut run(options, &[SUBJECT, mode, millions])).0;
        assert_within(total("killed", "2") - total("killed", "0"), 2 * MILLION, 5000);

        let moving = |millions| instructions(run(options, &[SUBJECT, "on-cpus", millions]).args(&cpus));
        let ((total, work), expected) = (moving("1"), cpus.len() as u64 * MILLION);
        // The longer calls take the library up to 5,800 instructions more with a hybrid's eight default events.
        assert_within(total - moving("0").0, expected, 7000);
        assert_within(work.unwrap(), expected, 2000);
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn under_sudo_at_paranoid_3_and_in_a_pid_namespace_a_region_makes_no_system_call() {
    let mut machine = Machine::take();
    machine.set_paranoid(3);
    let mut under_sudo = run("--ring all", &[SUBJECT, "regions", "0"]);
    under_sudo.env("SUDO_UID", NOBODY.to_string()).env("SUDO_GID", NOBODY.to_string());
    let in_namespace = run("--ring all", &["unshare", "--pid", "--fork", SUBJECT, "regions", "0"]);
    for mut command in [under_sudo, in_namespace] {
        // One system call takes over 200 instructions in the kernel. An interrupt may spoil a try.
        let uncorrected = |_| {
            let result = result(&command.succeeds());
            exact(&result["regions"][0], "instructions");
            result["regions"][1]["values"]["instructions"]["uncorrected"].as_u64().unwrap()
        };
        let least = (0..3).map(uncorrected).min().unwrap();
        assert!(least < 200, "{least}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_events_of_threads_that_have_ended_are_closed() {
    let machine = Machine::take();
    if machine.profile().is_some_and(|profile| profile != "skylake") {
        skip!("it does not depend on the processor");
    }
    let script = format!(
        "ulimit -n 128; exec {} run --format json -- {SUBJECT} in-turn 1 30",
        built("rawpmc").display()
    );
    let (total, work) = instructions(Command::new("sh").args(["-c", &script]).env_remove("SUDO_UID"));
    assert_within(work.unwrap(), 30 * MILLION, 30_000);
    assert_within(total, 31 * MILLION, MILLION);
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_program_that_names_its_own_events_gets_them_and_the_total_is_exact_or_marked() {
    let _machine = Machine::take();
    let (plain, _) = instructions(&mut run("", &[SUBJECT, "plain", "300"]));
    for options in CHOICES {
        let outcome = run(options, &[SUBJECT, "own-events", "300", "r124,r224"]).succeeds();
        assert_within(
            exact(&outcome.json()["regions"][0], "r124") / signature(0x124, 0),
            300 * MILLION,
            100_000,
        );
        let total = &result(&outcome)["regions"][0];
        let count = total["values"]["instructions"]["total"].as_u64().unwrap_or_else(|| panic!("{total}"));
        // The program looks its events up and prints them. That is its own work, of some millions.
        match total["values"]["instructions"]["estimated"] == true {
            true => assert!(options.is_empty() && total["reasons"].to_string().contains("share"), "{total}"),
            false => assert_within(count, plain, 30 * MILLION),
        }
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn passes_are_announced_before_the_first_and_once_gives_estimates() {
    let _machine = Machine::take();
    let events = Vec::from_iter((1..=12).map(|umask| format!("r{umask:x}24"))).join(",");
    let file = tempfile::NamedTempFile::new().unwrap();
    let measure = |options: &str| {
        let script = format!("echo begun >&2; exec {SUBJECT} regions 200");
        let mut run = rawpmc(&format!("run --format json -e {events} {options} -o"));
        let outcome = run.arg(file.path()).args(["--", "sh", "-c", &script]).succeeds();
        (outcome.stderr, serde_json::from_slice::<Value>(&fs::read(file.path()).unwrap()).unwrap())
    };
    let (stderr, result) = measure("");
    let executions = stderr.matches("begun").count();
    assert!(executions > 1 && result["executions"] == executions, "{stderr}");
    assert!(stderr.lines().next().unwrap().contains(&format!("the command {executions} times")), "{stderr}");

    let (stderr, result) = measure("--once");
    assert!(stderr.matches("begun").count() == 1 && result["executions"] == 1, "{stderr}");
    let total = &result["regions"][0];
    assert!(
        total["values"]["rc24"]["estimated"] == true && total["reasons"].to_string().contains("--once"),
        "{total}"
    );
    rawpmc(&format!("run -c 1 --once -e {events} -- true")).fails_saying("cannot take turns");
}
