//! Keeping the library's own work out of the counts of all threads: `run`'s total, and a region of the whole process.

use std::cell::Cell;

use nix::sys::resource::UsageWho;
use nix::time::ClockId;
use rawpmc_linux::all_threads::link::{Link, Question};
use rawpmc_linux::all_threads::{AllThreads, ThreadId};
use rawpmc_linux::options::Options;
use rawpmc_linux::per_process::PerProcess;
use rawpmc_linux::usage::Usage;
use rawpmc_model::Request;
use rawpmc_read::sys::valgrind;

use super::simulated::is_simulated;
use super::under_run::leaves_choice_to_run;

/// What this process counts of all its threads. It is `None` until a region of the whole process is opened.
pub(super) static THIS_PROCESS: PerProcess<Option<ThisProcess>> = PerProcess::new(None);

#[derive(Default)]
pub(super) struct ThisProcess {
    /// The hardware events, and the request that they stand for. They are `None` if `run` has them.
    pub events: Option<(AllThreads, Request)>,
    /// What the library's own work has used.
    pub own_usage: Usage,
    /// How many snapshots have been taken of the process.
    pub snapshots: u64,
}

thread_local! {
    static IS_WORKING: Cell<bool> = const { Cell::new(false) };
}

/// While this lives, the calling thread does the library's work: it opens counters, or hands in and saves results.
#[must_use]
pub(crate) struct OwnWork(Option<Exclusion>);

/// How the work is kept out of the counts.
enum Exclusion {
    Subtracted(Began),
    /// Callgrind does not collect meanwhile.
    Uncollected,
}

struct Began {
    usage: Usage,
    /// [`ThisProcess::snapshots`] at that moment.
    snapshots: Option<u64>,
    run: Option<Link>,
    thread: Option<ThreadId>,
}

/// Whether the thread gets its own events for this work. Only they can tell its counts from other threads'.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "regions"), expect(dead_code, reason = "only regions use the last two"))]
pub(crate) enum NeedsEvents<'a> {
    /// It gets them if these options ask for the same events anyway.
    IfAskedFor(&'a Options),
    /// It has them already, or the work is small.
    No,
    /// The process is ending, so they cannot be in its way.
    Yes,
}

impl OwnWork {
    pub fn begin(needs_events: NeedsEvents<'_>) -> Self {
        let run = Link::from_environment();
        let is_simulated = is_simulated();
        let snapshots = THIS_PROCESS.lock().as_ref().map(|process| process.snapshots);
        let is_counted = is_simulated || run.is_some() || snapshots.is_some();
        if !is_counted || IS_WORKING.replace(true) {
            return Self(None);
        }
        if is_simulated {
            valgrind::toggle_collection();
            return Self(Some(Exclusion::Uncollected));
        }
        let usage = thread_usage();
        let with_events = |is_same: &dyn Fn(&Options) -> bool| match needs_events {
            NeedsEvents::IfAskedFor(options) => {
                options.clone().with_environment().is_ok_and(|it| is_same(&it))
            }
            NeedsEvents::No => false,
            NeedsEvents::Yes => true,
        };
        let question = || Question::BeginWork {
            with_events: with_events(&|it| leaves_choice_to_run(it) && it.ring.is_none()),
        };
        let run = run.filter(|run| run.ask::<()>(question()).is_ok());
        let thread = THIS_PROCESS.lock().as_mut().and_then(|process| {
            let ((events, request), thread) = (process.events.as_mut()?, ThreadId::this()?);
            // The work begins first, so that each new event counts the opening of the others as a part of it.
            events.own.begin_work(thread);
            if with_events(&|options| options.request() == *request) {
                // The inherited events go on counting a thread that gets none.
                let _ = events.own.open(thread);
            }
            Some(thread)
        });
        Self(Some(Exclusion::Subtracted(Began { usage, snapshots, run, thread })))
    }
}

impl Drop for OwnWork {
    fn drop(&mut self) {
        match self.0.take() {
            Some(Exclusion::Subtracted(began)) => began.end(),
            Some(Exclusion::Uncollected) => valgrind::toggle_collection(),
            None => return,
        }
        IS_WORKING.set(false);
    }
}

impl Began {
    fn end(self) {
        let Self { usage, snapshots, run, thread } = self;
        let used = thread_usage().minus(usage);
        if let Some(process) = &mut *THIS_PROCESS.lock() {
            // If a region began meanwhile, it has only an unknown part of this, and must not lose all of it.
            if snapshots == Some(process.snapshots) {
                process.own_usage = process.own_usage.plus(used);
            }
            if let Some(((events, _), thread)) = process.events.as_mut().zip(thread) {
                events.own.end_work(thread);
            }
        }
        // If `run` has gone, it has no total to correct.
        let _ = run.map(|run| run.ask::<()>(Question::EndWork(used)));
    }
}

fn thread_usage() -> Usage {
    Usage::read(UsageWho::RUSAGE_THREAD).timed_by(ClockId::CLOCK_THREAD_CPUTIME_ID)
}
