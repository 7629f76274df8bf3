//! What named regions need of a [`Metrics`], chiefly a shortcut through `raw`'s checks.
//!
//! The shortcut passes only samples that [`RawChecks::judge`] calls clean, and leaves all others to it.

use std::array;

use super::Metrics;
use super::parts::Counters;
use super::raw_checks::{ANY_RATE_BITS, APPROACH, PERF_START, RawChecks, SENTINEL_RATE_BITS};
use crate::record::MOST_COUNTERS;
use crate::sys::pair::Pair;
use crate::sys::reader::{Door, Reading};

/// The most counters for which there is a shortcut.
pub(crate) const MOST_QUICK: usize = 12;
const WINDOW_BITS: u32 = 36;
/// No counter is in the window that starts here.
const NO_WINDOW: u64 = 1 << 63;

/// The differences of the counters, then that of the TSC, then zeros.
pub(crate) type Row = [Pair; MOST_QUICK / 2 + 1];

/// [`RawChecks`], in the form that takes the fewest instructions.
#[derive(Debug)]
pub(crate) struct Shortcut {
    /// By slot, the first of 2^36 values that are neither 0 nor near what perf loads.
    windows: [Pair; MOST_QUICK / 2],
    generation: u64,
    overlong: u64,
    sentinels: [u8; 2],
    /// 0 where there is no shortcut.
    pub counters: usize,
}

impl Shortcut {
    pub const NONE: Self = Self {
        windows: [Pair::new([NO_WINDOW; 2]); MOST_QUICK / 2],
        generation: 0,
        overlong: 0,
        sentinels: [0; 2],
        counters: 0,
    };

    fn new(checks: &RawChecks) -> Option<Self> {
        let (first, last) = match checks.sentinels[..] {
            [only] => (only, only),
            [first, last] => (first, last),
            _ => return None,
        };
        Some(Self {
            generation: checks.generation,
            // Low enough that no difference which has wrapped below 0 passes for a fast one.
            overlong: checks.overlong.min(u64::MAX >> ANY_RATE_BITS >> 1),
            sentinels: [first.try_into().ok()?, last.try_into().ok()?],
            counters: Some(checks.masks.len()).filter(|&counters| counters <= MOST_QUICK)?,
            ..Self::NONE
        })
    }

    /// Moves the windows to where the counters stand.
    fn follow(&mut self, end: &Reading) {
        let window = |slot: usize| {
            let first = end.counts[slot];
            let is_odd = first == 0 || (APPROACH.start - (1 << WINDOW_BITS)..PERF_START.end).contains(&first);
            if is_odd { NO_WINDOW } else { first }
        };
        let window = |slot| if slot < self.counters { window(slot) } else { 0 };
        self.windows = array::from_fn(|pair| Pair::new([window(2 * pair), window(2 * pair + 1)]));
    }

    /// The differences, if they are plainly clean. `N` is `self.counters`.
    #[inline(always)]
    fn row<const N: usize>(&self, start: &Reading, end: &Reading) -> Option<Row> {
        let ticks = end.tsc.wrapping_sub(start.tsc);
        if start.refusal().is_some()
            || end.refusal().is_some()
            || end.token != self.generation.wrapping_add(start.token)
            || ticks > self.overlong
        {
            return None;
        }
        for slot in self.sentinels.map(|slot| usize::from(slot) % MOST_COUNTERS) {
            if end.counts[slot].wrapping_sub(start.counts[slot]).wrapping_sub(1) >> SENTINEL_RATE_BITS > ticks
            {
                return None;
            }
        }
        let mut row = [Pair::ZERO; MOST_QUICK / 2 + 1];
        let (mut beyond, mut all) = (Pair::ZERO, Pair::ZERO);
        for (pair, counts) in row.iter_mut().enumerate().take(N.div_ceil(2)) {
            let of = |reading: &Reading| Pair::new(reading.counts.as_chunks().0[pair]);
            *counts = of(end).wrapping_sub(of(start));
            beyond = beyond.or(of(end).wrapping_sub(self.windows[pair]));
            all = all.or(*counts);
        }
        row[N / 2] = Pair::new(if N.is_multiple_of(2) { [ticks, 0] } else { [row[N / 2].lanes()[0], ticks] });
        (beyond.bits() >> WINDOW_BITS == 0 && all.bits() >> ANY_RATE_BITS <= ticks).then_some(row)
    }
}

impl Metrics {
    #[inline(always)]
    pub(crate) fn doors(&self) -> (Door, Door) {
        self.reader.doors()
    }

    /// How many slots of a sample are in use.
    pub(crate) fn slot_count(&self) -> usize {
        self.details.slot_count
    }

    /// How many of them are hardware counters. They come first.
    pub(crate) fn hardware_slots(&self) -> usize {
        self.details.hardware_slots
    }

    pub(crate) fn absent(&self) -> &[crate::event::Absent] {
        &self.details.selection.absent
    }

    pub(crate) fn shortcut(&self) -> Shortcut {
        match &self.details.counters {
            Counters::Raw(checks) if !self.reader.outside().has_counts() => Shortcut::new(checks),
            _ => None,
        }
        .unwrap_or(Shortcut::NONE)
    }

    /// The last region by way of `shortcut`, which has `N` counters.
    #[inline(always)]
    pub(crate) fn quick_row<const N: usize>(&self, shortcut: &Shortcut) -> Option<Row> {
        let (start, end) = self.reader.readings();
        shortcut.row::<N>(start, end)
    }

    /// Prepares `shortcut` for the regions after one that it did not pass.
    #[inline]
    pub(crate) fn renew(&self, shortcut: &mut Shortcut) {
        if shortcut.counters > 0 {
            shortcut.follow(self.reader.readings().1);
        }
    }
}
