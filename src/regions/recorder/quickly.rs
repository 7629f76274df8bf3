//! Entering and leaving a known region whose stretch is plainly clean, compiled for each number of
//! counters. Each method does what its namesake does, or else gives `None` and changes nothing.

use super::{DEEPEST, Recorder, Ticket, add, add_inner, is_in_range};
use crate::metrics::quick::{MOST_QUICK, Shortcut};
use crate::regions::names::Name;
use crate::report::Verdict;
use crate::sys::pair::Pair;

/// The methods that suit one shortcut.
#[derive(Clone, Copy)]
pub(super) struct QuickWays {
    add_stretch: fn(&mut Recorder) -> Option<()>,
    close: fn(&mut Recorder) -> Option<()>,
    /// Regions are entered quickly only inside fewer than this many.
    depths: usize,
}

impl QuickWays {
    pub const NONE: Self = Self { add_stretch: |_| None, close: |_| None, depths: 0 };

    pub fn of(shortcut: &Shortcut) -> Self {
        macro_rules! for_each_number {
            ($($counters:literal)*) => {
                [$([Self::new::<$counters, false>(), Self::new::<$counters, true>()]),*]
            };
        }
        let all: [[Self; 2]; MOST_QUICK] = for_each_number!(1 2 3 4 5 6 7 8 9 10 11 12);
        match shortcut.counters {
            0 => Self { depths: 1, ..Self::NONE },
            counters => all[counters - 1][usize::from(shortcut.is_perf)],
        }
    }

    fn new<const N: usize, const PERF: bool>() -> Self {
        Self {
            add_stretch: Recorder::add_stretch_quickly::<N, PERF>,
            close: Recorder::close_quickly::<N, PERF>,
            depths: DEEPEST,
        }
    }
}

impl Recorder {
    /// The commonest case, and one that needs no stretch.
    #[inline(always)]
    pub fn enter_recent(&mut self, name: Name<'_>) -> Option<Ticket> {
        if self.depth > 0 {
            return None;
        }
        let node = self.names.find_recent(name)?;
        Some(self.open(1, node))
    }

    #[inline(always)]
    pub fn enter_quickly(&mut self, name: Name<'_>) -> Option<Ticket> {
        let depth = Some(self.depth).filter(|&depth| depth < self.quick.depths)? % DEEPEST;
        let node = self.names.find(self.frames[depth].node, name)?;
        if depth > 0 {
            (self.quick.add_stretch)(self)?;
        } else {
            self.names.set_recent(name, node);
        }
        Some(self.open(depth + 1, node))
    }

    #[inline(always)]
    pub fn leave_quickly(&mut self, ticket: Ticket) -> Option<()> {
        self.frames.get(self.depth).filter(|frame| frame.ticket == ticket)?;
        (self.quick.close)(self)
    }

    #[inline(always)]
    pub fn leave_innermost_quickly(&mut self) -> Option<()> {
        (self.quick.close)(self)
    }

    fn add_stretch_quickly<const N: usize, const PERF: bool>(&mut self) -> Option<()> {
        let row = self.metrics.quick_row::<N, PERF>(&self.shortcut)?;
        add(&mut self.frames.get_mut(self.depth)?.sum, &row[..=N / 2]);
        Some(())
    }

    /// With the last stretch added first.
    fn close_quickly<const N: usize, const PERF: bool>(&mut self) -> Option<()> {
        let mut row = self.metrics.quick_row::<N, PERF>(&self.shortcut)?;
        let depth = self.depth;
        let (row, frame) = (&mut row[..=N / 2], self.frames.get_mut(depth)?);
        let tally = &self.names.nodes.get(frame.node)?.tally;
        if frame.ticket == self.last_ticket {
            tally.add_clean(row).then_some(())?;
        } else {
            add(row, &frame.sum);
            (frame.flaws.verdict == Verdict::Clean && is_in_range(row) && tally.add_clean(row))
                .then_some(())?;
            frame.sum[..=N / 2].fill(Pair::ZERO);
        }
        self.depth = depth - 1;
        if depth > 1 {
            add_inner(&mut self.frames[depth - 1].sum, row, &self.intrusion);
        }
        Some(())
    }
}
