//! The work that open calls have declared. A call that has some is left by the general form.

use std::sync::Arc;

use super::calls::Calls;
use super::{DEEPEST, Recorder};
use crate::regions::process_wide::MOST_UNITS;

pub(super) struct OpenWork {
    /// In lower case.
    units: Vec<Arc<str>>,
    /// For each frame, the amount of each unit that its call has declared. It is empty until the first one.
    amounts: Vec<[Option<u64>; MOST_UNITS]>,
}

impl OpenWork {
    pub const NONE: Self = Self { units: Vec::new(), amounts: Vec::new() };

    /// The place of `unit` in a frame's amounts. `None` if there are too many units.
    fn index_of(&mut self, unit: &str) -> Option<usize> {
        let known = self.units.iter().position(|known| known.eq_ignore_ascii_case(unit));
        if known.is_some() || self.units.len() == MOST_UNITS {
            return known;
        }
        self.amounts.resize(DEEPEST + 1, [None; MOST_UNITS]);
        self.units.push(unit.to_ascii_lowercase().into());
        Some(self.units.len() - 1)
    }

    fn add(&mut self, depth: usize, index: usize, amount: u64) {
        let sum = self.amounts[depth][index].get_or_insert(0);
        *sum = sum.saturating_add(amount);
    }

    /// Moves the work of the call at `depth` to the call around it, and records it in `calls` if given.
    pub fn close(&mut self, depth: usize, calls: Option<&Calls>) {
        for index in 0..self.units.len() {
            let Some(amount) = self.amounts[depth][index].take() else { continue };
            if let Some(calls) = calls {
                calls.opt_in().work.entry(Arc::clone(&self.units[index])).or_default().push(amount);
            }
            if depth > 1 {
                self.add(depth - 1, index, amount);
            }
        }
    }

    /// Does the same for a call that has those up to `top` open above it. It has their work too, and they move down.
    pub fn close_beneath(&mut self, depth: usize, top: usize, calls: Option<&Calls>) {
        for index in 0..self.units.len() {
            let open = self.amounts[depth..=top].iter().filter_map(|amounts| amounts[index]);
            if let Some((calls, amount)) = calls.zip(open.reduce(u64::saturating_add)) {
                calls.opt_in().work.entry(Arc::clone(&self.units[index])).or_default().push(amount);
            }
        }
        self.close(depth, None);
        self.amounts.get_mut(depth..=top).into_iter().for_each(|amounts| amounts.rotate_left(1));
    }
}

impl Recorder {
    /// Adds `amount` of `unit` to the innermost open call, of which there must be one.
    pub fn declare(&mut self, unit: &[u8], amount: u64) {
        self.split_stretch();
        let depth = self.depth.min(DEEPEST);
        let Some(index) = self.work.index_of(&String::from_utf8_lossy(unit)) else {
            const { assert!(MOST_UNITS == 16) };
            return self.log.add_note("work was declared in more than 16 units; the later ones are left out");
        };
        self.work.add(depth, index, amount);
        self.frames[depth].quality.is_plain = false;
    }
}
