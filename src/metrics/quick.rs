//! What named regions need of a [`Metrics`], chiefly a shortcut through its checks.
//!
//! The shortcut passes only samples that [`Metrics::take_sample`] calls clean, and leaves all others to it.

use std::array;

use rawpmc_model::record::MOST_COUNTERS;
use rawpmc_read::checks::{ANY_RATE_BITS, APPROACH, Checks, PERF_START, SENTINEL_RATE_BITS};
use rawpmc_read::sys::{ReadFn, Reading};

use super::Metrics;
use super::parts::Counters;
use crate::sys::pair::Pair;

/// The most counters for which there is a shortcut.
pub(crate) const MOST_QUICK: usize = 12;
/// Less than half the range of the narrowest counter, so that no sign is in doubt.
const PERF_BITS: u32 = 31;
const WINDOW_BITS: u32 = 36;
/// No counter is in the window that starts here.
const NO_WINDOW: u64 = 1 << 63;

/// The differences of the counters, then that of the TSC, then zeros.
pub(crate) type Row = [Pair; MOST_QUICK / 2 + 1];

/// [`Checks`], in the form that takes the fewest instructions.
#[derive(Debug)]
pub(crate) struct Shortcut {
    /// By slot, the first of 2^36 values that are neither 0 nor near what perf loads.
    windows: [Pair; MOST_QUICK / 2],
    generation: u64,
    overlong: u64,
    sentinels: [usize; 2],
    /// 0 where there is no shortcut.
    pub counters: usize,
    pub is_perf: bool,
}

impl Shortcut {
    pub const NONE: Self = Self {
        windows: [Pair::new([NO_WINDOW; 2]); MOST_QUICK / 2],
        generation: 0,
        overlong: 0,
        sentinels: [0; 2],
        counters: 0,
        is_perf: false,
    };

    fn raw(checks: &Checks) -> Option<Self> {
        let (first, last) = match checks.sentinels[..] {
            [only] => (only, only),
            [first, last] => (first, last),
            _ => return None,
        };
        let counters = Some(checks.masks.len()).filter(|&counters| counters <= MOST_QUICK)?;
        Some(Self {
            generation: checks.generation,
            // Low enough that no difference which has wrapped below 0 passes for a fast one.
            overlong: checks.overlong.min(u64::MAX >> ANY_RATE_BITS >> 1),
            sentinels: [first, last],
            counters,
            ..Self::NONE
        })
    }

    /// Moves the windows to where the counters stand.
    fn follow(&mut self, end: &Reading) {
        let window = |slot: usize| {
            let first = end.counts[slot];
            let is_odd = first == 0
                || first >> 51 != 0
                || (APPROACH.start - (1 << WINDOW_BITS)..PERF_START.end).contains(&first);
            if is_odd { NO_WINDOW } else { first }
        };
        let window = |slot| if slot < self.counters { window(slot) } else { 0 };
        self.windows = array::from_fn(|pair| Pair::new([window(2 * pair), window(2 * pair + 1)]));
    }

