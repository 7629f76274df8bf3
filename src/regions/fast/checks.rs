//! A cheap test that a stretch is clean, which also gives its counts.
//!
//! It passes only what [`Metrics::take_sample`] calls clean, and leaves all else to that function.

use std::array;

use rawpmc_model::record::MOST_COUNTERS;
use rawpmc_read::checks::{ANY_RATE_BITS, APPROACH, Checks, PERF_START, SENTINEL_RATE_BITS};
use rawpmc_read::sys::Reading;

use crate::metrics::{Metrics, Readout};
use crate::sys::pair::Pair;

/// The most counters that the fast form handles.
pub(super) const MOST_FAST: usize = 12;
/// The ticks of a stretch must be below 2^this, which is about 10 ms. So a short region that turns long comes to
/// the notice of `other_threads`. On `perf` each count must be below it too, so that a wrap cannot pass for a count.
const STRETCH_BITS: u32 = 25;
/// A window is a range of 2^this values of a counter.
const WINDOW_BITS: u32 = 36;
/// No counter is in the window that starts here.
const NO_WINDOW: u64 = 1 << 63;

/// The counts of one stretch, then its ticks of the TSC, then zeros. All are below 2^52.
type Counts = [Pair; MOST_FAST / 2 + 1];

/// [`Checks`], in the form that takes the fewest instructions.
#[derive(Debug)]
pub(super) struct FastChecks {
    /// For each counter, the start of a window. No value in it is 0 or near what perf loads into a
    /// counter, so a counter that ends inside its window was neither zeroed nor taken over.
    windows: [Pair; MOST_FAST / 2],
    generation: u64,
    overlong: u64,
    sentinels: [usize; 2],
    /// How many counters there are, or 0 if the fast form cannot be used.
    pub counters: usize,
    pub is_perf: bool,
}

impl FastChecks {
    pub const NONE: Self = Self {
        windows: [Pair::new([NO_WINDOW; 2]); MOST_FAST / 2],
        generation: 0,
        overlong: 0,
        sentinels: [0; 2],
        counters: 0,
        is_perf: false,
    };

    pub fn of(metrics: &Metrics) -> Self {
        match &metrics.counting.readout {
            _ if !metrics.needs_only_readings() => Self::NONE,
            Readout::Raw(checks) => Self::raw(checks).unwrap_or(Self::NONE),
            Readout::Mapped(_) if metrics.slot_count <= MOST_FAST => {
                Self { counters: metrics.slot_count, is_perf: true, ..Self::NONE }
            }
            _ => Self::NONE,
        }
    }

    /// The last stretch's counts, if it is clean. `N` and `PERF` must equal `counters` and `is_perf`.
    #[inline(always)]
    pub fn counts<const N: usize, const PERF: bool>(&self, metrics: &Metrics) -> Option<Counts> {
        let (start, end) = metrics.reader.readings();
        if PERF { perf_row::<N>(start, end) } else { self.raw_row::<N>(start, end) }
    }

    fn raw(checks: &Checks) -> Option<Self> {
        if !(1..=2).contains(&checks.sentinels.count_ones()) {
            return None;
        }
        let (first, last) = (checks.sentinels.trailing_zeros() as usize, checks.sentinels.ilog2() as usize);
        let counters = Some(checks.counters).filter(|&counters| counters <= MOST_FAST)?;
        Some(Self {
            generation: checks.generation,
            // The limit is low enough that a difference which has wrapped below 0 fails the test of its rate.
            overlong: checks.overlong.min(1 << STRETCH_BITS),
            sentinels: [first, last],
            counters,
            ..Self::NONE
        })
    }

    /// Moves the windows to where the counters stand, so that later stretches pass again.
    pub fn renew(&mut self, end: &Reading) {
        if self.counters == 0 || self.is_perf {
            return;
        }
        let window = |slot: usize| {
            let first = end.counts[slot];
            let is_suspect = first == 0
                || first >> 51 != 0
                || (APPROACH.start - (1 << WINDOW_BITS)..PERF_START.end).contains(&first);
            if is_suspect { NO_WINDOW } else { first }
        };
        let window = |slot| if slot < self.counters { window(slot) } else { 0 };
        self.windows = array::from_fn(|pair| Pair::new([window(2 * pair), window(2 * pair + 1)]));
    }

    /// The counts on `raw`, if they are certainly clean. `N` is the number of counters.
    #[inline(always)]
    fn raw_row<const N: usize>(&self, start: &Reading, end: &Reading) -> Option<Counts> {
        if is_refused(start, end) {
            return None;
        }
        let ticks = end.tsc.wrapping_sub(start.tsc);
        if end.token != self.generation.wrapping_add(start.token) || ticks > self.overlong {
            return None;
        }
        // A sentinel must advance. Subtracting 1 turns a count of 0 into one that fails the test of its rate.
        let [first, second] = self.sentinels.map(|slot| {
            end.counts[slot % MOST_COUNTERS].wrapping_sub(start.counts[slot % MOST_COUNTERS]).wrapping_sub(1)
        });
        if (first | second) >> SENTINEL_RATE_BITS > ticks {
            return None;
        }
        let mut offsets = Pair::ZERO;
        for at in 0..N.div_ceil(2) {
            offsets = offsets.or(pair(end, at).wrapping_sub(self.windows[at]));
        }
        let (row, all) = differences::<N>(start, end);
        (offsets.bits() >> WINDOW_BITS == 0 && all >> ANY_RATE_BITS <= ticks).then_some(row)
    }
}

