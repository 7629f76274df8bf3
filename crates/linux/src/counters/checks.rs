//! Noticing that events stopped counting for a while, which their own readings do not show.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::unistd::Pid;
use rawpmc_model::cpu_list::CpuList;
use rawpmc_model::error::Result;
use rawpmc_model::reason::{Code, Reason};
use rawpmc_model::report::Verdict;

use super::task_log::{Detached, TaskLog};
use crate::descriptor::Descriptor;
use crate::perf::{PrctlWatch, Scope, time_enabled};
use crate::task::{has_ended, is_own};

/// The ring buffers of a whole process, each of which takes locked memory.
const MOST_RINGS: usize = 64;
/// A new thread inherits an event for each CPU, at over a microsecond each. With more CPUs than this,
/// that would show in the time of a benchmark that starts threads.
const MOST_CPUS: usize = 16;

/// What is wrong with all counts of a region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    Disabled,
    Detached(Detached),
    /// Programs were executed, and there is no whole log of them.
    Unlogged,
    /// A thread began while the events were being opened.
    LateThread,
}

impl Flaw {
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Disabled | Self::Detached(_) => Verdict::Invalid,
            Self::Unlogged | Self::LateThread => Verdict::Unchecked,
        }
    }

    pub fn reason(&self) -> Reason {
        match self {
            Self::Disabled => Code::Disabled
                .because("`prctl` switched the events off or on")
                .with_cure("leave out PR_TASK_PERF_EVENTS_DISABLE and _ENABLE"),
            Self::Detached(program) => program.reason(),
            Self::Unlogged => Code::Unconfirmed
                .because("other programs ran, and it is unknown whether perf followed them all")
                .with_cure("rawpmc run"),
            Self::LateThread => Code::Incomplete
                .because("a thread began while the counters were being opened, and may not be counted")
                .with_cure("open them again"),
        }
    }
}

/// The checks around the regions of one set of events.
pub(super) struct Checks {
    prctl: PrctlWatch,
    log: Option<BoundedLog>,
    /// One event for each thread, whose time runs only in programs that were executed since it was opened.
    programs: Vec<Descriptor>,
    late_threads: Vec<Pid>,
    /// The time of `programs`, the log's overflows and how many programs it had seen detached, at the start.
    start: (u64, u64, usize),
    /// A flaw that was there at the start.
    inherited: Option<Flaw>,
}

impl Checks {
    /// The calling thread must be the one that opened the events.
    pub fn open(scopes: &[Scope], late_threads: Vec<Pid>) -> Result<Self> {
        // If a thread of this process calls `exec`, nobody is left to ask for counts.
        let may_exec = |scope: &&Scope| scope.inherit || !is_own(scope.thread);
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
            start: (0, 0, 0),
            inherited: None,
        })
    }

    pub fn start(&mut self) {
        self.start = self.progress();
        self.late_threads.retain(|&thread| !has_ended(thread));
        let still_running = self.detached().iter().rfind(|program| !has_ended(program.process));
        self.inherited = still_running.cloned().map(Flaw::Detached);
        self.prctl.start();
    }

    pub fn end(&mut self) -> Option<Flaw> {
        if self.prctl.was_called() {
            return Some(Flaw::Disabled);
        }
        let ((time, overflows, _), (first_time, first_overflows, known)) = (self.progress(), self.start);
        let is_logged =
            overflows == first_overflows && self.log.as_ref().is_some_and(|it| !it.log.is_orphaned());
        let detached = self.detached().get(known).cloned().map(Flaw::Detached);
        (detached.or_else(|| self.inherited.clone()))
            .or((time > first_time && !is_logged).then_some(Flaw::Unlogged))
            .or((!self.late_threads.is_empty()).then_some(Flaw::LateThread))
    }

    fn progress(&mut self) -> (u64, u64, usize) {
        self.log.iter_mut().for_each(|it| it.log.update());
        let overflows = self.log.as_ref().map_or(0, |it| it.log.overflows());
        (
            self.programs.iter().filter_map(|program| time_enabled(program)).sum(),
            overflows,
            self.detached().len(),
        )
    }

    fn detached(&self) -> &[Detached] {
        self.log.as_ref().map_or(&[], |it| it.log.detached())
    }
}

impl fmt::Debug for Checks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checks").field("log", &self.log).finish_non_exhaustive()
    }
}

/// A log that takes its rings out of [`MOST_RINGS`].
pub(crate) struct BoundedLog {
    pub log: TaskLog,
    _share: Share,
}

struct Share(usize);

static RINGS: AtomicUsize = AtomicUsize::new(0);

impl BoundedLog {
    pub fn open(scopes: &[Scope]) -> Option<Self> {
        let rings = TaskLog::rings_for(scopes);
        if rings.len() > MOST_CPUS * scopes.len() {
            return None;
        }
        let take = |taken| Some(taken + rings.len()).filter(|&sum| sum <= MOST_RINGS);
        RINGS.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
        let share = Share(rings.len());
        Some(Self {
            log: TaskLog::open(&rings, &CpuList::default()).ok()?.without_descriptors(),
            _share: share,
        })
    }
}

impl fmt::Debug for BoundedLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoundedLog").finish_non_exhaustive()
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        RINGS.fetch_sub(self.0, Ordering::Relaxed);
    }
}
