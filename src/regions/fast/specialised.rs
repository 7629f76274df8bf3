//! Fast versions of `Recorder::enter` and `leave`, compiled once for each back end and number of counters.
//!
//! They return `None`, with nothing changed, when the general form must run.

use super::checks::{FastChecks, MOST_FAST};
use super::names::Name;
use super::thread_slot::{Borrowed, Resume};
use super::{CallId, DEEPEST, Recorder, add, add_inner, is_in_range};
use crate::sys::pair::Pair;

/// The versions that suit one thread's back end and number of counters.
#[derive(Clone, Copy)]
pub(super) struct FastPath {
    add_stretch: fn(&mut Recorder) -> Option<()>,
    pub leave: fn(Borrowed, CallId) -> Resume,
    /// Takes a name's length and [`ends`](super::names::ends). Returns `None` if the innermost region has
    /// another name.
    pub leave_short_name: fn(Borrowed, usize, u64, u64) -> Option<Resume>,
    /// The fast form enters a region only while fewer than this many are open.
    depths: usize,
}

impl FastPath {
    pub(super) const NONE: Self = Self {
        add_stretch: |_| None,
        leave: leave_general,
        leave_short_name: |recorder, length, first, tail| {
            by_short_name(recorder, length, first, tail, leave_general)
        },
        depths: 0,
    };

    pub(super) fn of(checks: &FastChecks) -> Self {
        macro_rules! for_each_number {
            ($($counters:literal)*) => {
                [$([Self::new::<$counters, false>(), Self::new::<$counters, true>()]),*]
            };
        }
        let all: [[Self; 2]; MOST_FAST] = for_each_number!(1 2 3 4 5 6 7 8 9 10 11 12);
        match checks.counters {
            0 => Self { depths: 1, ..Self::NONE },
            counters => all[counters - 1][usize::from(checks.is_perf)],
        }
    }

    fn new<const N: usize, const PERF: bool>() -> Self {
        Self {
            add_stretch: Recorder::add_stretch_fast::<N, PERF>,
            leave: leave::<N, PERF>,
            leave_short_name: |recorder, length, first, tail| {
                by_short_name(recorder, length, first, tail, leave::<N, PERF>)
            },
            depths: DEEPEST,
        }
    }
}

#[inline(always)]
fn leave<const N: usize, const PERF: bool>(mut recorder: Borrowed, call: CallId) -> Resume {
    match recorder.leave_fast::<N, PERF>(call) {
        Some(()) => recorder.resume(),
        None => leave_general(recorder, call),
    }
}

#[inline(never)]
fn leave_general(mut recorder: Borrowed, call: CallId) -> Resume {
    recorder.guarded(|recorder| recorder.leave(call));
    recorder.resume_unless_stopped()
}

#[inline(always)]
fn by_short_name(
    recorder: Borrowed,
    length: usize,
    first: u64,
    tail: u64,
    leave: impl FnOnce(Borrowed, CallId) -> Resume,
) -> Option<Resume> {
    let Some(call) = recorder.innermost_if(|node| node.has_ends(length, first, tail)) else {
        recorder.give_back();
        return None;
    };
    Some(leave(recorder, call))
}

impl Recorder {
    /// Enters an outermost region that was entered lately. This is the commonest case, and no stretch ends.
    #[inline(always)]
    pub(super) fn enter_recent(&mut self, name: Name<'_>) -> Option<CallId> {
        if self.depth > 0 {
            return None;
        }
        let node = self.names.find_recent(name)?;
        Some(self.open(1, node))
    }

    #[inline(always)]
    pub(super) fn enter_fast(&mut self, name: Name<'_>) -> Option<CallId> {
        // The remainder changes nothing, but spares the bounds checks on `frames`.
        let depth = Some(self.depth).filter(|&depth| depth < self.fast_path.depths)? % DEEPEST;
        let node = self.names.find(self.frames[depth].node, name)?;
        if depth > 0 {
            (self.fast_path.add_stretch)(self)?;
        } else {
            self.names.set_recent(name, node);
        }
        Some(self.open(depth + 1, node))
    }

    fn add_stretch_fast<const N: usize, const PERF: bool>(&mut self) -> Option<()> {
        let row = self.checks.counts::<N, PERF>(&self.metrics)?;
        add(&mut self.frames.get_mut(self.depth)?.sum, &row[..N / 2 + 1]);
        Some(())
    }

    #[inline(always)]
    fn leave_fast<const N: usize, const PERF: bool>(&mut self, call: CallId) -> Option<()> {
        let depth = self.depth;
        let frame = self.frames.get_mut(depth).filter(|frame| frame.call == call)?;
        let calls = &self.names.nodes.get(frame.node)?.calls;
        let mut row = self.checks.counts::<N, PERF>(&self.metrics)?;
        // Slicing with `..=` is not inlined, and the call costs a dozen instructions.
        let row = &mut row[..N / 2 + 1];
        if call == self.last_call {
            calls.add_clean(row).then_some(())?;
        } else {
            add(row, &frame.sum);
            (frame.quality.is_plain && is_in_range(row) && calls.add_clean(row)).then_some(())?;
            frame.sum[..N / 2 + 1].fill(Pair::ZERO);
        }
        self.depth = depth - 1;
        if self.depth > 0
            && let Some(outer) = self.frames.get_mut(self.depth)
        {
            add_inner(&mut outer.sum, row, &self.nesting_cost);
        }
        Some(())
    }
}
