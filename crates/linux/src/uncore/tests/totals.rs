//! What becomes of readings that real machines have given.

use std::sync::Arc;
use std::time::Duration;

use rawpmc_model::Code;
use rawpmc_model::report::Region;
use rawpmc_model::uncore::Counter;

use super::*;
use crate::perf::EventTotals;
use crate::uncore::{Reading, Totals};

const SECOND: u64 = 1_000_000_000;

/// One call that lasts `nanoseconds`. `change` adjusts the end of each counter, which has counted 1,000.
fn measure(machine: &Machine, nanoseconds: u64, change: impl Fn(&Counter, &mut EventTotals)) -> Region {
    let plan = machine.memory();
    let end = |counter: &Counter| {
        let mut totals = EventTotals { count: 1000, enabled: nanoseconds, running: nanoseconds };
        change(counter, &mut totals);
        Some(totals)
    };
    let counters = Vec::from_iter(plan.counters().iter().map(end));
    let start =
        Reading { counters: vec![Some(EventTotals::default()); counters.len()], ..Reading::default() };
    let (mut totals, mut region) = (Totals::new(Arc::new(plan)), Region::default());
    totals.add(&start, &Reading { counters, times: [Duration::from_nanos(nanoseconds); 2] });
    totals.add_to(&mut region);
    region
}

/// Applies `change` to the first channel, which is in socket 0.
fn with_one_channel(machine: &Machine, change: fn(&mut EventTotals)) -> Region {
    measure(machine, SECOND, |counter, totals| {
        if counter.channel == Some(0) {
            change(totals);
        }
    })
}

fn figure(region: &Region, name: &str) -> (u64, Vec<Code>) {
    let value = region.value(name).unwrap_or_else(|| panic!("{region:?}"));
    (value.total, value.marks().iter().map(|mark| mark.code).collect())
}

fn absence(region: &Region) -> Code {
    assert!(region.value("dram-reads").is_none(), "{region:?}");
    region.why_absent("dram-reads").unwrap().code
}

#[test]
fn sound_counters_add_up_with_no_mark() {
    let region = measure(&Machine::genoa(true), SECOND, |_, _| {});
    assert_eq!(figure(&region, "dram-reads"), (12_000, vec![]));
    assert_eq!(figure(&region, "dram-writes-socket1"), (6000, vec![]));
    assert_eq!(figure(&region, "uncore-time"), (SECOND, vec![]));
}

#[test]
fn a_faulty_channel_voids_its_socket_and_the_total_but_not_the_other_socket() {
    let faults: [(fn(&mut EventTotals), _); 5] = [
        (|totals| totals.count = u64::MAX - 5, Code::Unreadable),
        // 64 bytes a count make this 320 GB/s.
        (|totals| totals.count = 5 * SECOND, Code::Unreadable),
        (|totals| (totals.enabled, totals.running) = (SECOND / 2, SECOND / 2), Code::Unreadable),
        (|totals| totals.running = 0, Code::NoCounter),
        (|totals| totals.count = 0, Code::Incomplete),
    ];
    for (fault, code) in faults {
        let region = with_one_channel(&Machine::genoa(true), fault);
        assert_eq!((absence(&region), region.value("dram-reads-socket0")), (code, None));
        assert_eq!(figure(&region, "dram-reads-socket1"), (6000, vec![]));
    }
}

#[test]
fn a_silent_channel_that_may_be_empty_is_a_mark_and_is_not_made_up_for() {
    let region = with_one_channel(&Machine::xeon("icelakex", 12), |totals| totals.count = 0);
    assert_eq!(figure(&region, "dram-reads"), (23_000, vec![Code::Unconfirmed]));
}

#[test]
fn controllers_that_count_nothing_give_no_zero() {
    let silent =
        |nanoseconds| measure(&Machine::xeon("skylakex", 6), nanoseconds, |_, totals| totals.count = 0);
    assert_eq!((absence(&silent(SECOND)), absence(&silent(1000))), (Code::Unreadable, Code::BelowResolution));
}

#[test]
fn a_region_may_have_no_writes() {
    let region = measure(&Machine::genoa(true), SECOND, |counter, totals| {
        totals.count *= u64::from(counter.attributes.config[0] == 0x10a);
    });
    assert_eq!(figure(&region, "dram-writes"), (0, vec![]));
}

#[test]
fn a_short_call_is_marked_and_a_multiplexed_count_is_an_estimate() {
    let short = measure(&Machine::genoa(true), 900_000, |_, _| {});
    assert_eq!(figure(&short, "dram-reads"), (12_000, vec![Code::BelowResolution]));

    let region = with_one_channel(&Machine::genoa(true), |totals| totals.running = SECOND / 4);
    let estimated = |name| region.value(name).unwrap().estimated;
    assert_eq!(figure(&region, "dram-reads").0, 15_000);
    assert_eq!((estimated("dram-reads"), estimated("dram-reads-socket1")), (true, false));
}
