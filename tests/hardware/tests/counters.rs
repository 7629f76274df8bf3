//! `Counters` and benchmark rows never give a part as the whole.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use hardware_tests::{Machine, Run, move_to, rawpmc, spin, switch_perf_events};
use rawpmc::{Counters, Metrics, Rows, Target, Verdict};

fn open(events: &str, target: Target) -> Counters {
    Metrics::builder().events(events).open_for(target).unwrap()
}

fn instructions(counters: &mut Counters, work: impl FnOnce()) -> Option<u64> {
    counters.start();
    work();
    counters.stop();
    counters.get("instructions")
}

/// Reading by system call adds some.
#[track_caller]
fn assert_counts_a_loop(counters: &mut Counters) {
    let count = instructions(counters, spin::<5_000_000>);
    assert!(count.is_some_and(|count| (10_000_001..10_010_000).contains(&count)), "{counters}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_region_with_a_privileged_program_has_no_counts_and_the_next_one_has() {
    let _machine = Machine::take();
    let directory = tempfile::tempdir().unwrap();
    fs::set_permissions(directory.path(), Permissions::from_mode(0o755)).unwrap();
    let program = directory.path().join("special");
    fs::copy("/bin/true", &program).unwrap();
    let through_a_shell =
        || _ = Command::new("sh").args(["-c", "\"$0\"; :"]).arg(&program).as_nobody().succeeds();
    for target in [Target::ThreadAndChildren, Target::Process(std::process::id())] {
        let mut counters = open("instructions", target);
        fs::set_permissions(&program, Permissions::from_mode(0o4755)).unwrap();
        assert_eq!(instructions(&mut counters, through_a_shell), None, "{target:?}");
        assert!(counters.reason().unwrap().contains("`special`"), "{counters}");
        fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
        assert!(instructions(&mut counters, through_a_shell).is_some() && counters.is_clean(), "{counters}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn with_no_room_for_a_log_only_a_region_that_runs_a_program_is_marked() {
    let _machine = Machine::take();
    let _others: Vec<_> = (0..64).map(|_| open("task-clock", Target::ThreadAndChildren)).collect();
    let mut counters = open("instructions", Target::ThreadAndChildren);
    instructions(&mut counters, || thread::spawn(|| ()).join().unwrap());
    assert_eq!(counters.verdict(), Verdict::Clean);
    instructions(&mut counters, || _ = Command::new("true").succeeds());
    assert_eq!(counters.verdict(), Verdict::Unchecked);
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_region_in_which_prctl_stops_the_events_has_no_counts() {
    let _machine = Machine::take();
    move_to(1);
    for target in [Target::ThreadAndChildren, Target::ThreadOnCpu(1)] {
        let mut counters = open("instructions", target);
        let paused = || {
            switch_perf_events(false);
            spin::<500_000>();
            switch_perf_events(true);
        };
        assert_eq!(instructions(&mut counters, paused), None, "{target:?}");
        assert_counts_a_loop(&mut counters);
        assert_eq!(instructions(&mut counters, || switch_perf_events(false)), None, "{target:?}");
        assert_eq!(instructions(&mut counters, spin::<500_000>), None, "{target:?}");
        switch_perf_events(true);

        let mut table = Vec::new();
        let mut rows = Rows::with(&mut counters).to(&mut table);
        drop((rows.row(1, &[]), paused()));
        drop(rows);
        let table = String::from_utf8(table).unwrap();
        let cell = table.lines().last().unwrap().split_whitespace().nth(2);
        assert!(cell == Some("-") && table.contains("prctl"), "{table}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn instructions_and_cycles_are_exact_although_the_other_events_take_turns() {
    let machine = Machine::take();
    let others: Vec<String> = (1..=10).map(|cmask| format!("branch-misses:c={cmask}")).collect();
    let mut counters = open(&format!("{},cycles,instructions", others.join(",")), Target::ThreadAndChildren);
    for cpu in machine.cpu_of_each_kind() {
        move_to(cpu);
        assert_counts_a_loop(&mut counters);
        let count = instructions(&mut counters, || thread::spawn(spin::<5_000_000>).join().unwrap());
        assert!(count.is_some_and(|count| (10_000_001..10_100_000).contains(&count)), "{counters}");
        let result: serde_json::Value = serde_json::from_str(&counters.report("loop").to_json()).unwrap();
        for event in ["instructions", "cycles"] {
            assert_eq!(result["regions"][0]["values"][event]["estimated"], false, "{counters}");
        }
        assert_eq!(counters.verdict(), Verdict::Unchecked);
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn moving_between_kinds_of_core_leaves_the_counts_exact() {
    let machine = Machine::take();
    let mut counters = open("instructions,branches", Target::ThreadAndChildren);
    let tour = || machine.cpu_of_each_kind().into_iter().chain([0]).for_each(move_to);
    for _ in 0..50 {
        instructions(&mut counters, || thread::scope(|scope| drop((scope.spawn(tour), tour()))));
        assert!(counters.is_clean(), "{counters}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_visit_to_a_set_up_cpu_is_never_exact_and_the_next_region_is() {
    let machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    let crowd: Vec<String> = (1..=10).map(|cmask| format!("branch-misses:c={cmask}")).collect();
    for events in ["instructions".into(), format!("instructions,{}", crowd.join(","))] {
        move_to(0);
        let mut counters = open(&events, Target::ThreadAndChildren);
        let tour = || [0, *machine.cpu_of_each_kind().last().unwrap(), 1, 0].into_iter().for_each(move_to);
        instructions(&mut counters, || thread::scope(|scope| _ = scope.spawn(tour)));
        let result: serde_json::Value = serde_json::from_str(&counters.report("tour").to_json()).unwrap();
        assert_ne!(result["regions"][0]["values"]["instructions"]["estimated"], false, "{counters}");
        assert!(counters.reason().unwrap().contains("CPU 1, which is set up"), "{counters}");
        instructions(&mut counters, tour);
        assert_counts_a_loop(&mut counters);
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_cpu_that_is_set_up_after_the_opening_gives_its_thread_no_count() {
    let _machine = Machine::take();
    move_to(0);
    let mut counters = open("instructions", Target::ThreadOnCpu(1));
    rawpmc("setup -c 1").succeeds();
    assert_eq!(instructions(&mut counters, || [1, 0].into_iter().for_each(move_to)), None);
    assert!(counters.reason().unwrap().contains("CPU 1, which is set up"), "{counters}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_process_opens_while_its_threads_come_and_go() {
    let _machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    let is_done = AtomicBool::new(false);
    let refusal = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| ())));
            }
        });
        let open = || Metrics::builder().events("instructions").open_for(Target::Process(std::process::id()));
        let refusal = (0..10).find_map(|_| open().err());
        is_done.store(true, Ordering::Relaxed);
        refusal
    });
    assert_eq!(refusal, None);
}
