//! Named regions in OpenMP, rayon and MPI programs, whose threads execute 0.8, 1.6 and 2.4 million instructions.

use std::fs;
use std::path::Path;
use std::process::Command;

use hardware_tests::*;
use serde_json::Value;

const TEAM: u64 = 4_800_000;
/// A process-wide region also counts the runtime, which starts the threads and looks for work, and its own readings.
/// A hybrid has twice the descriptors to read. This is still far below any thread's share.
const OVERHEAD: u64 = 150_000;

/// What `command` saves at the path that `to` gives it.
fn saved(mut command: Command, to: impl FnOnce(&mut Command, &Path)) -> Value {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("result.json");
    to(&mut command, &path);
    // Threads that spin while they wait would add to the counts.
    command.env("OMP_WAIT_POLICY", "passive").succeeds();
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn alone(program: Command) -> Value {
    saved(program, |command, path| _ = command.env("RAWPMC_OUTPUT", path))
}

fn under_run(program: &Command) -> Value {
    let report = saved(rawpmc("run -o"), |run, path| {
        run.arg(path).arg("--").arg(program.get_program()).args(program.get_args());
    });
    assert_eq!(report["executions"], 1);
    report
}

fn both_ways(program: impl AsRef<Path>) -> [Value; 2] {
    let command = || Command::new(program.as_ref());
    [alone(command()), under_run(&command())]
}

/// The one region called `name` that is not a thread's part.
#[track_caller]
fn sum<'a>(report: &'a Value, name: &str) -> &'a Value {
    let regions = report["regions"].as_array().unwrap().iter();
    let sums = Vec::from_iter(regions.filter(|region| region["name"] == name && region["thread"].is_null()));
    assert_eq!(sums.len(), 1, "`{name}` in {report}");
    sums[0]
}

#[track_caller]
fn assert_counts(region: &Value, least: u64, more: u64) {
    let value = &region["values"]["instructions"];
    let is_near = value["total"].as_u64().is_some_and(|total| (least..=least + more).contains(&total));
    assert!(is_near && value["estimated"] == false && region["verdicts"]["unchecked"].is_null(), "{region}");
}

fn is_marked(region: &Value) -> bool {
    region["reason_codes"].to_string().contains("other-threads")
}

