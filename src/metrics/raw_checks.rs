//! Judging two raw readings. Ring 3 cannot see the selectors, so it must go by the counts.

use std::cell::Cell;
use std::ops::Range;

use super::other_tasks::OtherTasks;
use super::sample::{Condition, Sample, longest_region};
use crate::event::{Counter, Source};
use crate::processor::Vendor;
use crate::record::{GENERATION_STEP, HOLDER_DIED, PRELOAD, Programmed, Record};
use crate::sys::rdpmc::cpu_of;
use crate::sys::reader::Reading;

/// perf loads a counter that it takes with -(2^47 - 1), and counts up from there.
pub(super) const PERF_START: Range<u64> = 1 << 47..(1 << 47) + (1 << 36);
/// A counter that gets there honestly comes through here first.
pub(super) const APPROACH: Range<u64> = (1 << 47) - (1 << 40)..1 << 47;
/// While some counter is still below this, the set-up is too young for another to be at 2^47.
const YOUNG: u64 = PRELOAD + (1 << 40);

// A reload moves a counter by about 2^47, so these bounds can be very loose, as they must be under
// an emulator: 2^10 instructions or cycles per tick of the TSC, and 2^20 of anything else.
pub(super) const SENTINEL_RATE_BITS: u32 = 10;
pub(super) const ANY_RATE_BITS: u32 = 20;

/// What a counter of user-mode instructions or cycles shows: that the counters ran at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sentinel {
    Instructions,
    Cycles,
}

impl Sentinel {
    pub fn of(record: &Record, counter: &Programmed, vendor: Vendor) -> Option<Self> {
        let event = &record.selection.events[counter.event];
        let Source::Hardware(encoding) = event.source else { return None };
        let sentinel = match (counter.counter, encoding.config, vendor) {
            (Counter::Fixed(0), ..) | (_, 0xc0, _) => Self::Instructions,
            (Counter::Fixed(1), ..) | (_, 0x3c, Vendor::Intel) | (_, 0x76, Vendor::Amd) => Self::Cycles,
            _ => return None,
        };
        event.ring.counts_user().then_some(sentinel)
    }
}

pub(super) struct RawChecks {
    pub cpu: usize,
    pub generation: u64,
    /// By slot.
    pub masks: Vec<u64>,
    pub sentinels: Vec<usize>,
    /// A region this long may hide a second wrap.
    pub overlong: u64,
    /// `None` for a set-up that keeps no log of switches.
    pub other_tasks: Option<OtherTasks>,
    /// Bit `n` is set once slot `n` has been seen on its way to [`PERF_START`].
    approached: Cell<u32>,
}

impl RawChecks {
    /// `sentinels` are slots.
    pub fn new(cpu: usize, generation: u64, widths: &[u8], sentinels: Vec<usize>) -> Self {
        let masks: Vec<u64> = widths.iter().map(|&width| u64::MAX >> (64 - width)).collect();
        let overlong = masks.iter().min().map_or(u64::MAX, |&mask| longest_region(mask));
        Self { cpu, generation, masks, sentinels, overlong, other_tasks: None, approached: Cell::new(0) }
    }

    /// Fills in the hardware slots. `sample.ticks` is already set.
    #[inline]
    pub fn judge(&self, start: &Reading, end: &Reading, sample: &mut Sample) -> Condition {
        if let Some(found) = start.refusal().or(end.refusal()) {
            return self.refused(found);
        }
        let (mut all_bits, mut is_odd) = (0, false);
        for (((count, mask), first), &last) in
            sample.counts.iter_mut().zip(&self.masks).zip(&start.counts).zip(&end.counts)
        {
            *count = last.wrapping_sub(*first) & mask;
            all_bits |= *count;
            is_odd |= last == 0 || (APPROACH.start..PERF_START.end).contains(&last);
        }
        is_odd |= all_bits >> ANY_RATE_BITS > sample.ticks
            || sample.ticks > self.overlong
            || self.sentinels.is_empty();
        for &slot in &self.sentinels {
            is_odd |= sample.counts[slot].wrapping_sub(1) >> SENTINEL_RATE_BITS > sample.ticks;
        }
        if !is_odd && end.token == self.generation + start.token {
            return Condition::Clean;
        }
        self.examine(start, end, sample)
    }

    #[cold]
    fn refused(&self, found: u64) -> Condition {
        match found - found % GENERATION_STEP {
            0 => Condition::Unreadable,
            HOLDER_DIED => Condition::HolderDied,
            generation if generation != self.generation => Condition::NewGeneration,
            _ => Condition::Moved(cpu_of(found)),
        }
    }

