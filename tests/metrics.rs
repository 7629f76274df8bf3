//! What `Metrics` promises on any machine, with or without a PMU.

#![allow(unsafe_code)]

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::num::NonZeroUsize;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous};
use rawpmc::{Backend, Counters, ErrorKind, Metrics, Target, Verdict, metrics_end, metrics_start};

struct CountingAllocator;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

const PAGE: usize = 4096;

/// Memory that nothing has touched, in small pages.
fn fresh_pages(count: usize) -> &'static mut [u8] {
    let length = NonZeroUsize::new(count * PAGE).unwrap();
    // SAFETY: the mapping is new, zeroed and never unmapped.
    unsafe {
        let writable = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let start = mmap_anonymous(None, length, writable, MapFlags::MAP_PRIVATE).unwrap();
        let _ = madvise(start, length.get(), MmapAdvise::MADV_NOHUGEPAGE);
        std::slice::from_raw_parts_mut(start.as_ptr().cast(), length.get())
    }
}

fn touch(pages: &mut [u8]) {
    std::hint::black_box(pages).iter_mut().step_by(PAGE).for_each(|byte| *byte = 1);
}

#[test]
fn touching_a_thousand_fresh_pages_counts_a_thousand_faults() {
    let mut metrics = Metrics::builder().events("Page-Faults").open().unwrap();
    // The first round also faults in the test's own code.
    for pages in [fresh_pages(2), fresh_pages(1000)] {
        metrics_start(&mut metrics);
        touch(pages);
        metrics_end(&mut metrics);
    }
    assert_eq!(metrics.get("page-faults"), Some(1000));
}

/// Counters of this thread and its children. `None` only if the kernel forbids perf altogether.
fn following(events: &str) -> Option<Counters> {
    let open = || Metrics::builder().events(events).open_for(Target::ThreadAndChildren).unwrap();
    (!support::skip_without_perf()).then(open)
}

#[test]
fn faults_of_child_threads_are_counted_through_perf() {
    let Some(mut counters) = following("page-faults") else { return };
    let pages = [fresh_pages(1000), fresh_pages(1000)];
    counters.start();
    thread::scope(|scope| pages.map(|pages| drop(scope.spawn(|| touch(pages)))));
    counters.stop();
    assert!((2000..2100).contains(&counters.get("page-faults").unwrap()), "{counters}");
}

#[test]
fn a_sleep_is_switched_and_its_time_agrees_with_the_system_clock() {
    let mut metrics = Metrics::builder().events("context-switches,task-clock").open().unwrap();
    let outer = Instant::now();
    metrics_start(&mut metrics);
    let inner = Instant::now();
    thread::sleep(Duration::from_millis(30));
    let inner = inner.elapsed();
    metrics_end(&mut metrics);
    assert!((inner.mul_f64(0.99)..outer.elapsed().mul_f64(1.01)).contains(&metrics.elapsed().unwrap()));
    assert_eq!(metrics.verdict(), Verdict::Switched);
    assert!(metrics.get("context-switches") >= Some(1) && metrics.get("task-clock") < metrics.get("time"));
}

#[test]
fn start_and_end_do_not_allocate() {
    let mut metrics = Metrics::builder().energy(true).open().unwrap();
    let before = ALLOCATIONS.get();
    metrics_start(&mut metrics);
    metrics_end(&mut metrics);
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn energy_that_is_absent_has_a_caveat_whatever_the_cause() {
    let mut metrics = Metrics::builder().energy(true).open().unwrap();
    assert!(metrics.joules("package").is_none() && metrics.energy_caveat("package").is_some());
    metrics_start(&mut metrics);
    metrics_end(&mut metrics);
    assert!(metrics.joules("package").is_some() || metrics.energy_caveat("package").is_some(), "{metrics}");
}

#[test]
fn there_is_no_value_until_a_region_has_ended() {
    let mut metrics = Metrics::new().unwrap();
    let is_empty = |metrics: &Metrics| metrics.get("time").is_none() && metrics.verdict() == Verdict::Invalid;
    assert!(is_empty(&metrics));
    metrics_end(&mut metrics);
    assert!(is_empty(&metrics));
    metrics_start(&mut metrics);
    assert!(is_empty(&metrics));
    metrics_end(&mut metrics);
    assert!(!is_empty(&metrics));
    assert_eq!(metrics.get("no-such-event"), None);
}

#[test]
fn the_clock_names_the_counters_that_it_lacks_and_refuses_those_asked_for() {
    let clock = || Metrics::builder().backend(Backend::Clock);
    let metrics = clock().open().unwrap();
    assert!(metrics.get("instructions").is_none() && metrics.to_string().contains("instructions"));
    assert_eq!(clock().events("instructions").open().unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(Metrics::builder().events("page-fualts").open().unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_process_that_does_not_exist_is_named() {
    for id in [0, u32::MAX, 0x7fff_fff0] {
        let error = Metrics::builder().open_for(Target::Process(id)).unwrap_err();
        assert_eq!(error.to_string(), format!("there is no process or thread {id}"));
    }
}

#[test]
fn a_cpu_that_does_not_exist_is_named() {
    for cpu in [8191, usize::MAX] {
        let error = Metrics::builder().open_for(Target::ThreadOnCpu(cpu)).unwrap_err();
        assert!(error.to_string().starts_with(&format!("there is no CPU {cpu}\n")), "{error}");
    }
}

#[test]
fn faults_inside_system_calls_are_counted_or_said_not_to_be() {
    let Some(mut counters) = following("page-faults") else { return };
    let (mut zeros, pages) = (File::open("/dev/zero").unwrap(), fresh_pages(1000));
    counters.start();
    zeros.read_exact(pages).unwrap();
    counters.stop();
    let (are_missed, table) = (counters.get("page-faults").unwrap() < 1000, counters.to_string());
    assert_eq!(table.contains("Page Faults (user)"), are_missed, "{table}");
    assert_eq!(table.contains("perf_event_paranoid=1"), are_missed, "{table}");
}

#[test]
fn counters_that_were_never_started_are_invalid() {
    let Some(mut counters) = following("cpu/task-clock,name=busy/") else { return };
    counters.stop();
    assert_eq!(
        (counters.verdict(), counters.get("busy"), counters.elapsed()),
        (Verdict::Invalid, None, None)
    );
    assert!(!counters.is_clean() && counters.reason().unwrap().contains("start, then stop"));
    counters.start();
    counters.stop();
    assert!(counters.is_clean() && counters.reason().is_none() && counters.get("busy") > Some(0));
    assert_eq!(counters.report("it").total("it", "busy"), counters.get("busy"));
}

#[cfg(feature = "report")]
#[test]
fn a_failed_save_gives_the_words_of_the_system_and_no_temporary_name() {
    let error = Metrics::new().unwrap().report("it").save("/nope/e.json").unwrap_err().to_string();
    assert!(error.starts_with("cannot write /nope/e.json: No such file or directory"), "{error}");
    assert!(!error.contains(".rawpmc-"), "{error}");
}