#[track_caller]
fn assert_whole_team(report: &Value) {
    let (solve, work) = (sum(report, "solve"), sum(report, "work"));
    assert_counts(solve, TEAM, OVERHEAD);
    assert_counts(work, TEAM, 1000);
    let imbalance = work["values"]["instructions"]["imbalance"].as_f64().unwrap();
    assert!((imbalance - 1.5).abs() < 0.001 && work["calls"] == 3, "{work}");
    assert!(solve["process_wide"] == true && !is_marked(solve) && !is_marked(work), "{report}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn an_openmp_team_that_starts_inside_a_process_region_is_counted_whole() {
    let _machine = Machine::take();
    both_ways(built("c/openmp")).iter().for_each(assert_whole_team);
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_process_region_counts_threads_with_no_regions_and_a_plain_region_says_that_it_does_not() {
    let _machine = Machine::take();
    let mut bound = Command::new(built("c/phases"));
    bound.env("OMP_PROC_BIND", "spread");
    for report in both_ways(built("c/phases")).into_iter().chain([alone(bound)]) {
        assert_whole_team(&report);
        assert_counts(sum(&report, "new threads"), TEAM, OVERHEAD);
        assert_counts(sum(&report, "pool"), TEAM, OVERHEAD);
        assert_counts(sum(&report, "main only"), 800_000, OVERHEAD);
        assert!(is_marked(sum(&report, "main only")), "{report}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_rayon_pool_is_counted_whole() {
    let _machine = Machine::take();
    for report in both_ways(env!("CARGO_BIN_EXE_rayon-team")) {
        assert_whole_team(&report);
        assert!(is_marked(sum(&report, "main only")), "{report}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn on_a_set_up_cpu_a_team_has_its_sum_and_a_process_region_says_why_it_has_no_counts() {
    let _machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    let mut pinned = Command::new("taskset");
    pinned.args(["-c", "1"]).arg(built("c/openmp"));
    let report = alone(pinned);
    assert_eq!((&report["backend"], &sum(&report, "work")["calls"]), (&"raw".into(), &3.into()));
    let solve = sum(&report, "solve");
    assert!(solve["values"]["instructions"].is_null() && !solve["values"]["time"].is_null(), "{solve}");
    assert_eq!(solve["unavailable_codes"]["instructions"], "cpu-is-set-up");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_process_region_with_no_counts_takes_none_from_the_next_plain_one() {
    let _machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    let mut pinned = Command::new("taskset");
    pinned.args(["-c", "1"]).arg(built("c/obstacles")).arg("then-plain");
    let report = alone(pinned);
    assert!(sum(&report, "solve")["unavailable"].to_string().contains("try: a plain region"), "{report}");
    let plain = sum(&report, "plain");
    // Another task may have run while it slept.
    if plain["verdicts"]["invalid"].is_null() {
        assert_counts(plain, 1_000_000, 10_000);
    }
}

fn with_obstacle(name: &str) -> Command {
    let mut program = Command::new(built("c/obstacles"));
    program.arg(name);
    program
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_librarys_work_and_older_events_take_nothing_from_a_process_region() {
    let _machine = Machine::take();
    // The older handle keeps the inherited events off its thread for a moment, so the count may be an estimate.
    let older = alone(with_obstacle("older"));
    let count = &sum(&older, "solve")["values"]["instructions"];
    let is_right = count["total"].as_u64().is_some_and(|it| (2_000_000..2_000_000 + OVERHEAD).contains(&it));
    assert!(is_right || count["estimated"] == true, "{count}");
    for report in [alone(with_obstacle("opening")), under_run(&with_obstacle("opening"))] {
        let solve = sum(&report, "solve");
        assert!(solve["values"]["instructions"]["min"].as_u64() >= Some(1_000_000), "{solve}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_process_region_whose_events_are_closed_or_switched_off_has_no_count() {
    let _machine = Machine::take();
    let (off, closed) = (alone(with_obstacle("switching-off")), alone(with_obstacle("closing")));
    for region in [sum(&off, "off for a while"), sum(&off, "off"), sum(&closed, "closed")] {
        assert!(region["values"]["instructions"].is_null(), "{region}");
    }
    assert_eq!(sum(&closed, "closed")["unavailable_codes"]["instructions"], "unreadable");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_process_region_of_many_threads_leaves_the_program_its_descriptors() {
    let _machine = Machine::take();
    let report = alone(with_obstacle("pool"));
    let solve = sum(&report, "solve");
    match solve["values"]["instructions"].is_null() {
        true => assert!(solve["reasons"].to_string().contains("ulimit -n"), "{solve}"),
        false => assert_counts(solve, 1_000_000, OVERHEAD),
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn mpi_ranks_under_run_are_named_by_rank_and_count_their_own_threads() {
    let machine = Machine::take();
    if machine.profile().is_some_and(|profile| profile != "skylake") {
        skip!("the same on every processor");
    } else if !built("c/ranks").exists() {
        skip!("no MPI headers");
    }
    let mut job = Command::new("mpirun");
    job.args("--allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader -n 2".split(' '));
    let report = under_run(job.arg(built("c/ranks")));
    for name in ["pool", "solve", "work"] {
        let region = sum(&report, name);
        assert_counts(region, 3 * TEAM, 2 * OVERHEAD);
        let across = &region["values"]["instructions"]["across"];
        assert_eq!((&across["min_in"], &across["max_in"]), (&"rank 0".into(), &"rank 1".into()));
    }
    let threads = &sum(&report, "work")["values"]["instructions"]["across_threads"];
    assert_eq!((&threads["results"], &threads["min_in"]), (&6.into(), &"rank 0, main".into()));
}