    #[cold]
    fn examine(&self, start: &Reading, end: &Reading, sample: &Sample) -> Condition {
        if end.token - end.token % GENERATION_STEP != self.generation {
            return self.refused(end.token);
        }
        let slots = 0..self.masks.len();
        let is_young = end.counts[slots.clone()].iter().any(|&value| value < YOUNG);
        let mut is_doubtful = self.sentinels.is_empty() && sample.counts[slots.clone()].contains(&0);
        for slot in slots {
            let (first, last, count) = (start.counts[slot], end.counts[slot], sample.counts[slot]);
            let is_sentinel = self.sentinels.contains(&slot);
            if APPROACH.contains(&first) || APPROACH.contains(&last) {
                self.approached.set(self.approached.get() | 1 << slot);
            }
            let leapt = PERF_START.contains(&last) && self.approached.get() >> slot & 1 == 0;
            let too_fast =
                count >> if is_sentinel { SENTINEL_RATE_BITS } else { ANY_RATE_BITS } > sample.ticks;
            // perf zeroes a counter once it has finished with it.
            if last == 0 || (leapt && is_young) || too_fast {
                return Condition::Overwritten(slot);
            }
            if is_sentinel && count == 0 {
                return Condition::Stopped(slot);
            }
            is_doubtful |= leapt;
        }
        let [first, last] = [start.token, end.token].map(|token| (token & 0xffff_ffff) as u32);
        let switches = match &self.other_tasks {
            Some(other_tasks) if first != last => other_tasks.judge(first, last, sample.ticks),
            _ => Condition::of_switch(first != last),
        };
        if !switches.is_valid() {
            switches
        } else if sample.ticks > self.overlong {
            Condition::Overlong
        } else if is_doubtful {
            Condition::Unconfirmed
        } else {
            switches
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GENERATION: u64 = 2 << 32;
    const DAY_OF_CYCLES: u64 = 86_400 * 3_000_000_000;
    const PERF_VALUE: u64 = 0x8000_0000_0001;

    /// Slot 0 counts instructions, slot 1 some other event.
    fn checks() -> RawChecks {
        RawChecks::new(1, GENERATION, &[48, 48], vec![0])
    }

    fn judge(checks: &RawChecks, first: [u64; 2], last: [u64; 2], ticks: u64) -> (Condition, [u64; 2]) {
        let reading = |values: [u64; 2], token| {
            let mut reading = Reading::default();
            (reading.tsc, reading.token) = (1, token);
            reading.counts[..2].copy_from_slice(&values);
            reading
        };
        let mut sample = Sample { ticks, ..Sample::EMPTY };
        let condition = checks.judge(&reading(first, 7), &reading(last, GENERATION + 7), &mut sample);
        (condition, [sample.counts[0], sample.counts[1]])
    }

    #[test]
    fn a_wrap_gives_the_right_difference() {
        assert_eq!(judge(&checks(), [(1 << 48) - 30, 500], [70, 505], 90), (Condition::Clean, [100, 5]));
    }

    #[test]
    fn a_day_old_set_up_is_clean() {
        for other in [DAY_OF_CYCLES / 7, 0x9000_0000_0000, (1 << 48) - 9] {
            let (condition, _) = judge(&checks(), [DAY_OF_CYCLES, other], [DAY_OF_CYCLES + 100, other], 90);
            assert_eq!(condition, Condition::Clean, "{other:#x}");
        }
    }

    #[test]
    fn a_counter_that_perf_zeroed_holds_or_reloaded_is_overwritten() {
        for (first, last) in
            [(0, 0), (PRELOAD, 0), (PERF_VALUE + 5, PERF_VALUE + 9), (PRELOAD, (1 << 48) - 4000)]
        {
            let (condition, _) = judge(&checks(), [PRELOAD, first], [PRELOAD + 100, last], 9000);
            assert_eq!(condition, Condition::Overwritten(1), "{first:#x} to {last:#x}");
        }
    }

    #[test]
    fn counters_that_all_stand_where_perf_starts_its_own_are_unchecked() {
        let (condition, _) = judge(&checks(), [PERF_VALUE; 2], [PERF_VALUE + 100; 2], 90);
        assert_eq!(condition, Condition::Unconfirmed);
    }

    #[test]
    fn a_counter_seen_climbing_to_perfs_value_is_clean_there() {
        let checks = checks();
        for (first, last) in [(PERF_VALUE - 50, PERF_VALUE + 5), (PERF_VALUE + 5, PERF_VALUE + 9)] {
            assert_eq!(judge(&checks, [PRELOAD, first], [PRELOAD + 100, last], 90).0, Condition::Clean);
        }
    }

    #[test]
    fn instructions_must_advance_and_no_faster_than_time() {
        assert_eq!(judge(&checks(), [PRELOAD, 5], [PRELOAD, 9], 90).0, Condition::Stopped(0));
        assert_eq!(judge(&checks(), [PRELOAD, 5], [2 * PRELOAD, 9], 9000).0, Condition::Overwritten(0));
    }

    #[test]
    fn a_zero_with_no_sentinel_and_a_region_of_hours_are_unchecked() {
        let blind = RawChecks::new(1, GENERATION, &[48, 48], Vec::new());
        assert_eq!(judge(&blind, [PRELOAD, 5], [PRELOAD + 1, 5], 90).0, Condition::Unconfirmed);
        assert_eq!(judge(&checks(), [PRELOAD, 5], [PRELOAD + 1, 6], DAY_OF_CYCLES).0, Condition::Overlong);
    }
}
