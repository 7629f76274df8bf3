//! C and C++ programs that were written for the last release must still link and run.

mod support;

use std::fs;
use std::process::Command;

use support::{PACKAGE, Program, has, library, succeed};

/// Record `symbols.txt` again at each release: `nm -D --defined-only -j librawpmc.so | LC_ALL=C sort`.
#[test]
fn every_released_symbol_is_exported() {
    if !has("nm") {
        return;
    }
    let (exported, _) = succeed(Command::new("nm").args(["-D", "--defined-only", "-j"]).arg(library()));
    for symbol in fs::read_to_string(format!("{PACKAGE}/tests/symbols.txt")).unwrap().lines() {
        assert!(exported.lines().any(|line| line == symbol), "{symbol} is gone");
    }
}

/// `perf_recorder.c` needs counters, so `compat.rs` runs it to see it refused.
#[test]
fn the_examples_build_and_run() {
    for (example, words) in [
        ("sort.c", "Time: "),
        ("regions.c", "by columns"),
        ("scopes.cpp", "Back end clock"),
        ("metrics_sort.cpp", "Performance Event"),
        ("perfevent_threads.cpp", "threads"),
    ] {
        let Some(program) = Program::build(&format!("../../../examples/c/{example}"), &[]) else { return };
        let (stdout, stderr) = succeed(program.command().arg("1000"));
        assert!(stdout.contains(words) || stderr.contains(words), "{example}: {stdout}{stderr}");
    }
}
