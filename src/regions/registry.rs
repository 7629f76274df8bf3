//! Every thread that has entered a region, and what it has recorded.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rawpmc_model::event::{Absent, Event};
use rawpmc_model::reason::Reason;
use rawpmc_model::report::Report;

use super::output::Output;
use super::settings::Settings;
use super::summary::{Summary, add_new};
use super::tally::{EPOCH, Tally};
use crate::metrics::Metrics;
use crate::sys::pair::Pair;

/// Finished threads beyond this many are added up, so that a thread for each request takes no more memory.
const MOST_FINISHED: usize = 256;
const LATER_THREADS: &str = "later threads";
/// A mistake in a loop may word itself differently each time.
const MOST_NOTES: usize = 16;
/// About what one region takes on its way into a report and its text.
pub(super) const BYTES_PER_REGION: usize = 16 << 10;

/// A region's name, after those of the regions around it.
pub(super) type Path = Vec<String>;

/// What a thread counts.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    /// With no regions.
    pub report: Report,
    pub events: Vec<(Event, usize)>,
    pub absent: Vec<Absent>,
    pub hardware_slots: usize,
    /// The lane after these has the ticks of the TSC.
    pub slots: usize,
}

impl Layout {
    pub fn of(metrics: &Metrics) -> Self {
        Self {
            report: metrics.empty_report(),
            events: metrics.events().map(|(event, slot)| (event.clone(), slot)).collect(),
            absent: metrics.absent().to_vec(),
            hardware_slots: metrics.hardware_slots(),
            slots: metrics.slot_count(),
        }
    }

    /// Whether the counts of the two can be added.
    pub fn is_like(&self, other: &Self) -> bool {
        let key = |(event, slot): &(Event, usize)| (event.name.clone(), event.ring, *slot);
        (self.report.backend, self.report.ring, self.slots)
            == (other.report.backend, other.report.ring, other.slots)
            && self.events.iter().map(key).eq(other.events.iter().map(key))
    }
}

/// Why a thread records no more. It takes no memory to keep one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    NoMemory,
    Panic,
}

impl Stop {
    fn note(self) -> String {
        let (cause, cure) = match self {
            Self::NoMemory => ("memory ran short", "a higher ulimit -v, or fewer names of regions"),
            Self::Panic => ("rawpmc has a bug", "report it, with the message on standard error"),
        };
        format!(
            "{cause}, so a thread stopped recording, and its open and later calls are missing; try: {cure}"
        )
    }
}

/// What a running thread shares. It takes the lock only for what it meets for the first time.
#[derive(Default)]
pub(super) struct Ledger(Mutex<Entries>);

#[derive(Clone, Default)]
struct Entries {
    /// In the order of their ids, each with its parent's.
    regions: Vec<(usize, String, Arc<Tally>)>,
    reasons: Vec<Reason>,
    notes: Vec<String>,
    stop: Option<Stop>,
}

impl Ledger {
    pub fn set_stop(&self, stop: Stop) {
        self.entries().stop = Some(stop);
    }

    pub fn add_region(&self, parent: usize, name: &[u8], tally: Arc<Tally>) {
        self.entries().regions.push((parent, String::from_utf8_lossy(name).into_owned(), tally));
    }

    pub fn region_count(&self) -> usize {
        self.entries().regions.len()
    }

    pub fn forget_regions(&self) {
        self.entries().regions.clear();
    }

    pub fn add_reason(&self, reason: Reason) {
        self.entries().reasons.push(reason);
    }

