//! Noticing that events stopped counting for a while, which their own readings do not show.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::unistd::Pid;
use rawpmc_model::report::Verdict;
use rawpmc_model::{Code, CpuList, Reason, Result};

use super::task_log::{Detached, TaskLog};
use crate::descriptor::Descriptor;
use crate::perf::{Inherit, PrctlWatch, Scope, time_enabled};
use crate::task::{has_ended, is_own};

/// The most ring buffers of a whole process. Each one takes locked memory.
const MOST_RINGS: usize = 64;
/// A new thread inherits an event for each CPU, at over a microsecond each. With more CPUs than this,
/// that would show in the time of a benchmark that starts threads.
const MOST_CPUS: usize = 16;

/// The checks around the regions of one set of events.
pub(super) struct Checks {
    prctl: PrctlWatch,
    log: Option<BoundedLog>,
    /// One event for each thread, whose time runs only in programs that were executed since it was opened.
    programs: Vec<Descriptor>,
    /// Threads that began while the events were being opened.
    late_threads: Vec<Pid>,
    /// The state of the log when the region began, and when it ended.
    start: Progress,
    end: Progress,
    /// A program that had been detached before the region began, and was still running then.
    detached_earlier: Option<Detached>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Progress {
    /// For how long executed programs have run.
    time: u64,
    overflows: u64,
    detached: usize,
}

impl Checks {
    /// The calling thread must be the one that opened the events.
    pub fn open(scopes: &[Scope], late_threads: Vec<Pid>) -> Result<Self> {
        // If a thread of this process calls `exec`, nobody is left to ask for counts.
        let may_exec =
            |scope: &&Scope| scope.is_of_thread() && (scope.inherit == Inherit::All || !is_own(scope.thread));
        let scopes: Vec<Scope> = scopes.iter().filter(may_exec).copied().collect();
        let opened =
            scopes.iter().map(|scope| (scope.thread, Scope { from_exec: true, ..*scope }.open_clock()));
        let programs =
            opened.filter(|(thread, file)| file.is_ok() || !has_ended(*thread)).map(|(_, file)| file);
        Ok(Self {
            programs: programs.collect::<Result<_>>()?,
            prctl: PrctlWatch::open()?,
            log: BoundedLog::open(&scopes),
            late_threads,
            start: Progress::default(),
            end: Progress::default(),
            detached_earlier: None,
        })
    }

    pub fn start(&mut self) {
        self.end = self.progress();
        self.continue_from_end();
    }

    /// Begins a region where the last one ended.
    pub fn continue_from_end(&mut self) {
        self.start = self.end;
        self.late_threads.retain(|&thread| !has_ended(thread));
        self.detached_earlier = self.detached().iter().rfind(|program| !has_ended(program.process)).cloned();
        self.prctl.start();
    }

    /// Takes in the kernel's records, which a long region would otherwise lose.
    pub fn update(&mut self) {
        self.log.iter_mut().for_each(|it| it.log.update());
    }

    /// What is wrong with all counts of the region, if anything is.
    pub fn end(&mut self) -> Option<(Verdict, Reason)> {
        self.end = self.progress();
        if self.prctl.was_called() {
            let reason = Code::Disabled.because("`prctl` switched the events off or on");
            return Some((
                Verdict::Invalid,
                reason.with_cure("leave out PR_TASK_PERF_EVENTS_DISABLE and _ENABLE"),
            ));
        }
        let (start, end) = (self.start, self.end);
        if let Some(program) = self.detached().get(start.detached).or(self.detached_earlier.as_ref()) {
            return Some((Verdict::Invalid, program.reason()));
        }
        let is_logged =
            end.overflows == start.overflows && self.log.as_ref().is_some_and(|it| !it.log.is_orphaned());
        if end.time > start.time && !is_logged {
            let cause = "other programs ran, and it is unknown whether perf followed them all";
            return Some((Verdict::Unchecked, Code::Unconfirmed.because(cause).with_cure("rawpmc run")));
        }
        let cause = "a thread began while the counters were being opened, and may not be counted";
        (!self.late_threads.is_empty())
            .then(|| (Verdict::Unchecked, Code::Incomplete.because(cause).with_cure("open them again")))
    }

    fn progress(&mut self) -> Progress {
        Progress {
            detached: self.log.as_mut().map_or(0, BoundedLog::count_detached),
            overflows: self.log.as_ref().map_or(0, |it| it.log.overflows()),
            time: self.programs.iter().filter_map(|program| time_enabled(program)).sum(),
        }
    }

    fn detached(&self) -> &[Detached] {
        self.log.as_ref().map_or(&[], |it| it.log.detached())
    }
}

impl fmt::Debug for Checks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checks").finish_non_exhaustive()
    }
}

/// A [`TaskLog`] that is opened only if the process has few enough ring buffers already.
pub struct BoundedLog {
    log: TaskLog,
    _reservation: Reservation,
}

/// A number of ring buffers, which are part of [`RINGS`] until this is dropped.
struct Reservation(usize);

static RINGS: AtomicUsize = AtomicUsize::new(0);

impl BoundedLog {
    /// A log of the threads of `scopes`. `None` if it would take too many ring buffers.
    pub fn open(scopes: &[Scope]) -> Option<Self> {
        let rings = TaskLog::rings_for(scopes);
        if rings.len() > MOST_CPUS * scopes.len() {
            return None;
        }
        let take = |taken| Some(taken + rings.len()).filter(|&sum| sum <= MOST_RINGS);
        RINGS.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
        let _reservation = Reservation(rings.len());
        Some(Self {
            log: TaskLog::open(&rings, &CpuList::default()).ok()?.without_descriptors(),
            _reservation,
        })
    }

    /// How many programs the kernel has taken the events off so far.
    pub fn count_detached(&mut self) -> usize {
        self.log.update();
        self.log.detached().len()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        RINGS.fetch_sub(self.0, Ordering::Relaxed);
    }
}
