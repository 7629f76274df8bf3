//! Every thread that has entered a region, and what it has recorded.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rawpmc_linux::options::Options;

use super::fast::{Copies, Entries, Stop, ThreadLog, reset_all};
use super::summary::Layout;
use super::trace::Trace;

/// Finished threads beyond this many are added up, so that a thread per request does not use up memory.
const MOST_FINISHED: usize = 256;
const LATER_THREADS: &str = "later threads";

/// Whether work was declared outside all regions. A loop may do that, so noting it takes no lock.
static HAS_STRAY_WORK: AtomicBool = AtomicBool::new(false);

pub(super) fn note_stray_work() {
    // Threads that only read the flag do not fight over its cache line.
    if !HAS_STRAY_WORK.load(Ordering::Relaxed) {
        HAS_STRAY_WORK.store(true, Ordering::Relaxed);
    }
}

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

/// A thread that has entered a region.
#[derive(Clone)]
pub(super) struct Thread {
    /// Threads are numbered from 1, in the order of their first regions.
    pub number: usize,
    pub name: String,
    /// Whether it stands for many threads that have finished.
    pub is_sum: bool,
    pub cpu: Option<usize>,
    pub layout: Arc<Layout>,
    pub log: Arc<ThreadLog>,
    /// `None` unless it is traced and still runs.
    pub trace: Option<Arc<Trace>>,
}

impl Thread {
    /// Writes out the calls that it has traced.
    pub fn hand_in_trace(&self) {
        self.trace.iter().for_each(|trace| self.log.hand_in(trace));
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
    /// Whether the program has asked for the results itself.
    pub is_report_taken: bool,
    /// The CPUs that threads have taken from the settings.
    pub taken: Vec<usize>,
    pub threads_seen: usize,
    /// By their numbers.
    pub running: BTreeMap<usize, Thread>,
    finished: Vec<Thread>,
}

pub(super) fn lock() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
        settings: None,
        process: None,
        failures: Vec::new(),
        stop: None,
        save: None,
        is_report_taken: false,
        taken: Vec::new(),
        threads_seen: 0,
        running: BTreeMap::new(),
        finished: Vec::new(),
    });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Registry {
    /// Takes a thread off the list of those that run, and frees the memory that only recording needs.
    pub fn finish(&mut self, number: usize) {
        let Some(thread) = self.running.remove(&number) else { return };
        let thread = Thread { trace: None, ..thread };
        if self.finished.len() < MOST_FINISHED {
            thread.log.entries().copy_calls(Copies::Large);
            return self.finished.push(thread);
        }
        let is_alike = |&at: &usize| self.finished[at].layout.is_like(&thread.layout);
        let at = (MOST_FINISHED..self.finished.len()).find(is_alike).unwrap_or_else(|| {
            let (name, log) = (LATER_THREADS.into(), Arc::default());
            self.finished.push(Thread { name, is_sum: true, log, ..thread.clone() });
            self.finished.len() - 1
        });
        let sum = &mut self.finished[at];
        sum.cpu = sum.cpu.filter(|_| sum.cpu == thread.cpu);
        sum.log.entries().add(&thread.log.entries(), &thread.name);
    }

    /// Starts afresh in a forked child, which has none of its parent's threads.
    pub fn forget_threads(&mut self) {
        (self.running, self.finished, self.threads_seen) = Default::default();
        (self.stop, self.save) = (None, None);
    }

    /// How many regions there are, counting a region once for each thread that has it.
    pub fn region_count(&self) -> usize {
        self.threads().map(|thread| thread.log.region_count()).sum()
    }

    /// All threads in the order of their first regions, each with its log as it is now.
    pub fn snapshot(&self, copies: Copies) -> Vec<(Thread, Entries)> {
        let mut threads = Vec::from_iter(self.threads().map(|it| (it.clone(), it.log.entries().clone())));
        threads.iter_mut().for_each(|(_, entries)| entries.copy_calls(copies));
        threads.sort_by_key(|(thread, _)| thread.number);
        threads
    }

    /// What went wrong as threads began, or outside their regions.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let stray = "work was declared on a thread with no open region, and is left out";
        let stray = HAS_STRAY_WORK.load(Ordering::Relaxed).then(|| stray.into());
        self.failures.iter().cloned().chain(self.stop.map(|stop| stop.reason().into())).chain(stray)
    }

    pub fn reset(&mut self) {
        reset_all();
        HAS_STRAY_WORK.store(false, Ordering::Relaxed);
        self.finished.clear();
        self.running.values().for_each(|thread| thread.log.entries().notes.clear());
    }

    fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.finished.iter().chain(self.running.values())
    }
}
