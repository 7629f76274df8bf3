//! Entering and leaving a known region whose stretch is plainly clean, compiled for each number of
//! counters. Each method does what its namesake does, or else gives `None` and changes nothing.

use super::{DEEPEST, Recorder, Ticket, add, add_inner, is_in_range};
use crate::metrics::quick::MOST_QUICK;
use crate::regions::names::Name;
use crate::report::Verdict;
use crate::sys::pair::Pair;

/// Calls the form of `$method` that suits the recorder's shortcut.
macro_rules! by_shape {
    ($recorder:ident.$method:ident($depth:ident)) => {
        by_shape!($recorder.$method($depth), 1 13, 2 14, 3 15, 4 16, 5 17, 6 18, 7 19, 8 20, 9 21, 10 22, 11 23, 12 24)
    };
    ($recorder:ident.$method:ident($depth:ident), $($raw:literal $perf:literal),*) => {
        match $recorder.shortcut.shape {
            $($raw => $recorder.$method::<$raw, false>($depth),)*
            $($perf => $recorder.$method::<$raw, true>($depth),)*
            _ => None,
        }
    };
}
const _: () = assert!(MOST_QUICK == 12, "`by_shape` lists the shapes");

impl Recorder {
    #[inline(always)]
    pub fn enter_quickly(&mut self, name: Name<'_>) -> Option<Ticket> {
        let depth = Some(self.depth).filter(|&depth| depth < self.quick_depths)? % DEEPEST;
        let node = self.names.find(self.frames[depth].node, name)?;
        if depth > 0 {
            by_shape!(self.add_stretch_quickly(depth))?;
        }
        Some(self.open(depth + 1, node))
    }

    #[inline(always)]
    pub fn leave_quickly(&mut self, ticket: Ticket) -> Option<()> {
        let depth = self.depth;
        self.frames.get(depth).filter(|frame| frame.ticket == ticket)?;
        by_shape!(self.close_quickly(depth))
    }

    #[inline(always)]
    pub fn leave_named_quickly(&mut self, name: Name<'_>) -> Option<()> {
        let depth = self.depth;
        self.names.nodes.get(self.frames.get(depth)?.node).filter(|node| node.is_named(name))?;
        by_shape!(self.close_quickly(depth))
    }

    #[inline(always)]
    fn add_stretch_quickly<const N: usize, const PERF: bool>(&mut self, depth: usize) -> Option<()> {
        let row = self.metrics.quick_row::<N, PERF>(&self.shortcut)?;
        add(&mut self.frames[depth].sum, &row[..=N / 2]);
        Some(())
    }

    /// With the last stretch added first.
    #[inline(always)]
    fn close_quickly<const N: usize, const PERF: bool>(&mut self, depth: usize) -> Option<()> {
        let mut row = self.metrics.quick_row::<N, PERF>(&self.shortcut)?;
        let (row, frame) = (&mut row[..=N / 2], &mut self.frames[depth]);
        let tally = &self.names.nodes.get(frame.node)?.tally;
        if frame.ticket == self.last_ticket {
            tally.add_clean(row).then_some(())?;
        } else {
            add(row, &frame.sum);
            (frame.flaws.verdict == Verdict::Clean && is_in_range(row) && tally.add_clean(row)).then_some(())?;
            frame.sum[..=N / 2].fill(Pair::ZERO);
        }
        self.depth = depth - 1;
        if depth > 1 {
            add_inner(&mut self.frames[depth - 1].sum, row, &self.intrusion);
        }
        Some(())
    }
}
