//! The C library and the drop-in headers, through the programs that `../c/Makefile` builds.

use std::process::Command;

use hardware_tests::{Machine, Outcome, Run, built, rawpmc, signature, skip};
use serde_json::Value;

/// A program with its arguments, on `cpus`, with no privilege.
fn on(cpus: &str, program: &str) -> Command {
    let mut words = program.split(' ');
    let mut command = Command::new("taskset");
    command.args(["-c", cpus]).arg(built("c").join(words.next().unwrap())).args(words).as_nobody();
    command
}

fn is_main_machine(machine: &Machine) -> bool {
    machine.profile().is_none_or(|profile| profile == "skylake")
}

/// Those of `gcc-O0`, `clang-O2` and so on for which there was a compiler.
fn builds(machine: &Machine) -> Vec<&'static str> {
    let all = ["gcc-O2", "gcc-O0", "clang-O2", "clang-O0"].into_iter();
    let wanted = all.take(if is_main_machine(machine) { usize::MAX } else { 1 });
    wanted.filter(|build| build.starts_with("gcc") || built(&format!("c/nops-c-{build}")).exists()).collect()
}

#[track_caller]
fn assert_all_count_a_thousand(outcome: &Outcome, what: &str) {
    let counts = outcome.json()["nops"].take();
    assert!(counts.as_array().unwrap().iter().all(|count| count == 1000), "{what}: {counts}");
}

