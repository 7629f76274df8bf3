//! The headers for benchmarks, through programs that need no PMU.

mod support;

use std::io::{self, Write};
use std::path::Path;

use serde_json::Value;
use support::{Program, succeed};

/// The first cells of each line that is not a remark.
fn rows(output: &str, cells: usize) -> Vec<String> {
    let lines = output.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| Vec::from_iter(line.split_whitespace().take(cells)).join(" ")).collect()
}

#[test]
fn c_counts_one_call_and_prints_rows_under_one_heading() {
    let Some(program) = Program::build("benchmark.c", &[]) else { return };
    let (stdout, _) = succeed(&mut program.command());
    assert_eq!(rows(&stdout, 2), ["name scale", "first 7", "second 8"]);
}

#[test]
fn cpp_passes_an_exception_on_and_prints_only_whole_blocks() {
    let Some(program) = Program::build("benchmark.cpp", &[]) else { return };
    let (stdout, _) = succeed(&mut program.command());
    assert_eq!(rows(&stdout, 3), ["name share scale", "moved 0.5 42"]);
}

#[test]
fn the_example_runs_and_prints_nothing_when_disabled() {
    for (flags, prints) in [(&[][..], true), (&["-DRAWPMC_DISABLE"], false)] {
        let Some(program) = Program::build("../../../examples/c/benchmarks.cpp", flags) else { return };
        let (stdout, _) = succeed(&mut program.command());
        assert_eq!((stdout.contains("Per Element"), stdout.contains("100000")), (prints, prints), "{stdout}");
    }
}

#[test]
fn google_benchmark_gets_the_counts_of_a_timed_iteration_or_an_error() {
    if !Path::new("/usr/include/benchmark/benchmark.h").exists() {
        let _ = write!(io::stdout(), "SKIPPED (no google/benchmark) ");
        return;
    }
    let Some(program) = Program::build("google.cpp", &["-Wshadow", "-lbenchmark"]) else { return };
    let (stdout, stderr) = succeed(program.command().arg("--benchmark_format=json"));
    let rows = serde_json::from_str::<Value>(&stdout).unwrap()["benchmarks"].take();
    let [counted @ .., misspelt, semicolon] = &rows.as_array().unwrap()[..] else { panic!("{rows}") };
    assert_eq!(counted.len(), 4);
    for row in counted {
        // The first iteration may also fault its code in.
        assert!((row["page-faults"].as_f64().unwrap() - 1.0).abs() < 0.02, "{row}");
        assert!(row["cycles"].is_null(), "{row}");
    }
    assert_eq!(counted[1]["own"], 4.0);
    assert_eq!(stderr.matches("Absent: instructions").count(), 1, "{stderr}");
    assert!(misspelt["error_message"].is_string(), "{misspelt}");
    assert!(semicolon["error_message"].as_str().unwrap().contains("no semicolon"), "{semicolon}");
}
