//! [`PerfSet`]: perf events as a [`Source`].

use rawpmc_model::report::Backend;
use rawpmc_model::{CpuList, Origin, Ring, Selection};

use super::{Column, Sample, SampleSum, Source};
use crate::affinity::Confinement;
use crate::perf::{Count, Coverage, EventReader, EventSnapshot, Scope, USER_FAULTS_ONLY};

/// perf events that count some threads until the set is dropped.
#[derive(Debug)]
pub struct PerfSet {
    /// The ring of the events that have no suffix.
    pub ring: Ring,
    /// The events that are open, and those that the kernel refused.
    pub selection: Selection,
    /// For each event of the selection, a reader for each thread.
    pub(super) readers: Vec<Vec<EventReader>>,
    /// These keep the threads off the CPUs that are set up.
    pub(super) confinements: Vec<Confinement>,
}

impl PerfSet {
    /// Counts the threads of `other` too. The two sets must have the same events.
    #[must_use]
    pub fn join(mut self, other: Self) -> Self {
        self.readers.iter_mut().zip(other.readers).for_each(|(ours, theirs)| ours.extend(theirs));
        self.confinements.extend(other.confinements);
        self
    }

    /// `Perf` if a hardware event is counted, and otherwise `Clock`.
    pub fn backend(&self) -> Backend {
        let has_hardware = self.selection.events.iter().any(|event| event.is_hardware());
        if has_hardware { Backend::Perf } else { Backend::Clock }
    }

    /// What an open event leaves out for lack of privilege, with the cure.
    pub fn shortfall(&self) -> Option<&'static str> {
        let mut software =
            self.selection.events.iter().filter(|event| matches!(event.source, Origin::Software(_)));
        software.any(|event| event.ring == Ring::User).then_some(USER_FAULTS_ONLY)
    }

    /// Lets the pinned events that have lost their counters try again.
    pub fn revive(&self) {
        self.readers.iter().flatten().for_each(EventReader::revive);
    }

    /// What each of its threads or CPUs counted from `start` to `end`, added up for each of `parts`. `part_of` says
    /// which part a thread or CPU belongs to.
    pub(crate) fn between_in_parts(
        &self,
        (start, end): (&Vec<EventSnapshot>, &Vec<EventSnapshot>),
        parts: usize,
        part_of: impl Fn(Scope) -> usize,
    ) -> Vec<SampleSum> {
        let mut sums = vec![SampleSum::new(self.readers.len()); parts];
        let mut ends = start.iter().zip(end);
        for (column, threads) in self.readers.iter().enumerate() {
            for (reader, (start, end)) in threads.iter().zip(&mut ends) {
                let (count, coverage) = (reader.between(start, end), EventReader::coverage(start, end));
                sums[part_of(reader.event().scope)].add_count(column, count, coverage);
            }
        }
        sums
    }

    /// The CPUs whose events have stopped, as they do for good when a CPU goes offline. The time of an event that
    /// counts all tasks runs even while its CPU is idle, so two readings of it differ.
    pub(crate) fn stopped_cpus(&self, latest: &[EventSnapshot]) -> CpuList {
        let has_stopped = |reader: &EventReader, latest: &EventSnapshot| {
            let mut again = reader.empty_snapshot();
            reader.read(&mut again);
            EventReader::coverage(latest, &again).enabled == 0
        };
        let stopped_cpu = |(reader, latest): (&EventReader, _)| {
            let scope = reader.event().scope;
            scope
                .cpu
                .filter(|_| !scope.is_of_thread() && scope.cgroup.is_none() && has_stopped(reader, latest))
        };
        self.readers.first().into_iter().flatten().zip(latest).filter_map(stopped_cpu).collect()
    }
}

impl Source for PerfSet {
    type Snapshot = Vec<EventSnapshot>;

    fn columns(&self) -> Vec<Column> {
        self.selection.events.iter().map(Column::of_threads).collect()
    }

    fn empty_snapshot(&self) -> Self::Snapshot {
        self.readers.iter().flatten().map(EventReader::empty_snapshot).collect()
    }

    fn take_snapshot(&mut self, into: &mut Self::Snapshot) {
        self.readers.iter().flatten().zip(into).for_each(|(reader, snapshot)| reader.read(snapshot));
    }

    fn between(&self, start: &Self::Snapshot, end: &Self::Snapshot) -> Sample {
        let mut ends = start.iter().zip(end);
        let sum = |threads: &Vec<EventReader>| {
            let (mut count, mut coverage) = (Count::Exact(0), Coverage::default());
            for (reader, (start, end)) in threads.iter().zip(&mut ends) {
                count = count.plus(reader.between(start, end));
                coverage = coverage.plus(EventReader::coverage(start, end));
            }
            (count, coverage)
        };
        let (counts, coverage) = self.readers.iter().map(sum).unzip();
        Sample { counts, coverage, ..Sample::default() }
    }
}
