//! What concerns the whole process: its settings, memory, forks and exit.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::{fs, process};

use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork};
use rawpmc::{Metrics, measure, region, regions_report};

use crate::{alone, found, has_note, passes};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn a_region_that_has_been_seen_allocates_nothing() {
    let call = || measure("quiet", || drop(region("inside")));
    call();
    let before = ALLOCATIONS.get();
    (0..5000).for_each(|_| call());
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn ten_thousand_regions_keep_their_own_calls() {
    if let Some(mut command) = alone("process::ten_thousand_regions_keep_their_own_calls") {
        return drop(passes(&mut command));
    }
    for number in (0..10_000).chain((0..10_000).step_by(2)) {
        drop(region(&format!("a common beginning, {number}, and a common end")));
    }
    let calls: Vec<u64> = regions_report().regions().map(|region| region.calls()).collect();
    assert_eq!(calls, [2, 1].repeat(5000));
}

#[test]
fn ten_times_the_calls_take_no_more_memory() {
    if let Some(mut command) = alone("process::ten_times_the_calls_take_no_more_memory") {
        return drop(passes(&mut command));
    }
    let kilobytes_after = |calls| {
        (0..calls).for_each(|_| drop(region("many")));
        let status = fs::read_to_string("/proc/self/smaps_rollup").unwrap();
        let line = status.lines().find(|line| line.starts_with("Anonymous:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    let calls = if cfg!(debug_assertions) { 30_000 } else { 1_000_000 };
    let (few, many) = (kilobytes_after(calls), kilobytes_after(9 * calls));
    // A rare slow call may touch one more page of a histogram. A word for each call would be megabytes.
    assert!(many <= few + 256, "{few} KiB, then {many} KiB");
    assert_eq!(found("many").calls(), 10 * calls);
}

#[test]
fn every_sample_is_kept_on_request_and_faults_are_counted() {
    if let Some(mut command) = alone("process::every_sample_is_kept_on_request_and_faults_are_counted") {
        return drop(passes(&mut command));
    }
    let choose = |events| Metrics::builder().events(events).regions().keep_samples(true).install();
    assert!(choose("page-fautls").unwrap_err().to_string().contains("page-faults"));
    choose("page-faults").unwrap();
    nix::sys::prctl::set_thp_disable(true).unwrap();
    let mut memory = vec![0_u8; 64 << 20];
    let mut pages = memory.chunks_mut(4096).skip(1);
    for call in 0..3000 {
        measure("touch", || pages.by_ref().take(call % 3).for_each(|page| black_box(page)[0] = 1));
    }
    let region = found("touch");
    let faults = region.value("page-faults").unwrap();
    assert!(faults.samples[3..] == [0, 1, 2].repeat(999), "{:?}", &faults.samples[..30]);
    assert!(region.value("time").unwrap().is_exact);
    assert!(choose("page-faults").unwrap_err().to_string().contains("cannot change"));
}

#[test]
fn a_misspelt_event_is_told_once_and_the_program_runs_on() {
    if let Some(mut command) = alone("process::a_misspelt_event_is_told_once_and_the_program_runs_on") {
        let err = passes(command.env("RAWPMC_EVENTS", "page-fautls"));
        return assert_eq!(err.matches("rawpmc: error:").count(), 1, "{err}");
    }
    std::thread::spawn(|| drop(region("timed"))).join().unwrap();
    drop(region("timed"));
    assert!(found("timed").value("time").is_some() && has_note("page-fautls"));
}

#[test]
fn a_builder_that_ignores_the_environment_keeps_its_own_choices() {
    if let Some(mut command) = alone("process::a_builder_that_ignores_the_environment_keeps_its_own_choices")
    {
        return drop(passes(command.env("RAWPMC_EVENTS", "context-switches")));
    }
    let counted = |builder: rawpmc::Builder| {
        let mut metrics = builder.open().unwrap();
        rawpmc::metrics_start(&mut metrics);
        rawpmc::metrics_end(&mut metrics);
        ["page-faults", "context-switches"].map(|event| metrics.get(event).is_some())
    };
    let builder = Metrics::builder().events("page-faults");
    assert_eq!(counted(builder.clone()), [false, true]);
    assert_eq!(counted(builder.clone().ignore_environment()), [true, false]);

    builder.ignore_environment().regions().install().unwrap();
    drop(region("chosen"));
    assert_eq!(found("chosen").values().next().unwrap().name, "page-faults");
}

#[test]
fn parent_and_forked_child_each_save_their_own_regions_at_exit() {
    if let Some(mut command) = alone("process::parent_and_forked_child_each_save_their_own_regions_at_exit") {
        let directory = tempfile::tempdir().unwrap();
        passes(
            command
                .current_dir(&directory)
                .env("RAWPMC_OUTPUT", "out.json")
                .env("RAWPMC_RUN_OUTPUT", "run-%p"),
        );
        let contents = |entry: fs::DirEntry| {
            let json: serde_json::Value = serde_json::from_slice(&fs::read(entry.path()).unwrap()).unwrap();
            let names = json["regions"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
            let file =
                entry.file_name().to_str().unwrap().replace(&json["machine"]["pid"].to_string(), "PID");
            format!("{file}: {}", names.collect::<Vec<_>>().join(" "))
        };
        let mut files: Vec<String> = fs::read_dir(&directory).unwrap().flatten().map(contents).collect();
        files.sort();
        let expected =
            ["out.PID.json: child", "out.json: before open", "run-PID: before open", "run-PID: child"];
        return assert_eq!(files, expected);
    }
    drop(region("before"));
    let mut open = Some(region("open"));
    for has_regions in [true, false] {
        // SAFETY: the only other thread waits for this test, and holds no lock.
        match unsafe { fork() }.unwrap() {
            ForkResult::Parent { child } => drop(waitpid(child, None).unwrap()),
            ForkResult::Child => {
                let own = has_regions.then(|| region("child"));
                drop((open.take(), own));
                process::exit(0);
            }
        }
    }
}

#[test]
fn a_file_that_cannot_be_written_at_exit_is_told_of() {
    if let Some(mut command) = alone("process::a_file_that_cannot_be_written_at_exit_is_told_of") {
        let directory = tempfile::tempdir().unwrap();
        let err = passes(command.env("RAWPMC_OUTPUT", directory.path().join("missing/out.json")));
        return assert!(err.contains("cannot write") && err.contains("try:"), "{err}");
    }
    drop(region("lost"));
}
