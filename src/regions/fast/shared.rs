//! Energy and the uncore, for regions that ask for them. They are read around a whole call, and outside its stretches.

use rawpmc_linux::source::{Interval, SharedCounters, SharedTotals};

pub(super) struct SharedReader {
    counters: SharedCounters,
    /// One for each depth that a call has reached.
    intervals: Vec<Interval<SharedCounters>>,
}

impl SharedReader {
    pub fn new(counters: SharedCounters) -> Self {
        Self { counters, intervals: Vec::new() }
    }

    /// The totals of a region that has not run yet.
    pub fn totals(&self) -> SharedTotals {
        self.counters.totals()
    }

    /// Begins the call at `depth`.
    pub fn start(&mut self, depth: usize) {
        while self.intervals.len() <= depth {
            self.intervals.push(Interval::new(&self.counters));
        }
        self.intervals[depth].start(&mut self.counters);
    }

    /// Moves the call at `depth` to `top`, and those above it down.
    pub fn lift(&mut self, depth: usize, top: usize) {
        self.intervals[depth..=top].rotate_left(1);
    }

    /// Ends the call at `depth`.
    pub fn end(&mut self, depth: usize) -> &Interval<SharedCounters> {
        self.intervals[depth].end(&mut self.counters);
        &self.intervals[depth]
    }
}
