//! Where the command's output goes, and what `run` says of regions that never reached it.

use std::env;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

use nix::sys::signal::{Signal, raise};
use nix::unistd::Uid;
use serde_json::Value;

const NOBODY: u32 = 65534;

/// `rawpmc run ARGUMENTS -- true`, in `directory`.
fn run(directory: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
    command
        .arg("run")
        .args(arguments.split(' '))
        .args(["--", "true"])
        .current_dir(directory)
        .output()
        .unwrap()
}

#[track_caller]
fn saves(directory: &Path, arguments: &str, file: &str) {
    let output = run(directory, arguments);
    assert!(output.status.success(), "{output:?}");
    let result: Value = serde_json::from_slice(&fs::read(directory.join(file)).unwrap()).unwrap();
    assert_eq!(result["regions"][0]["name"], "total");
}

/// The option with which the command writes as an ordinary user.
fn unprivileged() -> &'static str {
    if Uid::effective().is_root() { "--user 65534 " } else { "" }
}

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_dangling_link_is_written_through_and_a_hard_link_stays_one() {
    let scratch = tempfile::tempdir().unwrap();
    let path = |name| scratch.path().join(name);
    symlink("target.json", path("link.json")).unwrap();
    saves(scratch.path(), "-o link.json", "target.json");
    assert!(path("link.json").is_symlink());
    fs::write(path("first.json"), "x".repeat(100_000)).unwrap();
    fs::hard_link(path("first.json"), path("second.json")).unwrap();
    saves(scratch.path(), "-o first.json", "second.json");
}

#[test]
fn a_writable_file_is_saved_in_a_read_only_directory_and_a_read_only_file_is_refused() {
    let scratch = tempfile::tempdir().unwrap();
    for (name, mode) in [("open.json", 0o666), ("closed.json", 0o444)] {
        fs::write(scratch.path().join(name), "old").unwrap();
        set_mode(scratch.path().join(name), mode);
    }
    set_mode(&scratch, 0o555);
    saves(scratch.path(), &format!("{}-o open.json", unprivileged()), "open.json");
    set_mode(&scratch, 0o777);
    assert_eq!(run(scratch.path(), &format!("{}-o closed.json", unprivileged())).status.code(), Some(1));
    assert_eq!(fs::read(scratch.path().join("closed.json")).unwrap(), b"old");
}

#[test]
fn a_file_keeps_its_owner_and_mode_whoever_saves() {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("out.json");
    fs::write(&file, "old").unwrap();
    set_mode(&scratch, 0o777);
    if !Uid::effective().is_root() {
        return write!(io::stdout(), "SKIPPED (needs root) ").unwrap();
    }
    for (owner, mode, saver) in [(NOBODY, 0o600, "root"), (0, 0o646, "65534")] {
        chown(&file, Some(owner), Some(owner)).unwrap();
        set_mode(&file, mode);
        saves(scratch.path(), &format!("--user {saver} -o out.json"), "out.json");
        let after = file.metadata().unwrap();
        assert_eq!((after.uid(), after.gid(), after.mode() & 0o7777), (owner, owner, mode));
    }
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 1);
}

#[test]
fn a_dash_is_standard_output() {
    let scratch = tempfile::tempdir().unwrap();
    let output = run(scratch.path(), "--format json -o -");
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["regions"][0]["name"], "total");
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);
}

#[test]
fn run_names_each_process_whose_regions_are_missing() {
    const THIS_TEST: &str = "run_names_each_process_whose_regions_are_missing";
    if let Ok(ending) = env::var("SAVING_TEST_ENDING") {
        drop(rawpmc::region("work"));
        return match &ending[..] {
            "signal" => raise(Signal::SIGKILL).unwrap(),
            "exec" => panic!("{}", Command::new("true").exec()),
            _ => (),
        };
    }
    let notes = |script: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
        let script = format!("{script} \"$0\" --exact {THIS_TEST} >/dev/null 2>&1; true");
        command.args(["run", "--format", "json", "--", "sh", "-c", &script]).arg(env::current_exe().unwrap());
        serde_json::from_slice::<Value>(&command.output().unwrap().stderr).unwrap()["notes"].to_string()
    };
    assert!(!notes("SAVING_TEST_ENDING=return").contains("missing"));
    // A limit of 0 on the size of files stands for a full disk.
    for script in
        ["SAVING_TEST_ENDING=signal", "SAVING_TEST_ENDING=exec", "ulimit -f 0; SAVING_TEST_ENDING=return"]
    {
        let notes = notes(script);
        assert!(notes.contains("missing: process ") && notes.contains("(saving-"), "{script}: {notes}");
    }
}

#[test]
fn a_file_of_another_job_is_not_added_to_the_result_beside_it() {
    let scratch = tempfile::tempdir().unwrap();
    let save = |name: &str, machine: Value| {
        let regions = [serde_json::json!({"name": "work", "calls": 1, "values": {"time": {"total": 1}}})];
        let result = serde_json::json!({"format": 1, "backend": "clock", "ring": "user", "machine": machine, "regions": regions});
        fs::write(scratch.path().join(name), result.to_string()).unwrap();
    };
    let calls = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
        let output = command.args(["report", "--format", "json", "out.json"]).current_dir(&scratch).output();
        serde_json::from_slice::<Value>(&output.unwrap().stdout).unwrap()["regions"][0]["calls"].as_u64()
    };
    let part = |pid: u32, began: u64, saved: u64| serde_json::json!({"pid": pid, "job": {"output": "out.json", "began": began, "saved": saved}});
    save("out.of-rank-1.json", part(11, 1000, 1005));
    save("out.of-rank-2.json", part(2, 990, 999));
    save("out.of-rank-3.json", part(33, 1500, 1501));
    save("out.json", part(10, 1000, 1006));
    assert_eq!(calls(), Some(2));
    // As `Report::save` writes it.
    save("out.json", serde_json::json!({"program": "p", "pid": 20, "unix_time": 2000}));
    assert_eq!(calls(), Some(1));
}

#[test]
fn each_execution_under_run_replaces_the_last_ones_own_output() {
    if env::var_os("RAWPMC_OUTPUT").is_some() {
        return drop(rawpmc::region("work"));
    }
    let scratch = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
    command.args(["run", "-r", "3", "--"]).arg(env::current_exe().unwrap()).arg("each_execution_under_run");
    assert!(
        command.env("RAWPMC_OUTPUT", "out.json").current_dir(&scratch).output().unwrap().status.success()
    );
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 1);
}

#[test]
fn a_comparison_that_is_named_html_is_a_page() {
    let scratch = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
    command.args("compare --commands -r 2 -o out.html true true".split(' ')).current_dir(&scratch);
    assert!(command.output().unwrap().status.success());
    assert!(fs::read_to_string(scratch.path().join("out.html")).unwrap().starts_with("<!DOCTYPE html>"));
}