/// The cells under `heading` in the output of `PerfEvent.hpp`.
fn column(output: &str, heading: &str) -> Vec<f64> {
    let mut rows = output.lines().map(|line| line.split(',').map(str::trim).collect::<Vec<_>>());
    let index = rows.next().unwrap().iter().position(|cell| *cell == heading).unwrap();
    rows.map(|row| row[index].parse().unwrap()).collect()
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_thousand_nops_count_a_thousand_and_reading_costs_at_most_a_hundred() {
    let machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    for build in builds(&machine) {
        let c = on("1", &format!("nops-c-{build}")).succeeds();
        assert_all_count_a_thousand(&c, build);
        let figures = c.json();
        assert_eq!(figures["raw"], 1);
        assert!(figures["refusals"].as_u64().unwrap() < 100, "{build}: {figures}");
        assert!(build.ends_with("O0") || figures["cost"].as_u64().unwrap() <= 100, "{build}: {figures}");
        assert_all_count_a_thousand(&on("1", &format!("nops-cpp-{build}")).succeeds(), build);
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_thousand_nops_count_a_thousand_through_perf_too() {
    let mut machine = Machine::take();
    if !is_main_machine(&machine) {
        skip!("the same on every processor");
    }
    machine.set_paranoid(2);
    let outcome = on("1", "nops-cpp-gcc-O2").succeeds();
    assert_all_count_a_thousand(&outcome, "perf");
    assert_eq!(outcome.stderr.matches("only user mode is counted").count(), 1, "{outcome:?}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_sort_prints_the_six_rows_after_setup_sh() {
    let machine = Machine::take();
    if machine.profile().as_deref() != Some("skylake") {
        skip!("the expected counts are the emulated Skylake's");
    }
    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../setup/setup.sh"))
        .args(["-c", "1", "--allow", "nobody"])
        .succeeds();
    let outcome = on("1", "metrics_sort 20000").succeeds();
    let lines: Vec<_> = outcome.stdout.lines().collect();
    assert!(lines[0].starts_with("Total time elapsed (ns): "), "{outcome:?}");
    assert_eq!(lines[1..3], ["--", &format!("{:40}{:25}", "Performance Event", "Count")]);
    let expected = [
        ("Instructions Retired", 1),
        ("Core Cycles", 3),
        ("TSC Reference Cycles", 2),
        ("LLC (L3) Misses", signature(0x412e, 0)),
        ("L2 Misses", signature(0x3f24, 0)),
        ("L1 Misses (L2 References)", signature(0xff24, 0)),
    ];
    assert_eq!(lines.len(), 3 + expected.len());
    let count = |line: &str| line[40..].trim_end().parse::<f64>().unwrap();
    for (line, (label, per_instruction)) in lines[3..].iter().zip(expected) {
        assert_eq!((line[..40].trim_end(), line.len()), (label, 65));
        // An interrupt between two reads is counted by one and not by the other.
        let ratio = count(line) / count(lines[3]) / per_instruction as f64;
        assert!((0.98..1.02).contains(&ratio), "{outcome:?}");
    }
    assert!(outcome.stderr.lines().all(|line| line.contains("disturbed")), "{outcome:?}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_region_that_leaves_the_set_up_cpu_has_no_counts_and_the_next_one_has() {
    let machine = Machine::take();
    if machine.profile().as_deref() != Some("skylake") {
        skip!("the expected figures are the emulated Skylake's");
    }
    rawpmc("setup -c 1").succeeds();
    let outcome = Command::new(built("c/wandering")).succeeds();
    let lines: Vec<_> = outcome.stdout.lines().collect();
    assert_eq!(lines[..5], ["counted", "absent", "absent", "counted", "read"]);
    assert_eq!(outcome.stderr.matches("ran on CPU 0").count(), 1, "{outcome:?}");
    let [ipc, watts] = [lines[5], lines[6]].map(|line| line.parse::<f64>().unwrap());
    assert!((ipc - 1.0 / 3.0).abs() < 0.01 && watts > 30.0, "{outcome:?}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_block_over_more_threads_counts_more_instructions_under_one_heading() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    machine.set("/proc/sys/kernel/nmi_watchdog", "0");
    let user = on("0-3", "perfevent_threads 100000").succeeds();
    let instructions = column(&user.stdout, "instructions");
    assert_eq!(column(&user.stdout, "threads"), [1.0, 2.0, 3.0, 4.0]);
    for (threads, count) in (1..).zip(&instructions) {
        assert!((count / instructions[0] / f64::from(threads) - 1.0).abs() < 0.1, "{user:?}");
    }
    assert!(column(&user.stdout, "kcycles").iter().all(|count| count.is_nan()), "{user:?}");
    assert_eq!(user.stderr.matches("only user mode").count(), 1, "{user:?}");

    if is_main_machine(&machine) {
        machine.set_paranoid(1);
        let both = on("0-3", "perfevent_threads 100000").env("RAWPMC_EVENTS", "branches").succeeds();
        assert!(column(&both.stdout, "kcycles").iter().all(|&count| count > 0.0), "{both:?}");
        assert_eq!(both.stderr, "");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn perf_h_counts_nothing_while_its_thread_is_on_another_cpu() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let elsewhere = on("0", "recorder 1").succeeds();
    assert_eq!(elsewhere.stdout, "[0, 0, 0]\n");
    assert!(elsewhere.stderr.contains("taskset -c 1"), "{elsewhere:?}");
    for recorder in ["recorder 1", "recorder -1"] {
        let there = on("1", recorder).succeeds();
        assert!(there.json()[2].as_u64().unwrap() > 100_000 && there.stderr.is_empty(), "{there:?}");
    }
}

#[test]
#[ignore = "needs root and a machine with no PMU"]
fn no_pmu_programs_show_the_time_and_say_once_what_is_missing() {
    let _machine = Machine::take();
    for (program, time) in
        [("metrics_sort 2000", "Total time elapsed"), ("perfevent_threads 1000", "time_us")]
    {
        let outcome = on("0-3", program).succeeds();
        assert!(outcome.stdout.contains(time), "{outcome:?}");
        assert!(outcome.stderr.lines().count() == 1 && outcome.stderr.contains("no PMU"), "{outcome:?}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn perfevent_counts_instructions_exactly_beside_the_watchdog() {
    let mut machine = Machine::take();
    machine.set_paranoid(1);
    let counts = on("1", "perfevent_exact loop").env("RAWPMC_RING", "user").succeeds().json();
    assert!((20_000_001.0..20_010_000.0).contains(&counts["instructions"].as_f64().unwrap()), "{counts}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn perfevent_counts_what_the_kernel_means_by_a_type_and_config() {
    let mut machine = Machine::take();
    // The encodings are those of Linux's tables for the last-level cache's misses and the data TLB's loads.
    let (cache_misses, tlb_loads) = match machine.profile().as_deref() {
        Some("skylake" | "alder-lake") => (0x412e, 0x81d0),
        Some("zen4") => (0x0964, 0xff45),
        _ => skip!("it needs the emulator's rule"),
    };
    machine.set_paranoid(2);
    machine.set("/proc/sys/kernel/nmi_watchdog", "0");
    let counts = on("1", "perfevent_exact 3 0x3").succeeds().json();
    for (name, encoding) in [("LLC-misses", cache_misses), ("own", tlb_loads)] {
        let each = counts[name].as_f64().unwrap() / counts["instructions"].as_f64().unwrap();
        assert!((each / signature(encoding, 0) as f64 - 1.0).abs() < 1e-3, "{name}: {counts}");
    }
    let minor_faults = on("1", "perfevent_exact 1 5").succeeds().json();
    assert!(minor_faults["own"].is_number(), "{minor_faults}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn perfevent_has_no_counts_of_a_block_that_ran_a_privileged_program() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let directory = tempfile::tempdir().unwrap();
    let program = directory.path().join("special");
    std::fs::copy("/bin/true", &program).unwrap();
    Command::new("chmod").arg("711").arg(directory.path()).arg(&program).succeeds();
    let outcome = on("1", "perfevent_exact system").arg(&program).succeeds();
    assert!(outcome.json()["instructions"].is_null() && outcome.stderr.contains("`special`"), "{outcome:?}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_benchmark_counts_one_iteration_exactly_with_as_many_passes_as_it_takes() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    for build in builds(&machine) {
        let figures = on("1", &format!("benchmarks-{build}")).succeeds().json();
        for name in ["function", "lambda"] {
            assert_eq!(figures[name], 1000, "{build}: {figures}");
        }
        assert_eq!(figures["element"], 10, "{build}");
        if machine.profile().is_some() {
            assert_eq!(figures["twelfth"], 1000 * signature(0x0c24, 0), "{build}");
        }
    }
}

/// The rows of `google.cpp` with these events, and what it said on standard error.
fn google(filter: &str, events: &str) -> (Vec<Value>, String) {
    let program = format!("google --benchmark_format=json --benchmark_filter={filter}");
    let outcome = on("0-1", &program).env("RAWPMC_EVENTS", events).succeeds();
    (outcome.json()["benchmarks"].as_array().unwrap().clone(), outcome.stderr)
}

#[test]
#[ignore = "needs root and a PMU"]
fn google_benchmark_shows_the_instructions_of_an_iteration_with_any_threads_and_no_paused_work() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let (rows, _) = google(".", "instructions");
    assert_eq!(rows.len(), 4);
    for row in rows {
        // The loop decrements and jumps. Around a pause, the compiler may also load a register or two.
        let slack = if row["name"].as_str().unwrap().starts_with("paused") { 2.5 } else { 0.01 };
        assert!((row["instructions"].as_f64().unwrap() - 1002.0).abs() <= slack, "{row}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn google_benchmark_marks_every_count_that_took_turns() {
    let mut machine = Machine::take();
    if machine.profile().is_none() {
        skip!("the counts follow the emulator's rule");
    }
    machine.set_paranoid(2);
    let events = Vec::from_iter((1..=12).map(|umask| format!("r{umask:02x}24")));
    let (rows, stderr) = google("nops", &events.join(","));
    assert!(stderr.contains("~ marks a doubt"), "{stderr}");
    assert!(events.iter().any(|event| rows[0][format!("~{event}")].is_number()), "{}", rows[0]);
    for row in rows {
        for (event, umask) in events.iter().zip(1..) {
            let exact = 1002.0 * signature(umask << 8 | 0x24, 0) as f64;
            assert!(row[event].as_f64().is_none_or(|count| (count / exact - 1.0).abs() < 1e-4), "{row}");
        }
    }
}
