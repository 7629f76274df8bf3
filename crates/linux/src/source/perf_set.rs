//! [`PerfSet`]: perf events as a [`Source`].

use rawpmc_model::report::Backend;
use rawpmc_model::{Ring, Selection};

use super::{Column, Sample, Source};
use crate::affinity::Confinement;
use crate::perf::{Count, EventReader, EventSnapshot, USER_FAULTS_ONLY};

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
        let mut software = self.selection.events.iter().filter(|event| !event.is_hardware());
        software.any(|event| event.ring == Ring::User).then_some(USER_FAULTS_ONLY)
    }

    /// Lets the pinned events that have lost their counters try again.
    pub fn revive(&self) {
        self.readers.iter().flatten().for_each(EventReader::revive);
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
            let counts =
                threads.iter().zip(&mut ends).map(|(reader, (start, end))| reader.between(start, end));
            counts.fold(Count::Exact(0), Count::plus)
        };
        Sample { counts: self.readers.iter().map(sum).collect(), ..Sample::default() }
    }
}
