//! `rawpmc compare` on what `run` and the library save from real counters.

use std::path::Path;
use std::process::Command;

use hardware_tests::{Machine, Outcome, Run, rawpmc, skip};

const SUBJECT: &str = env!("CARGO_BIN_EXE_sized-calls");

/// Saves `rawpmc run OPTIONS` of the subject with `arguments`, as `file`.
fn save(file: &Path, options: &str, arguments: &str) {
    let mut run = rawpmc(&format!("run {options} -o"));
    run.arg(file).arg(SUBJECT).args(arguments.split(' ')).env_remove("SUDO_UID").succeeds();
}

fn compare(directory: &Path, arguments: &str) -> Outcome {
    rawpmc(&format!("compare {arguments}")).current_dir(directory).outcome()
}

#[test]
#[ignore = "needs root and a PMU"]
fn one_run_a_side_passes_the_same_instructions_and_fails_more_work_or_more_calls() {
    let _machine = Machine::take();
    let directory = tempfile::tempdir().unwrap();
    let by_run = |file: &Path, arguments: &str| save(file, "-e instructions", arguments);
    let on_a_cpu = |file: &Path, arguments: &str| save(file, "-c 1 -e instructions", arguments);
    let by_library = |file: &Path, arguments: &str| {
        let mut subject = Command::new("taskset");
        subject.args(["-c", "1", SUBJECT]).args(arguments.split(' '));
        subject.env("RAWPMC_OUTPUT", file).env("RAWPMC_EVENTS", "instructions").succeeds();
    };
    for measure in [&by_run as &dyn Fn(&Path, &str), &on_a_cpu, &by_library] {
        measure(&directory.path().join("old.json"), "1 1");
        for (arguments, status) in [("1 1", 0), ("3 1", 3), ("1 10", 3)] {
            measure(&directory.path().join("new.json"), arguments);
            let outcome =
                compare(directory.path(), "old.json new.json --region sized --fail-above instructions=1");
            assert_eq!(outcome.status, Some(status), "{arguments}\n{}{}", outcome.stdout, outcome.stderr);
        }
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn three_runs_against_six_are_no_change_of_a_count_or_of_a_metric_that_is_a_sum() {
    let machine = Machine::take();
    if machine.profile().is_none_or(|profile| profile == "alder-lake") {
        skip!("it needs the emulator's floating-point counts on every CPU");
    }
    let directory = tempfile::tempdir().unwrap();
    save(&directory.path().join("old.json"), "-g flops -r 3", "1 1");
    save(&directory.path().join("new.json"), "-g flops -r 6", "1 1");
    let outcome =
        compare(directory.path(), "old.json new.json --region sized --fail-above flop=1,instructions=1");
    assert_eq!(outcome.status, Some(0), "{}{}", outcome.stdout, outcome.stderr);
    assert!(outcome.stdout.contains("30 calls in 3 runs before, 60 in 6 runs after"), "{}", outcome.stdout);
}
