//! Turns the two readings of a region into counts, and decides whether they can be trusted.
//!
//! A program cannot read the registers that say what a counter counts, so it must notice from the counts
//! alone if someone has reprogrammed one. A *slot* is a counter's index in a reading. A *sentinel* is a
//! counter of user-mode instructions or cycles, which must advance in every region.

use std::cell::Cell;
use std::ops::Range;

use crate::other_tasks::OtherTasks;
use crate::record::{GENERATION_STEP, HOLDER_DIED, MOST_COUNTERS, PRELOAD};
use crate::sys::{Reading, cpu};
use crate::verdict::Condition;

/// The values of a counter that perf has recently taken. perf loads it with -(2^47 - 1), and it counts up.
pub const PERF_START: Range<u64> = 1 << 47..(1 << 47) + (1 << 36);
/// A counter of ours that reaches [`PERF_START`] by counting passes through these values first.
pub const APPROACH: Range<u64> = (1 << 47) - (1 << 40)..1 << 47;
/// A counter below this shows that the set-up is recent, so no other counter can have reached 2^47 by
/// counting.
const YOUNG: u64 = PRELOAD + (1 << 40);

/// A sentinel advances by at most 2 to this power in one tick of the TSC. Reloading a counter moves it by
/// about 2^47, so this bound can be very loose. Under an emulator it has to be.
pub const SENTINEL_RATE_BITS: u32 = 10;
/// The same bound for a counter that is not a sentinel.
pub const ANY_RATE_BITS: u32 = 20;

/// Gives the most ticks of the TSC in which a counter with this mask cannot wrap back to its first value. It
/// assumes at most 16 events a tick: 8 a cycle, at twice the TSC's frequency.
#[inline]
pub fn longest_region(mask: u64) -> u64 {
    mask / 16
}

/// What is needed to judge the readings of one reader.
pub struct Checks {
    /// The CPU that is set up.
    pub cpu: usize,
    /// The CPU's generation when the reader was opened.
    pub generation: u64,
    /// How many slots are in use.
    pub counters: usize,
    /// For each slot, a mask of the bits that its counter has.
    masks: [u64; MOST_COUNTERS],
    /// Bit `n` is set if slot `n` is a sentinel.
    pub sentinels: u32,
    /// A region of more ticks than this may hide a second wrap.
    pub overlong: u64,
    /// The slot of user-mode instructions.
    pub(crate) instructions: Option<usize>,
    /// Tells which other tasks ran during a region. It is `None` if the set-up has no holder to log switches.
    pub(crate) other_tasks: Option<OtherTasks>,
    /// Bit `n` is set once slot `n` has been seen on its way to [`PERF_START`].
    approached: Cell<u32>,
}

impl Checks {
    /// Makes the checks for counters that are `widths` bits wide, in the order of their slots.
    pub fn new(cpu: usize, generation: u64, widths: &[u8], sentinels: u32) -> Self {
        let (mut masks, mut narrowest) = ([0; MOST_COUNTERS], u64::MAX);
        for (mask, width) in masks.iter_mut().zip(widths) {
            *mask = u64::MAX >> (64 - width);
            narrowest &= *mask;
        }
        let (counters, overlong) = (widths.len(), longest_region(narrowest));
        Self {
            cpu,
            generation,
            counters,
            masks,
            sentinels,
            overlong,
            instructions: None,
            other_tasks: None,
            approached: Cell::new(0),
        }
    }

    /// Whether the readings show when the thread was switched out.
    pub fn sees_switches(&self) -> bool {
        self.other_tasks.is_some()
    }

