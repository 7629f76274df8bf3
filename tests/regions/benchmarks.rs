//! Rows and micro-benchmarks, on software events.

use std::hint::black_box;
use std::time::Duration;

use nix::time::ClockId;
use rawpmc::{Metrics, Rows, Target};

use crate::support::skip_without_perf;

#[test]
fn rows_share_a_heading_until_their_columns_change() {
    if skip_without_perf() {
        return;
    }
    let mut counters = Metrics::builder().events("task-clock").open_for(Target::ThreadAndChildren).unwrap();
    let mut table = Vec::new();
    let mut rows = Rows::with(&mut counters).to(&mut table);
    drop(rows.row(1, &[("name", &"one\nline")]));
    rows.row(1, &[("name", &"two")]).set_scale(20);
    drop(rows.row(0, &[("size", &3)]));
    drop(rows);
    let table = String::from_utf8(table).unwrap();
    let lines = table.lines().filter(|line| !line.starts_with('#'));
    let starts: Vec<Vec<&str>> = lines.map(|line| line.split_whitespace().take(2).collect()).collect();
    assert_eq!(
        starts,
        [["name", "scale"], ["one\\nline", "1"], ["two", "20"], ["size", "scale"], ["3", "0"]]
    );
    assert_eq!(table.matches("also count instructions, cycles\n").count(), 1, "{table}");
}

#[test]
fn a_benchmark_gives_the_faults_of_one_iteration() {
    /// Above the size up to which malloc keeps freed memory.
    const FRESH: usize = 64 << 20;
    let result = Metrics::builder().events("page-faults").benchmark(|| {
        let mut memory = vec![0_u8; FRESH];
        (1..=10).for_each(|part| black_box(&mut memory)[part * (4 << 20)] = 1);
    });
    let result = result.unwrap();
    // One more is for malloc's own header.
    assert!((10.0..=11.0).contains(&result.get("PAGE-FAULTS").unwrap()), "{result}");
    assert_eq!((result.passes(), result.get("cycles")), (1, None));
}

#[test]
fn a_benchmark_refuses_a_misspelt_event_and_energy() {
    let refusal = |builder: rawpmc::Builder| builder.benchmark(|| ()).unwrap_err().to_string();
    assert!(refusal(Metrics::builder().events("page-fautls")).contains("page-faults"));
    assert!(refusal(Metrics::builder().energy(true)).contains("too short for RAPL"));
}

#[test]
fn a_benchmark_says_that_it_lacks_the_work_of_other_threads() {
    let work = || {
        let used = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
        while used() < Duration::from_millis(5) {}
    };
    // On a very busy machine the other thread gets too little of the time.
    let is_noted = |_| {
        let result = rawpmc::benchmark(|| std::thread::spawn(work).join()).unwrap();
        result.to_string().contains("other threads worked meanwhile")
    };
    assert!((0..20).any(is_noted));
}