    pub fn add_note(&self, note: &str) {
        let notes = &mut self.entries().notes;
        if notes.len() < MOST_NOTES && !notes.iter().any(|known| known == note) {
            notes.push(note.into());
        }
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One thread's results.
#[derive(Clone, Debug)]
pub(super) struct Thread {
    /// In the order of their first regions.
    pub number: usize,
    pub name: String,
    pub cpu: Option<usize>,
    pub layout: Layout,
    /// Each parent comes before its children.
    pub regions: Vec<(Path, Summary)>,
    pub notes: Vec<String>,
}

impl Thread {
    /// Adds the regions of a thread that counts alike.
    pub fn add(&mut self, other: &Self) {
        let mut places: BTreeMap<Path, usize> =
            self.regions.iter().enumerate().map(|(place, (path, _))| (path.clone(), place)).collect();
        for (path, summary) in &other.regions {
            let place = *places.entry(path.clone()).or_insert(self.regions.len());
            match self.regions.get_mut(place) {
                Some((_, ours)) => ours.add(summary),
                None => self.regions.push((path.clone(), summary.clone())),
            }
        }
        self.cpu = self.cpu.filter(|_| self.cpu == other.cpu);
        add_new(&mut self.notes, &other.notes);
        self.notes.truncate(MOST_NOTES);
    }
}

pub(super) struct Running {
    /// With no regions.
    pub thread: Thread,
    pub baseline: Vec<Pair>,
    pub ledger: Arc<Ledger>,
}

impl Running {
    fn results(&self) -> Thread {
        let Entries { regions, reasons, notes, stop } = self.ledger.entries().clone();
        let mut thread = Thread { notes, ..self.thread.clone() };
        for (parent, name, tally) in regions {
            let mut path = parent.checked_sub(1).map(|at| thread.regions[at].0.clone()).unwrap_or_default();
            path.push(name);
            thread.regions.push((path, tally.summary(&self.baseline, &reasons)));
        }
        thread.regions.retain(|(_, summary)| summary.calls() > 0);
        if let Some(note) = stop.map(Stop::note) {
            thread.regions.iter_mut().for_each(|(_, summary)| summary.mark_incomplete(&note));
            thread.notes.insert(0, note);
        }
        thread
    }
}

pub(super) struct Registry {
    /// `None` until they are chosen or a region is entered.
    pub settings: Option<Settings>,
    /// The process that entered the first region.
    pub process: Option<u32>,
    /// Why a thread could not count what was asked for.
    pub failures: Vec<String>,
    /// Why a thread could not even begin.
    pub stop: Option<Stop>,
    /// From this process's first region to its exit.
    pub output: Option<Output>,
    /// The CPUs that threads have taken from the settings.
    pub taken: Vec<usize>,
    pub threads_seen: usize,
    pub running: Vec<Running>,
    finished: Vec<Thread>,
}

pub(super) fn lock() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
        settings: None,
        process: None,
        failures: Vec::new(),
        stop: None,
        output: None,
        taken: Vec::new(),
        threads_seen: 0,
        running: Vec::new(),
        finished: Vec::new(),
    });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Registry {
    /// Trades a thread's tallies for a copy of what they hold, which is far smaller.
    pub fn finish(&mut self, ledger: &Arc<Ledger>) {
        let Some(at) = self.running.iter().position(|running| Arc::ptr_eq(&running.ledger, ledger)) else {
            return;
        };
        let mut thread = self.running.swap_remove(at).results();
        if self.finished.len() >= MOST_FINISHED {
            let mut sums = self.finished[MOST_FINISHED..].iter_mut();
            if let Some(sum) = sums.find(|sum| sum.layout.is_like(&thread.layout)) {
                return sum.add(&thread);
            }
            thread.name = LATER_THREADS.into();
        }
        self.finished.push(thread);
    }

    /// In a forked child, which has none of the threads.
    pub fn forget_threads(&mut self) {
        (self.running, self.finished, self.threads_seen) = (Vec::new(), Vec::new(), 0);
        (self.stop, self.output) = (None, None);
    }

    /// Each thread's regions count apart.
    pub fn region_count(&self) -> usize {
        let running = self.running.iter().map(|running| running.ledger.region_count());
        running.chain(self.finished.iter().map(|thread| thread.regions.len())).sum()
    }
}

/// All threads in the order of their first regions, and the failures.
pub(super) fn snapshot() -> (Vec<Thread>, Vec<String>) {
    let registry = lock();
    let mut threads = registry.finished.clone();
    threads.extend(registry.running.iter().map(Running::results));
    threads.sort_by_key(|thread| thread.number);
    (threads, registry.failures.iter().cloned().chain(registry.stop.map(Stop::note)).collect())
}

pub(super) fn reset() {
    let mut registry = lock();
    EPOCH.fetch_add(1, Relaxed);
    registry.finished.clear();
    registry.running.iter().for_each(|running| running.ledger.entries().notes.clear());
}
