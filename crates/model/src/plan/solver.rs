//! Finds counters and second registers for a set of events, whenever there are any.
//!
//! The choice of counter and the choice of register do not constrain each other, so each has its
//! own exhaustive search. Earlier events get the lower counters where they can.

use std::collections::HashSet;

use super::Assignment;
use crate::event::Counter;
use crate::events::values::CounterSet;
use crate::events::{Alternative, Needs, Table};

const INSTRUCTIONS: u64 = 0xc0;
const CYCLES: u64 = 0x3c;

/// The counters that a plan may use, as bit masks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FreeCounters {
    pub(super) general: u32,
    pub(super) fixed: u32,
    /// The general counters that the SMT sibling uses, and that nothing may leak into.
    pub(super) sibling: u32,
}

impl FreeCounters {
    pub(super) fn of(table: &Table, taken: &[Counter]) -> Self {
        let Some(pmu) = table.pmu() else { return Self::default() };
        let clobbered = pmu.tsx_clobbers_counter_3.then_some(Counter::General(3));
        let (general, fixed) = masks(taken.iter().copied().chain(clobbered));
        Self { general: pmu.general & !general, fixed: pmu.fixed & !fixed, sibling: 0 }
    }

    pub(super) fn beside(self, sibling: &[Assignment]) -> Self {
        let (used, _) = masks(sibling.iter().map(|assignment| assignment.counter));
        let (corrupted, _) = masks(sibling.iter().filter(|it| it.leaks).map(|it| it.counter));
        Self { general: self.general & !corrupted, sibling: used, ..self }
    }

    /// The general counters on which an event can run.
    pub(super) fn general_for(&self, needs: &Needs) -> u32 {
        let pairs = if needs.merged { 0x5555_5555 & self.general >> 1 } else { u32::MAX };
        let harmless = if needs.leaks { !self.sibling } else { u32::MAX };
        // Vendors list instructions and cycles for their fixed counters alone, but they are architectural
        // events, which perf moves to any general counter when the fixed one is taken.
        let is_displaced = needs.general == 0
            && self.fixed_for(needs).is_none()
            && [INSTRUCTIONS, CYCLES].contains(&(needs.choices[0].config & 0xffff));
        let allowed = if is_displaced { u32::MAX } else { needs.general };
        allowed & self.general & pairs & harmless
    }

    pub(super) fn fixed_for(&self, needs: &Needs) -> Option<u8> {
        needs.fixed.filter(|index| self.fixed >> index & 1 == 1)
    }

    /// Each place for an event, with all that it blocks: general counters below bit 32, fixed ones above.
    fn places(&self, needs: &Needs) -> Vec<(Counter, u64)> {
        let fixed = self.fixed_for(needs).map(|index| (Counter::Fixed(index), 1 << 32 << index));
        let blocked = |index: u8| match needs {
            Needs { alone: true, .. } => u32::MAX.into(),
            Needs { merged: true, .. } => 0b11 << index,
            _ => 1 << index,
        };
        let general = CounterSet(self.general_for(needs)).indices();
        fixed.into_iter().chain(general.map(|index| (Counter::General(index), blocked(index)))).collect()
    }
}

fn masks(counters: impl Iterator<Item = Counter>) -> (u32, u32) {
    let bit = |index: u8| 1_u32.checked_shl(index.into()).unwrap_or(0);
    counters.fold((0, 0), |(general, fixed), counter| match counter {
        Counter::General(index) => (general | bit(index), fixed),
        Counter::Fixed(index) => (general, fixed | bit(index)),
    })
}

/// A counter and a way to program it for each of `events`.
pub(super) fn solve(events: &[Needs], free: &FreeCounters) -> Option<Vec<(Counter, Alternative)>> {
    // Most sets that do not fit simply have too many events, which a search would be slow to find out.
    let fixed =
        events.iter().filter_map(|needs| free.fixed_for(needs)).fold(0_u32, |mask, index| mask | 1 << index);
    if events.len() > (free.general.count_ones() + fixed.count_ones()) as usize {
        return None;
    }
    let places: Vec<_> = events.iter().map(|needs| free.places(needs)).collect();
    let (mut counters, mut choices) = (Vec::new(), Vec::new());
    let found =
        find_choices(events, &mut choices) && find_counters(&places, 0, &mut counters, &mut HashSet::new());
    found.then(|| counters.into_iter().zip(choices).collect())
}

/// `dead_ends` keeps the search from trying every order of events that block the same counters.
fn find_counters(
    places: &[Vec<(Counter, u64)>],
    blocked: u64,
    chosen: &mut Vec<Counter>,
    dead_ends: &mut HashSet<(usize, u64)>,
) -> bool {
    let Some(options) = places.get(chosen.len()) else { return true };
    if dead_ends.contains(&(chosen.len(), blocked)) {
        return false;
    }
    for &(counter, blocks) in options.iter().filter(|(_, blocks)| blocks & blocked == 0) {
        chosen.push(counter);
        if find_counters(places, blocked | blocks, chosen, dead_ends) {
            return true;
        }
        chosen.pop();
    }
    dead_ends.insert((chosen.len(), blocked));
    false
}

/// A register holds one value, which any number of events may share.
fn find_choices(events: &[Needs], chosen: &mut Vec<Alternative>) -> bool {
    let Some(needs) = events.get(chosen.len()) else { return true };
    for &choice in &needs.choices {
        let clashes = |other: &Alternative| {
            choice.extra.zip(other.extra).is_some_and(|(a, b)| a.0 == b.0 && a.1 != b.1)
        };
        if !chosen.iter().any(clashes) {
            chosen.push(choice);
            if find_choices(events, chosen) {
                return true;
            }
            chosen.pop();
        }
    }
    false
}