    /// Fills `counts` with the differences by slot, and says whether they can be trusted.
    #[inline(never)]
    pub fn judge(&self, start: &Reading, end: &Reading, counts: &mut [u64]) -> Condition {
        let Some(ticks) = end.tsc.checked_sub(start.tsc).filter(|_| start.tsc != 0) else {
            return Condition::NotMeasured;
        };
        if let Some(found) = start.refusal().or(end.refusal()) {
            return self.refused(found);
        }
        if end.token - end.token % GENERATION_STEP != self.generation {
            return self.refused(end.token);
        }
        // The largest count of a sentinel estimates how long the counters ran, since a cycle or an
        // instruction takes about a tick.
        let (mut counted_ticks, mut has_zero) = (0, false);
        // A jump into `PERF_START` gives `Overwritten` if the set-up is recent, and otherwise `Unconfirmed`.
        let (mut jumped, mut is_young) = (None, false);
        for (slot, count) in counts.iter_mut().enumerate().take(self.counters.min(MOST_COUNTERS)) {
            let (first, last) = (start.counts[slot], end.counts[slot]);
            *count = last.wrapping_sub(first) & self.masks[slot];
            let is_sentinel = self.sentinels >> slot & 1 != 0;
            // perf zeroes a counter once it has finished with it.
            if last == 0 || *count >> if is_sentinel { SENTINEL_RATE_BITS } else { ANY_RATE_BITS } > ticks {
                return Condition::Overwritten(slot);
            }
            if is_sentinel && *count == 0 {
                return Condition::Stopped(slot);
            }
            jumped = jumped.or(self.has_jumped(slot, first, last).then_some(slot));
            is_young |= last < YOUNG;
            has_zero |= *count == 0;
            counted_ticks = counted_ticks.max(if is_sentinel { *count } else { 0 });
        }
        let switches =
            self.switches(start, end, ticks, if self.sentinels == 0 { ticks } else { counted_ticks });
        match jumped {
            Some(slot) if is_young => Condition::Overwritten(slot),
            _ if !switches.is_valid() => switches,
            _ if ticks > self.overlong => Condition::Overlong,
            Some(_) => Condition::Unconfirmed,
            None if has_zero && self.sentinels == 0 => Condition::Unconfirmed,
            None => switches,
        }
    }

    /// Says why a reading was refused. `found` is the generation plus the CPU that the assembly found.
    fn refused(&self, found: u64) -> Condition {
        match found - found % GENERATION_STEP {
            0 => Condition::Unreadable,
            HOLDER_DIED => Condition::HolderDied,
            generation if generation != self.generation => Condition::NewGeneration,
            _ => Condition::Moved(cpu::of_place(found)),
        }
    }

    /// Whether a counter stands where perf starts its own, and was never seen on its way there.
    fn has_jumped(&self, slot: usize, first: u64, last: u64) -> bool {
        if APPROACH.contains(&first) || APPROACH.contains(&last) {
            self.approached.set(self.approached.get() | 1 << slot);
        }
        PERF_START.contains(&last) && self.approached.get() >> slot & 1 == 0
    }

    /// Judges the context switches between the readings. Each reading has a *token*, whose low 32 bits are
    /// the position that the log of switches had. Bit 63 of the start's token says that a switch restarted
    /// the reading at the end.
    fn switches(&self, start: &Reading, end: &Reading, ticks: u64, counted_ticks: u64) -> Condition {
        let [first, last] = [start.token, end.token].map(|token| (token & 0xffff_ffff) as u32);
        let was_restarted = start.token >> 63 != 0;
        match self
            .other_tasks
            .as_ref()
            .filter(|_| first != last)
            .map(|it| it.judge(first, last, ticks, counted_ticks))
        {
            None | Some(Condition::Clean) if was_restarted => Condition::Switched,
            condition => condition.unwrap_or(Condition::Clean),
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
    fn checks() -> Checks {
        Checks::new(1, GENERATION, &[48, 48], 0b1)
    }

    fn judge(checks: &Checks, first: [u64; 2], last: [u64; 2], ticks: u64) -> (Condition, [u64; 2]) {
        let reading = |values: [u64; 2], token| {
            let mut reading = Reading::default();
            (reading.tsc, reading.token) = (1, token);
            reading.counts[..2].copy_from_slice(&values);
            reading
        };
        let (start, mut end, mut counts) = (reading(first, 7), reading(last, GENERATION + 7), [0; 2]);
        end.tsc += ticks;
        (checks.judge(&start, &end, &mut counts), counts)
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
        let blind = Checks::new(1, GENERATION, &[48, 48], 0);
        assert_eq!(judge(&blind, [PRELOAD, 5], [PRELOAD + 1, 5], 90).0, Condition::Unconfirmed);
        assert_eq!(judge(&checks(), [PRELOAD, 5], [PRELOAD + 1, 6], DAY_OF_CYCLES).0, Condition::Overlong);
    }
}
