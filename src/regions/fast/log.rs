//! What a thread shows to the threads that make reports.

use std::hash::{BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use rawpmc_model::report::Verdict;
use rawpmc_model::report::combine::add_new;
use rawpmc_model::{Code, Reason};

use super::calls::Calls;
use super::names::TOP;
use super::open_calls::OpenCalls;
use crate::regions::summary::Summary;

/// The most notes that a thread keeps. A mistake in a loop may have another wording each time.
const MOST_NOTES: usize = 16;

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

/// A region's place in a tree: the node of its parent, and its name. Nodes are numbered from 1, since
/// [`TOP`] is the parent of the outermost regions.
pub type Place = (usize, Arc<[u8]>);

/// A thread's regions, reasons and notes. The thread takes the lock only to add a new one.
#[derive(Default)]
pub struct ThreadLog(Mutex<Entries>);

#[derive(Clone, Default)]
pub struct Entries {
    /// The calls of each region. Entry `n` is that of node `n + 1`, and each parent comes before its children.
    /// A random hash would touch other memory in each run, which a simulated cache shows.
    pub(super) regions: IndexMap<Place, Stored, BuildHasherDefault<DefaultHasher>>,
    /// What an empty region counts: each event, then the ticks of the TSC. It is subtracted from every call.
    pub(super) baseline: Vec<u64>,
    pub(super) reasons: Vec<Reason>,
    pub(super) stop: Option<Stop>,
    pub notes: Vec<String>,
    pub open_calls: OpenCalls,
}

/// The calls of one region.
#[derive(Clone)]
pub(super) enum Stored {
    /// As the thread records them.
    Recorded(Arc<Calls>),
    /// A copy that no longer changes.
    Copied(Arc<Summary>),
}

/// Of which regions the calls are copied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Copies {
    /// Nothing that their thread does later changes the result.
    All,
    /// This takes the least memory, since a region with a call or two is smaller than its copy.
    Large,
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
}

impl Entries {
    /// The place of each node, from node 1 on.
    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.regions.keys()
    }

    pub fn has(&self, place: &Place) -> bool {
        self.regions.contains_key(place)
    }

    /// Replaces calls that were recorded with copies.
    pub fn copy_calls(&mut self, which: Copies) {
        for stored in self.regions.values_mut() {
            if let Stored::Recorded(calls) = stored
                && (which == Copies::All || calls.is_large())
            {
                *stored = Stored::Copied(Arc::new(calls.summary(&self.baseline, &self.reasons)));
            }
        }
    }

    /// The calls of a region, unless it has none and none was left open.
    pub(in crate::regions) fn summary(&self, node: usize) -> Option<Summary> {
        let mut summary = match &self.regions[node - 1] {
            Stored::Recorded(calls) => calls.summary(&self.baseline, &self.reasons),
            Stored::Copied(summary) => Summary::clone(summary),
        };
        let parent_of = |node: usize| Some(self.regions.get_index(node.checked_sub(1)?)?.0.0);
        summary.region.reasons.extend(self.open_calls.reason_for(node, parent_of));
        if let Some(stop) = self.stop {
            // The totals lack some calls, so no comparison may rely on them.
            summary.region.downgrade(Verdict::Unchecked, &stop.reason());
        }
        (summary.region.calls > 0 || summary.was_left_open()).then_some(summary)
    }

    pub fn all_notes(&self) -> impl Iterator<Item = String> {
        self.stop.map(|stop| stop.reason().into()).into_iter().chain(self.notes.iter().cloned())
    }

    /// Adds the calls and notes of the finished thread `thread` to a log that holds only such sums.
    pub fn add(&mut self, other: &Self, thread: &str) {
        // For each node of `other`, the node here.
        let mut nodes = vec![TOP];
        for (parent, name) in other.places() {
            let entry = self.regions.entry((nodes[*parent], Arc::clone(name)));
            nodes.push(entry.index() + 1);
            let ours = entry.or_insert_with(|| Stored::Copied(Arc::default()));
            if let (Stored::Copied(ours), Some(theirs)) = (ours, other.summary(nodes.len() - 1)) {
                Arc::make_mut(ours).add(&theirs.of_thread(thread));
            }
        }
        add_new(&mut self.notes, other.all_notes());
        self.notes.truncate(MOST_NOTES);
    }
}
