//! `rawpmc.h` and `rawpmc.hpp`, through programs that need no PMU.

mod support;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::Value;
use support::{PACKAGE, Program, has, library, succeed};

fn header(name: &str) -> String {
    fs::read_to_string(format!("{PACKAGE}/include/{name}")).unwrap()
}

#[test]
fn the_library_exports_what_the_headers_declare_and_nothing_else() {
    if !has("nm") {
        return;
    }
    let headers = [
        "rawpmc.h",
        "rawpmc/inline.h",
        "rawpmc/benchmark.h",
        "rawpmc/sum.h",
        "rawpmc/compat_support.h",
        "rawpmc/markers.h",
        "rawpmc/tlpc.h",
    ]
    .map(header)
    .concat();
    let declarations = headers.split("\nRAWPMC_API ").skip(1);
    let declared: BTreeSet<_> =
        declarations.filter_map(|text| text.split('(').next()?.rsplit([' ', '*', '\n']).next()).collect();
    let (symbols, _) = succeed(Command::new("nm").args(["-D", "--defined-only"]).arg(library()));
    let exported: BTreeSet<_> = symbols.lines().filter_map(|line| line.rsplit(' ').next()).collect();
    assert_eq!(exported, declared);
}

#[test]
fn c_programs_measure_save_and_are_refused_with_a_reason() {
    let Some(program) = Program::build("api.c", &[]) else { return };
    let (stdout, stderr) = succeed(program.command().env("RAWPMC_OUTPUT", "at-exit.json"));
    assert!(stdout.starts_with("before\nPerformance Event") && stdout.ends_with("\nafter\n"), "{stdout}");
    assert_eq!(stderr, "");

    let regions = |file| {
        let text = fs::read_to_string(program.directory().join(file)).unwrap();
        serde_json::from_str::<Value>(&text).unwrap()["regions"].take()
    };
    assert_eq!(regions("one.json")[0]["name"], "say \"nap\"");
    assert_eq!(regions("at-exit.json")[0]["name"], "last");
    assert_eq!(regions("at-exit.json")[1]["process_wide"], true);
}

#[test]
fn every_getter_finds_an_event_by_its_name_its_given_name_and_its_label() {
    let Some(program) = Program::build("names.c", &[]) else { return };
    succeed(&mut program.command());
}

#[test]
fn the_environment_chooses_the_events_of_a_c_program() {
    let Some(program) = Program::build("../../../examples/c/sort.c", &[]) else { return };
    let (stdout, _) = succeed(program.command().arg("100").env("RAWPMC_EVENTS", "Task-Clock"));
    assert!(stdout.contains("CPU Time") && !stdout.contains("Page Faults"), "{stdout}");
}

#[test]
fn cpp_guards_end_their_regions_and_failures_throw() {
    let Some(program) = Program::build("api.cpp", &[]) else { return };
    succeed(&mut program.command());
}

#[test]
fn declared_work_is_saved_with_its_region() {
    for (source, name, total) in
        [("../../../examples/c/work.c", "declared-flops", 10_000_000), ("work.cpp", "declared-elements", 42)]
    {
        let Some(program) = Program::build(source, &[]) else { return };
        succeed(program.command().env("RAWPMC_OUTPUT", "work.csv"));
        let saved = fs::read_to_string(program.directory().join("work.csv")).unwrap();
        assert!(saved.contains(&format!(",count,{name},{total},")), "{saved}");
    }
}

#[test]
fn a_disabled_program_runs_and_refers_to_nothing_in_the_library() {
    for example in ["sort.c", "regions.c", "work.c", "scopes.cpp", "perf_recorder.c"] {
        let source = format!("../../../examples/c/{example}");
        let Some(program) = Program::build(&source, &["-DRAWPMC_DISABLE"]) else { return };
        fs::remove_file(program.directory().join("librawpmc.so.0")).unwrap();
        let (stdout, stderr) = succeed(program.command().arg("100"));
        assert!(!stdout.contains("Back end") && stderr.is_empty(), "{example}: {stdout}{stderr}");
    }
}