    /// `raw`'s differences, if they are plainly clean. `N` is the number of counters.
    #[inline(always)]
    fn raw_row<const N: usize>(&self, start: &Reading, end: &Reading) -> Option<Row> {
        let ticks = end.tsc.wrapping_sub(start.tsc);
        if end.token != self.generation.wrapping_add(start.token) || ticks > self.overlong {
            return None;
        }
        // A count of 0 wraps, and so is too fast.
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

/// `perf`'s differences, if its pages did not change, and with them their offsets.
#[inline(always)]
fn perf_row<const N: usize>(start: &Reading, end: &Reading) -> Option<Row> {
    if start.token != end.token || start.place != end.place {
        return None;
    }
    let (row, all) = differences::<N>(start, end);
    ((all | end.tsc.wrapping_sub(start.tsc)) >> PERF_BITS == 0).then_some(row)
}

/// The row, and the bits that are set in any counter's difference. A wrap sets the highest.
#[inline(always)]
fn differences<const N: usize>(start: &Reading, end: &Reading) -> (Row, u64) {
    let (mut row, mut all) = ([Pair::ZERO; MOST_QUICK / 2 + 1], Pair::ZERO);
    for (at, counts) in row.iter_mut().enumerate().take(N.div_ceil(2)) {
        *counts = pair(end, at).wrapping_sub(pair(start, at));
        all = all.or(*counts);
    }
    let ticks = end.tsc.wrapping_sub(start.tsc);
    row[N / 2] = Pair::new(if N.is_multiple_of(2) { [ticks, 0] } else { [row[N / 2].lanes()[0], ticks] });
    (row, all.bits())
}

/// Slots that no routine writes are 0.
#[inline(always)]
fn pair(reading: &Reading, at: usize) -> Pair {
    Pair::new(reading.counts.as_chunks().0[at])
}

impl Metrics {
    #[inline(always)]
    pub(crate) fn read_fns(&self) -> (ReadFn, ReadFn) {
        self.reader.read_fns()
    }

    /// How many slots of a sample are in use.
    pub(crate) fn slot_count(&self) -> usize {
        self.details.slot_count
    }

    /// How many of them are hardware counters. They come first.
    pub(crate) fn hardware_slots(&self) -> usize {
        self.details.hardware_slots
    }

    pub(crate) fn absent(&self) -> &[rawpmc_model::event::Absent] {
        &self.details.selection.absent
    }

    pub(crate) fn shortcut(&self) -> Shortcut {
        match &self.details.counters {
            _ if self.reader.syscall_readings().has_counts() || self.details.has_unconfirmed => None,
            Counters::Raw(checks) => Shortcut::raw(checks),
            Counters::Mapped(_) if self.slot_count() <= MOST_QUICK => {
                Some(Shortcut { counters: self.slot_count(), is_perf: true, ..Shortcut::NONE })
            }
            _ => None,
        }
        .unwrap_or(Shortcut::NONE)
    }

    /// The last region by way of `shortcut`, with its `counters` and `is_perf` as constants. All are below 2^52.
    #[inline(always)]
    pub(crate) fn quick_row<const N: usize, const PERF: bool>(&self, shortcut: &Shortcut) -> Option<Row> {
        let (start, end) = self.reader.readings();
        if start.refusal().is_some() || end.refusal().is_some() {
            return None;
        }
        if PERF { perf_row::<N>(start, end) } else { shortcut.raw_row::<N>(start, end) }
    }

    /// Prepares `shortcut` for the regions after one that it did not pass.
    #[inline]
    pub(crate) fn renew(&self, shortcut: &mut Shortcut) {
        if shortcut.counters > 0 && !shortcut.is_perf {
            shortcut.follow(self.reader.readings().1);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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
    fn the_shortcut_passes_an_ordinary_sample() {
        let mut shortcut = Shortcut::raw(&Checks::new(1, GENERATION, &[48; 3], vec![0])).unwrap();
        let (start, end) = (reading(1, 7, [50, 60, 70]), reading(91, GENERATION + 7, [55, 60, 79]));
        shortcut.follow(&start);
        let row = shortcut.raw_row::<3>(&start, &end).unwrap();
        assert_eq!([row[0].lanes(), row[1].lanes()], [[5, 0], [9, 90]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(5000))]
        #[test]
        fn what_the_shortcut_passes_the_full_checks_call_clean(
            first in proptest::array::uniform3(near_an_edge()),
            steps in proptest::array::uniform3(prop_oneof![4 => 0..4_u64, 1 => near_an_edge()]),
            ticks in prop_oneof![0..100_u64, near_an_edge()],
            switches in 0..2_u64,
        ) {
            let checks = Checks::new(1, GENERATION, &[48; 3], vec![1]);
            let last = array::from_fn(|slot| (first[slot] + steps[slot]) % (1 << 48));
            let (start, end) = (reading(1, 7, first), reading(1 + ticks, GENERATION + 7 + switches, last));
            let mut shortcut = Shortcut::raw(&checks).unwrap();
            shortcut.follow(&start);
            if let Some(row) = shortcut.raw_row::<3>(&start, &end) {
                prop_assert_eq!(checks.judge(&start, &end, &mut [0; 3]), rawpmc_read::Condition::Clean);
                prop_assert_eq!([row[0].lanes(), row[1].lanes()], [[steps[0], steps[1]], [steps[2], ticks]]);
            }
        }
    }
}
