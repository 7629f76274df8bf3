//! Regions in parallel programs. Page faults stand for work, since every machine counts them.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use nix::time::ClockId;
use rawpmc::{
    Code, Metrics, Verdict, measure, process_region, process_region_start, region, region_stop,
    regions_report, regions_reset,
};

use crate::{alone, found, passes};

/// Runs `body` in a process of its own, whose regions count page faults.
fn in_own_process(test: &str, body: impl FnOnce()) {
    if let Some(mut command) = alone(&format!("parallel::{test}")) {
        return drop(passes(&mut command));
    }
    nix::sys::prctl::set_thp_disable(true).unwrap();
    Metrics::builder().events("page-faults").regions().install().unwrap();
    body();
}

fn fault(pages: usize) {
    // The allocator maps so large a block afresh.
    let mut memory = vec![0_u8; 64 << 20];
    memory.chunks_mut(4096).skip(1).take(pages).for_each(|page| black_box(page)[0] = 1);
}

/// Uses this much CPU time.
fn compute(milliseconds: u64) {
    let used = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let end = used() + Duration::from_millis(milliseconds);
    while used() < end {}
}

#[track_caller]
fn assert_faults(title: &str, pages: u64) {
    let faults = found(title).value("page-faults").unwrap().total;
    assert!((pages..pages + 300).contains(&faults), "{title}: {faults}");
}

fn is_marked(title: &str) -> bool {
    found(title).reasons().iter().any(|reason| reason.code == Code::OtherThreads)
}

#[test]
fn a_process_region_counts_a_pool_and_new_threads_and_the_region_around_it_does_not() {
    in_own_process(
        "a_process_region_counts_a_pool_and_new_threads_and_the_region_around_it_does_not",
        || {
            let barrier = Barrier::new(2);
            thread::scope(|scope| {
                scope.spawn(|| {
                    fault(5000);
                    (0..2).for_each(|_| _ = barrier.wait());
                    fault(2000);
                    barrier.wait();
                });
                barrier.wait();
                let _outer = region("outer");
                process_region_start("solve");
                barrier.wait();
                measure("own", || fault(1000));
                thread::spawn(|| fault(4000)).join().unwrap();
                barrier.wait();
                region_stop("solve").unwrap();
            });
            assert_faults("outer > solve", 7000);
            assert_faults("outer > solve > own", 1000);
            assert_faults("outer", 1000);
            assert!(found("outer > solve").is_process_wide() && !found("outer").is_process_wide());
            assert!(!is_marked("outer > solve"));
        },
    );
}

#[test]
fn every_call_of_a_process_region_counts_all_threads() {
    in_own_process("every_call_of_a_process_region_counts_all_threads", || {
        for _ in 0..10 {
            let _region = process_region("phase");
            thread::spawn(|| fault(500)).join().unwrap();
        }
        let faults = found("phase").value("page-faults").unwrap();
        assert!(faults.calls == 10 && faults.min >= Some(500) && faults.median < Some(550), "{faults:?}");
    });
}

#[test]
fn a_process_region_has_the_work_that_any_thread_declares_meanwhile() {
    in_own_process("a_process_region_has_the_work_that_any_thread_declares_meanwhile", || {
        for _ in 0..2 {
            let _region = process_region("solve");
            rawpmc::work("flops", 1);
            thread::spawn(|| rawpmc::work("Flops", 20)).join().unwrap();
            thread::spawn(|| measure("inner", || rawpmc::work("flops", 300))).join().unwrap();
        }
        let report = regions_report();
        assert_eq!(
            ["solve", "inner"].map(|title| report.total(title, "declared-flops")),
            [Some(642), Some(600)]
        );
        assert!(!crate::has_note("left out"), "{report}");
    });
}

