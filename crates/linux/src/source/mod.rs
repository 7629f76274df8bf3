//! The one way from counters to a result.
//!
//! A [`Source`] takes cumulative snapshots of its counters. Two snapshots make a [`Sample`], which has a
//! count for each of the source's [`Column`]s. [`region_of`] turns columns and samples into a region.
//!
//! Taking a snapshot resets nothing. So any number of [`Interval`]s can nest or overlap on one source, and
//! a timeline can begin each interval with the snapshot that ended the last.

mod energy;
mod opening;
mod perf_set;
mod region;
mod shared;
mod sum;

use std::fmt::Debug;
use std::time::Duration;

use rawpmc_model::report::Verdict;
use rawpmc_model::{CpuList, Event, Reason};

pub(crate) use self::opening::Opener;
pub use self::perf_set::PerfSet;
pub use self::region::{region_of, region_of_one_call};
pub use self::shared::{SharedCounters, SharedReading, SharedTotals};
pub use self::sum::SampleSum;
use crate::perf::{Count, Coverage};

/// Counters that are open, and that only ever grow.
pub trait Source {
    /// The state of all its counters at one moment.
    type Snapshot: Clone + Debug;

    /// What each count of a sample stands for.
    fn columns(&self) -> Vec<Column>;

    /// Room for a snapshot, which is made beforehand so that its allocation is not counted.
    fn empty_snapshot(&self) -> Self::Snapshot;

    /// Reads the counters. A counter that cannot be read is missing from the sample.
    fn take_snapshot(&mut self, into: &mut Self::Snapshot);

    /// What was counted from `start` to `end`.
    fn between(&self, start: &Self::Snapshot, end: &Self::Snapshot) -> Sample;

    /// How often a snapshot must be taken, if a counter could otherwise wrap unseen.
    fn longest_gap(&self) -> Option<Duration> {
        None
    }
}

/// One count of each sample.
#[derive(Clone, Debug)]
pub struct Column {
    /// The event that is counted.
    pub event: Event,
    /// Whose work the count includes.
    pub extent: Extent,
}

impl Column {
    /// The count of `event` in the measured threads.
    pub fn of_threads(event: &Event) -> Self {
        Self { event: event.clone(), extent: Extent::Threads }
    }
}

/// Whose work a count includes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The measured threads, wherever they run.
    Threads,
    /// Everything that runs on these CPUs.
    Cpus(CpuList),
}

/// What was measured in one interval.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// One count for each column.
    pub counts: Vec<Count>,
    /// How much of the time each count rests on. It is empty for a source whose events never take turns.
    pub coverage: Vec<Coverage>,
    /// Why the counts must not be given, if they are known to be wrong.
    pub withheld: Option<Reason>,
    /// What disturbed the interval, and how badly.
    pub disturbances: Vec<(Verdict, Reason)>,
    /// The length of the interval in ticks of the TSC.
    pub ticks: Option<u64>,
    /// The energy and the counts of the uncore.
    pub shared: SharedTotals,
}

/// The snapshots at both ends of an interval.
#[derive(Debug)]
pub struct Interval<S: Source> {
    start: S::Snapshot,
    end: S::Snapshot,
}

impl<S: Source> Interval<S> {
    /// Room for an interval of `source`. The other methods must be given the same source.
    pub fn new(source: &S) -> Self {
        Self { start: source.empty_snapshot(), end: source.empty_snapshot() }
    }

    /// Begins the interval.
    pub fn start(&mut self, source: &mut S) {
        source.take_snapshot(&mut self.start);
    }

    /// Ends the interval. A second call extends it.
    pub fn end(&mut self, source: &mut S) {
        source.take_snapshot(&mut self.end);
    }

    /// Ends the interval, gives what was counted in it, and begins the next.
    pub fn advance(&mut self, source: &mut S) -> Sample {
        self.end(source);
        let sample = self.sample(source);
        self.continue_from_end();
        sample
    }

    /// Begins the next interval with the snapshot that ended this one, so that nothing falls between them.
    pub(crate) fn continue_from_end(&mut self) {
        std::mem::swap(&mut self.start, &mut self.end);
    }

    /// The snapshots at its start and its end.
    pub(crate) fn ends(&self) -> (&S::Snapshot, &S::Snapshot) {
        (&self.start, &self.end)
    }

    /// What was counted in it.
    pub fn sample(&self, source: &S) -> Sample {
        source.between(&self.start, &self.end)
    }
}