/// The counts on `perf`, if its pages did not change. Their offsets are then the same at both ends.
#[inline(always)]
fn perf_row<const N: usize>(start: &Reading, end: &Reading) -> Option<Counts> {
    if start.token != end.token || start.place != end.place || is_refused(start, end) {
        return None;
    }
    let (row, all) = differences::<N>(start, end);
    ((all | end.tsc.wrapping_sub(start.tsc)) >> STRETCH_BITS == 0).then_some(row)
}

#[inline(always)]
fn is_refused(start: &Reading, end: &Reading) -> bool {
    start.refusal().is_some() || end.refusal().is_some()
}

/// The row, and the bitwise OR of the counts. A counter that has wrapped sets the highest bit.
#[inline(always)]
fn differences<const N: usize>(start: &Reading, end: &Reading) -> (Counts, u64) {
    let (mut row, mut all) = ([Pair::ZERO; MOST_FAST / 2 + 1], Pair::ZERO);
    for (at, counts) in row.iter_mut().enumerate().take(N.div_ceil(2)) {
        *counts = pair(end, at).wrapping_sub(pair(start, at));
        all = all.or(*counts);
    }
    let ticks = end.tsc.wrapping_sub(start.tsc);
    row[N / 2] = Pair::new(if N.is_multiple_of(2) { [ticks, 0] } else { [row[N / 2].lanes()[0], ticks] });
    (row, all.bits())
}

/// Two of the counters. With an odd number of counters, the last pair ends in 0.
#[inline(always)]
fn pair(reading: &Reading, at: usize) -> Pair {
    Pair::new(reading.counts.as_chunks().0[at])
}

#[cfg(test)]
mod tests {
    use proptest::array::uniform3;
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    use super::*;

    const GENERATION: u64 = 2 << 32;

    /// Near each value at which a check changes its mind.
    fn near_an_edge() -> impl Strategy<Value = u64> {
        let edges = vec![0, 1 << 30, APPROACH.start - (1 << 36), APPROACH.start, 1 << 47, PERF_START.end];
        let nudge = |(edge, by): (u64, i64)| edge.wrapping_add_signed(by) % (1 << 48);
        (proptest::sample::select(edges), -3..3_i64).prop_map(nudge)
    }

    fn reading(tsc: u64, token: u64, counts: [u64; 3]) -> Reading {
        let mut reading = Reading::default();
        (reading.tsc, reading.token) = (tsc, token);
        reading.counts[..3].copy_from_slice(&counts);
        reading
    }

    #[test]
    fn the_fast_checks_pass_an_ordinary_sample() {
        let mut fast = FastChecks::raw(&Checks::new(1, GENERATION, &[48; 3], 0b01)).unwrap();
        let (start, end) = (reading(1, 7, [50, 60, 70]), reading(91, GENERATION + 7, [55, 60, 79]));
        fast.renew(&start);
        let row = fast.raw_row::<3>(&start, &end).unwrap();
        assert_eq!([row[0].lanes(), row[1].lanes()], [[5, 0], [9, 90]]);
    }

    #[test]
    fn what_the_fast_checks_pass_the_full_checks_call_clean() {
        let steps = uniform3(prop_oneof![4 => 0..4_u64, 1 => near_an_edge()]);
        let ticks =
            prop_oneof![0..100_u64, (1_u64 << STRETCH_BITS) - 3..(1 << STRETCH_BITS) + 3, near_an_edge()];
        let cases = (uniform3(near_an_edge()), steps, ticks, 0..2_u64);
        let (checks, mut runner) = (Checks::new(1, GENERATION, &[48; 3], 0b10), TestRunner::deterministic());
        let mut passed = 0;
        for _ in 0..20_000 {
            let (first, steps, ticks, switches) = cases.new_tree(&mut runner).unwrap().current();
            let last = array::from_fn(|slot| (first[slot] + steps[slot]) % (1 << 48));
            let (start, end) = (reading(1, 7, first), reading(1 + ticks, GENERATION + 7 + switches, last));
            let mut fast = FastChecks::raw(&checks).unwrap();
            fast.renew(&start);
            if let Some(row) = fast.raw_row::<3>(&start, &end) {
                let condition = checks.judge(&start, &end, &mut [0; 3]);
                assert_eq!(condition, rawpmc_read::Condition::Clean, "{first:?} {steps:?} {ticks}");
                assert_eq!([row[0].lanes(), row[1].lanes()], [[steps[0], steps[1]], [steps[2], ticks]]);
                passed += 1;
            }
        }
        assert!(passed >= 200, "the fast checks passed only {passed} cases");
    }
}