#[test]
fn a_process_region_that_two_threads_are_in_at_once_counts_their_work_once() {
    in_own_process("a_process_region_that_two_threads_are_in_at_once_counts_their_work_once", || {
        let on_another_thread = |name| {
            let call = move || {
                let _region = process_region(name);
                fault(1000);
            };
            thread::spawn(call).join().unwrap();
        };
        let region = process_region("solve");
        ["solve", "another name"].into_iter().for_each(on_another_thread);
        drop(region);
        on_another_thread("solve");
        assert_faults("solve", 3000);
        assert_faults("another name", 1000);
        assert_eq!((found("solve").calls(), found("solve").calls_with(Verdict::Invalid)), (3, 1));
    });
}

#[test]
fn a_name_in_both_forms_keeps_the_first_and_the_other_calls_are_invalid() {
    drop(process_region("first process-wide"));
    drop(region("first process-wide"));
    (0..5).for_each(|_| drop(region("first of one thread")));
    drop(process_region("first of one thread"));
    for (title, is_process_wide) in [("first process-wide", true), ("first of one thread", false)] {
        let region = found(title);
        assert_eq!((region.is_process_wide(), region.calls_with(Verdict::Invalid)), (is_process_wide, 1));
    }
}

#[test]
fn a_team_has_one_sum_and_an_imbalance_wherever_its_first_thread_was() {
    in_own_process("a_team_has_one_sum_and_an_imbalance_wherever_its_first_thread_was", || {
        let work = |pages| measure("work", || measure("work", || fault(pages)));
        thread::scope(|scope| {
            for (name, pages) in [("middle", 4000), ("most", 6000)] {
                thread::Builder::new().name(name.into()).spawn_scoped(scope, move || work(pages)).unwrap();
            }
            measure("load", || work(1000));
            measure("solve", || measure("step", || work(1000)));
        });
        let report = regions_report();
        let sums = report.regions().filter(|it| it.thread().is_none() && it.title().ends_with("work"));
        assert_eq!(
            Vec::from_iter(sums.map(|it| (it.title(), it.calls()))),
            [("work".into(), 4), ("work > work".into(), 4)]
        );
        assert_faults("work", 12_000);
        assert!((found("work").imbalance("page-faults").unwrap() - 1.5).abs() < 0.02, "{report}");
        assert!(report.regions().any(|it| it.title().starts_with("solve > step > work [")), "{report}");

        let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
        let sum = json["regions"].as_array().unwrap().iter().find(|it| it["name"] == "work").unwrap();
        let faults = &sum["values"]["page-faults"];
        assert_eq!(
            (&faults["across_threads"]["results"], &faults["across_threads"]["max_in"]),
            (&3.into(), &"most".into())
        );
        assert!(faults["across"].is_null(), "{faults}");
        assert!(
            report.to_string().contains("Total of Each Thread") && report.to_csv().contains(",imbalance,")
        );
    });
}

#[test]
fn only_a_region_that_lacks_the_work_of_other_threads_says_so() {
    in_own_process("only_a_region_that_lacks_the_work_of_other_threads_says_so", || {
        let share = |work: fn()| {
            thread::scope(|scope| {
                scope.spawn(work);
                work();
            });
        };
        measure("serial", || compute(20));
        measure("around", || share(|| compute(50)));
        measure("around a team", || share(|| measure("team", || compute(50))));
        thread::scope(|scope| {
            scope.spawn(|| measure("pair", || compute(50)));
            measure("pair", || measure("inside the pair", || compute(50)));
        });
        (0..5).for_each(|_| drop(region("short at first")));
        measure("short at first", || share(|| compute(50)));
        assert_eq!(["around", "around a team", "short at first"].map(is_marked), [true; 3]);
        assert_eq!(["serial", "team", "pair", "pair > inside the pair"].map(is_marked), [false; 4]);
        assert_eq!(found("around").calls_with(Verdict::Unchecked), 0);

        regions_reset();
        thread::sleep(Duration::from_millis(20));
        measure("around", || compute(20));
        assert!(!is_marked("around"));
    });
}
