//! All of the reader that runs without a PMU: taking readings of the clock, judging readings, and finding an event.
//!
//! CI simulates this, and fails if it takes more instructions than at the last commit that changed this file. So
//! to accept a rise, say here why it is worth it.

use std::hint::black_box;

use rawpmc_read::checks::Checks;
use rawpmc_read::names::find_named;
use rawpmc_read::sys::{Reader, Reading, Routines, SyscallReadings};
use rawpmc_read::{Condition, record};

const REGIONS: u32 = 100_000;
const EVENTS: [&str; 3] = ["instructions", "cycles", "ref-cycles"];

struct NoSystemCalls;

impl SyscallReadings for NoSystemCalls {
    fn before(&mut self) {}
    fn after(&mut self) {}
}

fn main() {
    let mut reader = Reader::new(Routines::clock().expect("a page can be mapped"), NoSystemCalls, false);
    let checks = Checks::new(0, record::GENERATION_STEP, &[48; EVENTS.len()], 1);
    let [start, end] = [1000, 3000].map(|count| {
        let mut reading = Reading::default();
        (reading.tsc, reading.token) = (count, record::GENERATION_STEP);
        reading.counts.fill(count);
        reading
    });
    let mut counts = [0; EVENTS.len()];
    for _ in 0..REGIONS {
        reader.start();
        reader.end();
        assert_eq!(black_box(&checks).judge(&start, &end, &mut counts), Condition::Clean);
        let slot = find_named(0..EVENTS.len(), black_box("cycles"), |&slot| (EVENTS[slot], ""));
        assert_eq!(slot.map(|slot| counts[slot]), Some(2000));
    }
}
