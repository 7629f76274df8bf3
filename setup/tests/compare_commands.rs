//! How often `compare --commands` executes its commands.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::json;

/// Saves, as the region of a program would be, the file that is next in turn for the side `$1`.
const SCRIPT: &str = r#"echo >>"$1.log"
cp "$1.$(($(wc -l <"$1.log") % 2))" "$(echo "$RAWPMC_RUN_OUTPUT" | sed 's/%p/1/')""#;

/// Compares two commands whose region takes each of two times in turn. Gives the status, the
/// executions of each command, and standard error.
fn compare(old: [u64; 2], new: [u64; 2], options: &str) -> (i32, usize, String) {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    fs::write(path("script"), SCRIPT).unwrap();
    for (name, time) in ["old.0", "old.1", "new.0", "new.1"].into_iter().zip([old, new].concat()) {
        let region =
            json!({"name": "r", "calls": 1, "verdicts": {"clean": 1}, "values": {"time": {"total": time}}});
        let saved = json!({"format": 1, "backend": "clock", "ring": "user", "regions": [region]});
        fs::write(path(name), saved.to_string()).unwrap();
    }
    let output = Command::new(env!("CARGO_BIN_EXE_rawpmc"))
        .args(
            "compare --commands -e page-faults --no-fixed --region r"
                .split(' ')
                .chain(options.split_whitespace()),
        )
        .args(["sh script old", "sh script new"])
        .current_dir(&directory)
        .env_remove("SUDO_UID")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let [old, new] = ["old.log", "new.log"].map(|log| fs::read(path(log)).unwrap_or_default().len());
    assert_eq!(old, new);
    (output.status.code().unwrap(), old, String::from_utf8(output.stderr).unwrap())
}

const NOISY: [u64; 2] = [1000, 1100];

#[test]
fn a_gate_that_can_tell_at_once_gets_no_more_runs() {
    for (new, status) in [(1000, 0), (1200, 3)] {
        let (found, executions, told) = compare([1000; 2], [new; 2], "--fail-above time=5");
        assert_eq!((found, executions), (status, 11), "{told}");
        assert!(told.contains("executed 11 times, and up to 101 while a gate cannot tell"), "{told}");
    }
}

#[test]
fn the_runs_go_on_until_a_gate_can_tell() {
    assert_eq!(compare(NOISY, NOISY, "--fail-above time=5 -r 3 --max-runs 3").0, 4);
    let (status, executions, told) = compare(NOISY, NOISY, "--fail-above time=11 -r 3 --max-runs 100");
    assert!(status == 0 && (5..101).contains(&executions), "{status}, {executions}: {told}");
}

#[test]
fn the_runs_end_at_the_number_that_the_user_was_told() {
    for (options, status, executions) in [
        ("--fail-above time=1", 4, 101),
        ("--fail-above time=1 --max-runs 25", 4, 26),
        ("--fail-above time=1 --max-runs 4", 4, 5),
        ("--fail-above time=1 -r 4", 4, 5),
        ("--fail-above time=1,absent=1", 1, 11),
        ("--fail-above time=1 -r 5 --max-runs 4", 1, 0),
        ("", 0, 11),
    ] {
        let found = compare(NOISY, NOISY, options);
        assert_eq!((found.0, found.1), (status, executions), "{options}: {}", found.2);
    }
}

#[test]
fn three_commands_take_turns_and_are_called_by_their_lines() {
    let directory = tempfile::tempdir().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_rawpmc"))
        .args("compare --commands -r 2 -w 0 --format json".split(' '))
        .args(["a", "b", "c"].map(|name| format!("sh -c 'printf {name} >>log'")))
        .current_dir(&directory)
        .env_remove("SUDO_UID")
        .output()
        .unwrap();
    assert_eq!(fs::read_to_string(directory.path().join("log")).unwrap(), "abccba");
    let document: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(document["variants"], json!(["sh -c 'printf b >>log'", "sh -c 'printf c >>log'"]));
}
