//! The drop-in headers: their layouts on made-up counts, and what they do with no counters.

mod support;

use support::{Program, succeed};

/// The sections that `layouts.cpp` prints.
fn layouts(dialect: Option<&str>) -> Option<Vec<String>> {
    let define = dialect.map(|dialect| format!("-DRAWPMC_PERFEVENT_DIALECT={dialect}"));
    let flags: Vec<&str> = ["made_up_library.cpp"].into_iter().chain(define.as_deref()).collect();
    let (stdout, _) = succeed(&mut Program::build("layouts.cpp", &flags)?.command());
    Some(stdout.split("====\n").map(String::from).collect())
}

const REPORT: [&str; 2] = [
    "cycles, kcycles, instructions, L1-misses, LLC-misses, branch-misses, task-clock,   scale,  IPC, CPUs,  GHz \n",
    "150.00,    1.50,       300.00,      2.50,       0.04,          0.12,      50.00, 1000000, 2.00, 1.00, 3.00 \n",
];

#[test]
fn by_default_the_layouts_are_those_of_maxi_k_and_pmu_metrics() {
    let Some(sections) = layouts(None) else { return };
    let [heading, data] = REPORT;
    assert_eq!(sections[0], REPORT.concat());
    let row = format!("0.500000, scan,       4,     0.05,   50000, {data}");
    assert_eq!(sections[1], format!("    load, name, threads, time sec, time_us, {heading}{row}{row}"));
    assert_eq!(
        sections[3],
        concat!(
            "Total time elapsed (ns): 1250000\n",
            "--\n",
            "Performance Event                       Count                    \n",
            "Instructions Retired                    150000000                \n",
            "A label that is longer than the forty columns 1500000                  \n",
            "Never counted                           n/a                      \n",
        )
    );
}

#[test]
fn the_classic_dialect_has_one_time_column_and_a_vertical_report() {
    let Some(sections) = layouts(Some("classic")) else { return };
    let [heading, data] = REPORT;
    let row = format!("0.500000, scan,       4,     0.05, {data}");
    assert_eq!(sections[1], format!("    load, name, threads, time sec, {heading}{row}{row}"));
    assert_eq!(
        sections[2],
        "cycles        : 150.00\nkcycles       : 1.50\ninstructions  : 300.00\nL1-misses     : 2.50\n\
         LLC-misses    : 0.04\nbranch-misses : 0.12\ntask-clock    : 50.00\nscale         : 1000000\n\
         IPC           : 2.00\nCPUs          : 1.00\nGHz           : 3.00\n\n"
    );
}

#[test]
fn the_early_dialect_has_no_kcycles() {
    let Some(sections) = layouts(Some("early")) else { return };
    assert_eq!(sections[0], REPORT.concat().replace("kcycles, ", "").replace("   1.50, ", ""));
}

#[test]
fn the_short_dialect_keeps_the_order_of_parameters_and_prints_one_heading() {
    let Some(sections) = layouts(Some("short")) else { return };
    let heading = "cycle, kcycle, instr, L1-miss, c-miss, br-miss,   scale,  IPC,  CPU,  GHz \n";
    let data = "  150,   1.50,   300,    2.50,   0.04,    0.12, 1000000, 2.00, 1.00, 3.00 \n";
    assert_eq!(sections[0], [heading, data].concat());
    let row = format!("scan,       4, 0.500000, 0.05, {data}");
    assert_eq!(sections[1], format!("name, threads,     load, time, {heading}{row}{row}"));
}

#[test]
fn with_no_counters_programs_run_on_show_the_time_and_say_why_once() {
    let Some(program) = Program::build("no_counters.cpp", &[]) else { return };
    let (stdout, stderr) = succeed(&mut program.command());
    let (table, blocks) = stdout.split_once("====\n").unwrap();
    let rows: Vec<_> = table.lines().skip(3).collect();
    assert!(!rows.is_empty() && rows.iter().all(|row| row.trim_end().ends_with(" n/a")), "{table}");
    assert_eq!(
        blocks,
        "name, time sec, time_us, \nscan,     0.05,   50000, \ntime sec, time_us \n    0.05,   50000 \n"
    );
    let (of_rdpmc, said): (Vec<_>, Vec<_>) = stderr.lines().partition(|line| line.contains("_rdpmc"));
    assert_eq!((of_rdpmc.len(), said.len()), (1, 2), "{stderr}");
    for (line, header) in said.iter().zip(["metrics.h", "PerfEvent.hpp"]) {
        assert!(line.contains(header) && line.contains("cycles") && line.contains("no counters"), "{line}");
    }
}

#[test]
fn with_no_counters_perf_h_ends_the_program_before_it_can_print_a_count() {
    let Some(program) = Program::build("../../../examples/c/perf_recorder.c", &[]) else { return };
    let output = program.command().output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b""[..]));
    let stderr = String::from_utf8_lossy(&output.stderr);
    let ending = "no counters; try: another back end\nERROR: Couldn't open perf event CACHE_LOADS!\n";
    assert!(stderr.ends_with(ending), "{stderr}");
}

#[test]
fn a_region_of_metrics_h_allocates_nothing_and_a_copy_can_end_it() {
    let Some(program) = Program::build("nested.cpp", &[]) else { return };
    succeed(&mut program.command());
}
