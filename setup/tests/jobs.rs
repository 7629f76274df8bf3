//! The files that the processes of a job save under one `RAWPMC_OUTPUT`, and what is said when some are missing.

use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

/// The program that the scripts run as `work CALLS`.
#[test]
fn program() {
    let calls = env::var("CALLS").map_or(0, |calls| calls.parse().unwrap());
    (0..calls).for_each(|_: u32| drop(rawpmc::region("work")));
}

/// Runs `script` in `directory`, and gives its status and all its output. In it, `ranks CALLS...` is a job
/// with one rank for each number, and `gate OLD NEW` passes any whole results with like numbers of calls.
fn shell(directory: &TempDir, script: &str) -> (i32, String) {
    let functions = r#"exec 2>&1
        work() { CALLS=$1 "$PROGRAM" --exact program >/dev/null; }
        ranks() { r=0; for n; do PMI_SIZE=$# PMI_RANK=$r RAWPMC_OUTPUT=out.json work $n; r=$((r + 1)); done; }
        gate() { "$RAWPMC" compare "$1" "$2" --fail-above time=1e9; }
        "#;
    let mut command = Command::new("sh");
    command
        .arg("-c")
        .arg(format!("{functions}{script}"))
        .current_dir(directory)
        .env("RAWPMC_BACKEND", "clock");
    command.env("PROGRAM", env::current_exe().unwrap()).env("RAWPMC", env!("CARGO_BIN_EXE_rawpmc"));
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

#[track_caller]
fn expect(directory: &TempDir, script: &str, status: i32, words: &str) {
    let (found, text) = shell(directory, script);
    assert!(found == status && text.contains(words), "status {found}: {text}");
}

#[test]
fn a_copy_of_one_ranks_file_passes_no_gate_and_a_merged_job_does() {
    let directory = TempDir::new().unwrap();
    for name in ["old", "new"] {
        let keep = format!("cp out.json {name}.json; \"$RAWPMC\" report out.json -o whole-{name}.json");
        expect(&directory, &format!("ranks 2 2 2 2; {keep}"), 0, "");
    }
    let lack = "only 1 of its job's 4 ranks, and lacks rank 1";
    for sides in ["old.json new.json", "old.json out.json", "whole-old.json new.json"] {
        expect(&directory, &format!("gate {sides}"), 4, lack);
    }
    expect(&directory, "\"$RAWPMC\" report old.json", 0, lack);
    expect(&directory, "\"$RAWPMC\" report old.json new.json -o both.json; gate both.json out.json", 4, lack);
    expect(&directory, "gate whole-old.json out.json", 0, "work: 8 calls");
    expect(&directory, "rm out.of-rank-2.json; gate whole-old.json out.json", 4, "lacks rank 2");
}

#[test]
fn a_copy_of_the_last_process_passes_no_gate_unless_the_baseline_is_its_predecessor() {
    let directory = TempDir::new().unwrap();
    let run = r#""$PROGRAM" --exact program >/dev/null"#;
    let job = format!("CALLS=2 RAWPMC_OUTPUT=out.json sh -c '{run}; cp out.json first.json; {run}; true'");
    expect(&directory, &format!("{job}; cp out.json last.json; gate last.json last.json"), 4, "lacks files");
    expect(&directory, "gate first.json last.json", 0, "work: 2 calls");
    let (_, whole) = shell(&directory, "\"$RAWPMC\" report out.json");
    assert!(whole.contains("work: 4 calls") && !whole.contains("lacks"), "{whole}");
}

#[test]
fn a_result_that_a_later_job_did_not_replace_says_so() {
    for jobs in [&["ranks 2 2", "ranks 0 3"][..], &["ranks 2 2; ranks 0 3"]] {
        let directory = TempDir::new().unwrap();
        jobs.iter().for_each(|job| expect(&directory, job, 0, ""));
        expect(&directory, "\"$RAWPMC\" report out.json", 0, "left from an earlier job");
        expect(&directory, "gate out.json out.json", 4, "out.of-rank-1.json did not replace it");
        expect(
            &directory,
            "ranks 1 1; \"$RAWPMC\" report out.json -o a.json; gate a.json a.json",
            0,
            "2 calls",
        );
    }
}

#[test]
fn files_that_the_user_named_by_process_are_neither_removed_nor_read_as_parts() {
    let directory = TempDir::new().unwrap();
    let first_release = r#"{"format": 1, "machine": {"pid": 77, "unix_time": 1}}"#;
    fs::write(directory.path().join("out.77.json"), first_release).unwrap();
    let script =
        "RAWPMC_OUTPUT=out.%p.json work 5; RAWPMC_OUTPUT=out.json work 2; RAWPMC_OUTPUT=out.%p.json work 5";
    expect(&directory, &format!("{script}; \"$RAWPMC\" report out.json"), 0, "work: 2 calls");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 4);
}
