//! Every thread that has entered a region, and what it has recorded.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rawpmc_linux::options::Options;
use rawpmc_model::report::combine::add_new;

use super::fast::{MOST_NOTES, Stop, ThreadLog, reset_all};
use super::summary::{Layout, Path, Summary};

/// Finished threads beyond this many are added up, so that a thread per request does not use up memory.
const MOST_FINISHED: usize = 256;
const LATER_THREADS: &str = "later threads";
/// About how much memory one region needs while a report is made and written.
pub(super) const BYTES_PER_REGION: usize = 16 << 10;

/// What named regions count.
#[derive(Clone, Debug)]
pub(super) struct Settings {
    /// Each thread applies the environment to these itself.
    pub options: Options,
    pub keeps_samples: bool,
    /// The CPUs to pin threads to, one each.
    pub cpus: Vec<usize>,
}

impl Settings {
    pub fn new(mut options: Options) -> Self {
        Self { cpus: Vec::from_iter(options.pin.take()), keeps_samples: false, options }
    }
}

/// One thread's results.
#[derive(Clone, Debug)]
pub(super) struct Thread {
    /// Threads are numbered from 1, in the order of their first regions.
    pub number: usize,
    pub name: String,
    pub cpu: Option<usize>,
    pub layout: Layout,
    /// Each parent comes before its children.
    pub regions: Vec<(Path, Summary)>,
    pub notes: Vec<String>,
}

impl Thread {
    /// Adds the regions of a thread with the same layout.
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
        add_new(&mut self.notes, other.notes.clone());
        self.notes.truncate(MOST_NOTES);
    }
}

/// A thread that is still recording.
pub(super) struct Running {
    /// Its regions and notes are empty. They are in `log`.
    pub thread: Thread,
    pub log: Arc<ThreadLog>,
}

impl Running {
    fn results(&self) -> Thread {
        let (regions, notes) = self.log.results();
        Thread { regions, notes, ..self.thread.clone() }
    }
}

pub(super) struct Registry {
    /// `None` until they are chosen or a region is entered.
    pub settings: Option<Settings>,
    /// The process that entered the first region.
    pub process: Option<u32>,
    /// Why a thread could not count what was asked for.
    pub failures: Vec<String>,
    /// Why a thread could not begin to record at all.
    pub stop: Option<Stop>,
    /// Saves the results at exit. It is set at this process's first region.
    pub save: Option<Box<dyn FnOnce() + Send>>,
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
        save: None,
        taken: Vec::new(),
        threads_seen: 0,
        running: Vec::new(),
        finished: Vec::new(),
    });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Registry {
    /// Replaces a running thread with a copy of its results, which takes far less memory.
    pub fn finish(&mut self, log: &Arc<ThreadLog>) {
        let Some(at) = self.running.iter().position(|running| Arc::ptr_eq(&running.log, log)) else {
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

    /// Starts afresh in a forked child, which has none of its parent's threads.
    pub fn forget_threads(&mut self) {
        (self.running, self.finished, self.threads_seen) = (Vec::new(), Vec::new(), 0);
        (self.stop, self.save) = (None, None);
    }

    /// How many regions there are, counting a region once for each thread that has it.
    pub fn region_count(&self) -> usize {
        let running = self.running.iter().map(|running| running.log.region_count());
        running.chain(self.finished.iter().map(|thread| thread.regions.len())).sum()
    }
}

/// All threads in the order of their first regions, and the failures.
pub(super) fn snapshot() -> (Vec<Thread>, Vec<String>) {
    let registry = lock();
    let mut threads = registry.finished.clone();
    threads.extend(registry.running.iter().map(Running::results));
    threads.sort_by_key(|thread| thread.number);
    let stop = registry.stop.map(|stop| stop.reason().into());
    (threads, registry.failures.iter().cloned().chain(stop).collect())
}

pub(super) fn reset() {
    let mut registry = lock();
    reset_all();
    registry.finished.clear();
    registry.running.iter().for_each(|running| running.log.entries().notes.clear());
}
