//! Work that regions declare.

use std::thread;

use rawpmc::{measure, region, regions_reset, work};

use crate::{alone, found, has_note, passes};

fn declared(title: &str, unit: &str) -> Option<u64> {
    found(title).value(&format!("declared-{unit}")).map(|value| value.total)
}

#[test]
fn work_belongs_to_the_innermost_region_and_to_those_around_it() {
    for size in [10, 20, 60] {
        let _outer = region("working");
        work("flops", 1);
        measure("inner", || (work("FLOPS", size), work("flops", size), work("elements", size)));
        drop(region("idle"));
    }
    assert_eq!(["flops", "elements"].map(|unit| declared("working", unit)), [Some(183), Some(90)]);
    assert_eq!(declared("working > idle", "flops"), None);
    let flops = found("working > inner").value("declared-flops").unwrap();
    assert_eq!((flops.total, flops.min, flops.median, flops.max), (180, Some(20), Some(40), Some(120)));
}

#[test]
fn threads_add_up_and_a_call_that_declares_nothing_did_none() {
    thread::scope(|scope| {
        scope.spawn(|| measure("some work", || work("bytes", 7)));
        scope.spawn(|| measure("some work", || work("bytes", 5)));
        scope.spawn(|| measure("some work", || ()));
    });
    let bytes = found("some work").value("declared-bytes").unwrap();
    assert_eq!((bytes.total, bytes.calls, bytes.min), (12, 3, Some(0)));
}

#[test]
fn work_counts_only_when_the_time_of_its_call_does() {
    measure("unfinished work", || work("flops", 3));
    let outer = region("unfinished work");
    let inner = region("cut short");
    work("flops", 100);
    assert_eq!(declared("unfinished work", "flops"), Some(3));
    drop(outer);
    drop(inner);
    assert_eq!(declared("unfinished work", "flops"), Some(103));
    assert_eq!(declared("unfinished work > cut short", "flops"), None);
}

#[test]
fn an_amount_that_was_negative_gives_no_figure() {
    measure("negative work", || (work("flops", 9), work("flops", (-8_i64).cast_unsigned())));
    assert_eq!(declared("negative work", "flops"), None);
}

#[test]
fn work_that_is_left_out_is_noted_until_a_reset() {
    if let Some(mut command) = alone("work::work_that_is_left_out_is_noted_until_a_reset") {
        passes(&mut command);
        return;
    }
    thread::spawn(|| work("flops", 1)).join().unwrap();
    measure("units", || (0..17).for_each(|unit| work(&format!("u{unit}"), 1)));
    assert!(has_note("no open region") && has_note("more than 16 units"));
    assert_eq!(["u15", "u16"].map(|unit| declared("units", unit)), [Some(1), None]);
    regions_reset();
    measure("units", || work("u0", 5));
    assert!(!has_note("no open region"));
    assert_eq!(["u0", "u1"].map(|unit| declared("units", unit)), [Some(5), None]);
}
