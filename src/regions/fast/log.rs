//! What a running thread shows to the threads that make reports.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rawpmc_model::report::Verdict;
use rawpmc_model::{Code, Reason};

use super::calls::Calls;
use super::open_calls::OpenCalls;
use crate::regions::summary::{Path, Summary};

/// The most notes that a thread keeps. A mistake in a loop may have another wording each time.
pub const MOST_NOTES: usize = 16;

/// Why a thread records no more. Unlike a message, it needs no allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    NoMemory,
    Panic,
}

impl Stop {
    pub fn reason(self) -> Reason {
        let (cause, cure) = match self {
            Self::NoMemory => ("memory ran short", "a higher ulimit -v, or fewer names of regions"),
            Self::Panic => ("rawpmc has a bug", "report it, with the message on standard error"),
        };
        let cause =
            format!("{cause}, so a thread stopped recording, and its open and later calls are missing");
        Code::Incomplete.because(cause).with_cure(cure)
    }
}

/// A thread's regions, reasons and notes. The thread takes the lock only to add a new one.
#[derive(Default)]
pub struct ThreadLog(Mutex<Entries>);

#[derive(Clone, Default)]
pub struct Entries {
    /// For each node but the top: its parent's index among the nodes, its name and its calls.
    pub(super) regions: Vec<(usize, String, Arc<Calls>)>,
    /// What an empty region counts, for each lane of a row.
    pub(super) baseline: Vec<u64>,
    pub(super) reasons: Vec<Reason>,
    pub(super) stop: Option<Stop>,
    pub notes: Vec<String>,
    pub open_calls: OpenCalls,
}

impl ThreadLog {
    pub fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn region_count(&self) -> usize {
        self.entries().regions.len()
    }

    pub fn add_note(&self, note: &str) {
        let notes = &mut self.entries().notes;
        if notes.len() < MOST_NOTES && !notes.iter().any(|known| known == note) {
            notes.push(note.into());
        }
    }

    /// A copy of the regions that have calls, parents first, and the notes.
    pub(in crate::regions) fn results(&self) -> (Vec<(Path, Summary)>, Vec<String>) {
        let Entries { regions, baseline, reasons, mut notes, stop, open_calls } = self.entries().clone();
        let mut summaries: Vec<(Path, Summary)> = Vec::new();
        let parents: Vec<usize> = regions.iter().map(|&(parent, ..)| parent).collect();
        for (parent, name, calls) in regions {
            let mut path = parent.checked_sub(1).map(|at| summaries[at].0.clone()).unwrap_or_default();
            path.push(name);
            summaries.push((path, calls.summary(&baseline, &reasons)));
        }
        open_calls.mark(&parents, &mut summaries);
        summaries.retain(|(_, summary)| summary.region.calls > 0 || summary.was_left_open());
        if let Some(reason) = stop.map(Stop::reason) {
            // The totals lack some calls, so no comparison may rely on them.
            summaries.iter_mut().for_each(|(_, it)| it.region.downgrade(Verdict::Unchecked, &reason));
            notes.insert(0, reason.into());
        }
        (summaries, notes)
    }
}
