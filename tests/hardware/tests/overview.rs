//! The default table of `rawpmc run`, and its trace, with hardware counts.

use hardware_tests::{Machine, Run, rawpmc, skip};
use serde_json::Value;

const SUBJECT: &str = env!("CARGO_BIN_EXE_run-subject");

#[test]
#[ignore = "needs root and a PMU"]
fn an_exact_run_has_its_ratios_and_no_word_of_warning() {
    let _machine = Machine::take();
    let text = rawpmc("run --").args([SUBJECT, "in-turn", "20", "3"]).succeeds().stderr;
    let heading = text.lines().find(|line| line.starts_with("Region")).unwrap_or_default();
    assert!(["CPUs", "GHz", "IPC"].iter().all(|figure| heading.contains(figure)), "{text}");
    assert!(["switch", "*", "~", "Absent", "Note"].iter().all(|word| !text.contains(word)), "{text}");
    let work = text.lines().find(|line| line.trim_start().starts_with("work")).unwrap();
    let instructions: u64 = work.rsplit("  ").next().unwrap().parse().unwrap();
    assert!(instructions.abs_diff(60_000_000) < 60_000, "{text}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_branch_miss_rate_is_counted_where_it_fits_the_one_execution() {
    let machine = Machine::take();
    // Beside the default events, Skylake and Zen 4 have one counter left at most.
    let fits = match machine.profile().as_deref() {
        Some("skylake" | "zen4") => false,
        Some("alder-lake" | "zen3") => true,
        _ => skip!("it needs to know the number of counters"),
    };
    for options in ["", "-c 1"] {
        let outcome = rawpmc(&format!("run {options} --columns time,branch-miss-rate --"))
            .args([SUBJECT, "regions", "1"])
            .succeeds();
        assert_eq!(outcome.stdout, "done\n");
        assert_eq!(
            outcome.stderr.matches(" %\n").count(),
            if fits { 2 } else { 0 },
            "{options}: {outcome:?}"
        );
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn each_traced_call_has_its_instructions_and_none_of_the_tracing() {
    let _machine = Machine::take();
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("trace.json");
    for options in ["", "-c 1"] {
        rawpmc(&format!("run {options} --trace")).arg(&path).args([SUBJECT, "in-turn", "1", "3"]).succeeds();
        let trace: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let calls =
            Vec::from_iter(trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["name"] == "work"));
        assert_eq!(calls.len(), 3, "{trace}");
        // On `raw`, a call that shared its CPU says so.
        for call in calls.iter().filter(|call| options.is_empty() || call["args"]["verdict"].is_null()) {
            let instructions = call["args"]["instructions"].as_u64().unwrap();
            assert!(
                (1_000_000..1_000_050).contains(&instructions) && call["args"]["ipc"].is_number(),
                "{call}"
            );
        }
    }
}
