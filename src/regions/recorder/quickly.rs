//! Entering and leaving a known region whose stretch is plainly clean, compiled for each number of
//! counters. Each method does what its namesake does, or else gives `None` and changes nothing.

use rawpmc_model::report::Verdict;

use super::{DEEPEST, Recorder, Ticket, add, add_inner, is_in_range};
use crate::metrics::quick::{MOST_QUICK, Shortcut};
use crate::regions::gate::{Lent, Resume};
use crate::regions::names::Name;
use crate::sys::pair::Pair;

/// The functions that suit one shortcut.
#[derive(Clone, Copy)]
pub struct QuickWays {
    add_stretch: fn(&mut Recorder) -> Option<()>,
    pub leave: fn(Lent, Ticket) -> Resume,
    /// By a name's length and ends. `None` if it is not the innermost region's.
    pub leave_short_name: fn(Lent, usize, u64, u64) -> Option<Resume>,
    /// Regions are entered quickly only inside fewer than this many.
    depths: usize,
}

impl QuickWays {
    pub(super) const NONE: Self = Self {
        add_stretch: |_| None,
        leave: leave_slowly,
        leave_short_name: |recorder, length, first, tail| {
            by_short_name(recorder, length, first, tail, leave_slowly)
        },
        depths: 0,
    };

    pub(super) fn of(shortcut: &Shortcut) -> Self {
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
            leave: leave::<N, PERF>,
            leave_short_name: |recorder, length, first, tail| {
                by_short_name(recorder, length, first, tail, leave::<N, PERF>)
            },
            depths: DEEPEST,
        }
    }
}

#[inline(always)]
fn leave<const N: usize, const PERF: bool>(mut recorder: Lent, ticket: Ticket) -> Resume {
    match recorder.leave_quickly::<N, PERF>(ticket) {
        Some(()) => recorder.resume(),
        None => leave_slowly(recorder, ticket),
    }
}

#[inline(never)]
fn leave_slowly(mut recorder: Lent, ticket: Ticket) -> Resume {
    recorder.guarded(|recorder| recorder.leave(ticket));
    recorder.resume_unless_stopped()
}

#[inline(always)]
fn by_short_name(
    recorder: Lent,
    length: usize,
    first: u64,
    tail: u64,
    leave: impl FnOnce(Lent, Ticket) -> Resume,
) -> Option<Resume> {
    let Some(ticket) = recorder.innermost_if(|node| node.has_ends(length, first, tail)) else {
        recorder.give_back();
        return None;
    };
    Some(leave(recorder, ticket))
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

    fn add_stretch_quickly<const N: usize, const PERF: bool>(&mut self) -> Option<()> {
        let row = self.metrics.quick_row::<N, PERF>(&self.shortcut)?;
        add(&mut self.frames.get_mut(self.depth)?.sum, &row[..N / 2 + 1]);
        Some(())
    }

    #[inline(always)]
    fn leave_quickly<const N: usize, const PERF: bool>(&mut self, ticket: Ticket) -> Option<()> {
        let depth = self.depth;
        let frame = self.frames.get_mut(depth).filter(|frame| frame.ticket == ticket)?;
        let tally = &self.names.nodes.get(frame.node)?.tally;
        let mut row = self.metrics.quick_row::<N, PERF>(&self.shortcut)?;
        // Slicing with `..=` is not inlined, and the call costs a dozen instructions.
        let row = &mut row[..N / 2 + 1];
        if ticket == self.last_ticket {
            tally.add_clean(row).then_some(())?;
        } else {
            add(row, &frame.sum);
            (frame.flaws.verdict == Verdict::Clean && is_in_range(row) && tally.add_clean(row))
                .then_some(())?;
            frame.sum[..N / 2 + 1].fill(Pair::ZERO);
        }
        self.depth = depth - 1;
        if self.depth > 0
            && let Some(outer) = self.frames.get_mut(self.depth)
        {
            add_inner(&mut outer.sum, row, &self.intrusion);
        }
        Some(())
    }
}
