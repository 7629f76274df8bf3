//! Counting all threads of a command or a process, while each thread reads its own counts with `rdpmc`.
//!
//! Only an *inherited* event follows the threads that start later, and only an event of a single thread can be
//! mapped for `rdpmc`. Both sets seldom fit the counters. So the inherited events form one group, which the
//! kernel schedules whole or not at all, and a thread's *own* events are pinned. Where they do not fit side by
//! side, the own events displace the group on that thread, and the count is the sum of both.
//!
//! | Module | Its job |
//! |---|---|
//! | `inherited` | the inherited events, and the time of the threads |
//! | `own` | the own events of each thread, and the library's work on it |
//! | `totals` | adding both sets up, and checking by their times that they covered each moment once |
//! | `link` | how a thread asks `rawpmc run`, which holds the events of its command |

mod inherited;
pub mod link;
mod own;
mod totals;

use std::collections::HashMap;

use nix::unistd::Pid;
use rawpmc_model::{Error, Event, Result, Selection};

use self::inherited::{InheritedEvents, open_set};
pub use self::own::ThreadId;
use self::own::{OwnEvents, WHOLE_SHARE, check_descriptors};
pub use self::totals::Totals;
use crate::descriptor::Descriptor;
use crate::perf::{Choice, Inherit, OpenEvent, Scheduling, Scope, time_enabled};
use crate::source::{Column, Sample, Source};
use crate::sys::perf;
use crate::task::{has_ended, threads_of};

/// How often a process's events are opened, in the hope that no thread begins meanwhile.
const ATTEMPTS: usize = 3;

/// The hardware events of all threads of a command or a process.
pub struct AllThreads {
    /// The events that are counted, and those that the kernel refused.
    pub selection: Selection,
    /// The inherited events of each thread that was there at the opening.
    inherited: Vec<InheritedEvents>,
    /// Whether they form a group. If not, all events take turns at the counters.
    is_grouped: bool,
    /// Whether that group has no room beside a thread's own events, on any kind of core.
    is_displaced: bool,
    /// The own events of the threads that have them.
    pub own: OwnEvents,
    /// For the processes of a command that have asked for their totals, events that keep their time.
    clocks: HashMap<ThreadId, Vec<Descriptor>>,
}

impl AllThreads {
    /// Whether the events of `choice` get their counters as one group. Other users of perf may hold some.
    pub fn can_group(choice: &Choice) -> bool {
        // The group is off until it is whole, so the kernel programs the counters only once.
        let off = Scope { from_exec: true, ..Scope::this_thread(Scheduling::Shared) };
        let Ok(set) = open_set(choice, off, true) else { return false };
        let mut leaders = set.iter().take(1).flat_map(|first| &first.files);
        let has_counter = |event: &OpenEvent| event.totals().any(|totals| totals.running > 0);
        leaders.all(|leader| perf::enable(leader).is_ok()) && set.iter().all(has_counter)
    }

    /// Counts the next child of the calling thread from its `exec` on, and all that it starts.
    pub fn of_command(choice: &Choice, is_grouped: bool) -> Result<Self> {
        let scope =
            Scope { inherit: Inherit::All, from_exec: true, ..Scope::this_thread(Scheduling::Shared) };
        Ok(Self::new(choice, vec![InheritedEvents::open(choice, scope, is_grouped)?], is_grouped))
    }

    /// Counts the threads that this process has, and those that it starts.
    pub fn of_this_process(choice: &Choice, is_grouped: bool) -> Result<Self> {
        check_descriptors(choice, 0, threads_of(Pid::this()).count(), WHOLE_SHARE)?;
        let inherited =
            for_each_thread(Pid::this(), |scope| InheritedEvents::open(choice, scope, is_grouped))?;
        Ok(Self::new(choice, inherited, is_grouped))
    }

    fn new(choice: &Choice, inherited: Vec<InheritedEvents>, is_grouped: bool) -> Self {
        let mut hardware = choice.clone();
        hardware.selection.events.retain(Event::is_hardware);
        let selection = hardware.selection.clone();
        let is_displaced = is_grouped && hardware.cannot_fit_twice();
        let scheduling = if is_grouped { Scheduling::Pinned } else { Scheduling::Shared };
        let own = OwnEvents::new(hardware, scheduling, inherited.len());
        Self { selection, inherited, is_grouped, is_displaced, own, clocks: HashMap::new() }
    }

    /// Whether the program has left open the events that keep the threads' time. Without them, a thread would drop
    /// out of the counts and of their check alike.
    pub fn is_open(&self) -> bool {
        self.inherited.iter().all(InheritedEvents::is_open)
    }

    /// The totals of one process of a command.
    ///
    /// The inherited events add up all processes. So this gives each thread of the process its own events, and
    /// the inherited ones are needed only for a thread that starts before the next call.
    pub fn totals_of(&mut self, process: Pid) -> Result<Totals> {
        let leader =
            ThreadId::new(process, process).ok_or_else(|| Error::unavailable("the process has ended"))?;
        if !self.clocks.contains_key(&leader) {
            self.clocks.retain(|known, _| threads_of(known.process).next().is_some());
            self.clocks.insert(leader, for_each_thread(process, Scope::open_clock)?);
        }
        for thread in threads_of(process).filter_map(|thread| ThreadId::new(process, thread)) {
            // The inherited events go on counting a thread that gets none.
            let _ = self.own.open(thread);
        }
        let time = || self.clocks[&leader].iter().filter_map(|clock| time_enabled(clock)).sum();
        Ok(self.totals(Some(process), &time))
    }

    /// `time` tells for how long the threads have run. With no `process`, the totals are of all.
    fn totals(&self, process: Option<Pid>, time: &dyn Fn() -> u64) -> Totals {
        let before = time();
        let mut totals = self.own.totals(process);
        for set in &self.inherited {
            totals.add_inherited(set.events.iter().map(OpenEvent::totals));
        }
        let after = time();
        Totals {
            time: after,
            reading_time: after.saturating_sub(before),
            is_grouped: self.is_grouped,
            is_displaced: self.is_displaced,
            ..totals
        }
    }
}

impl Source for AllThreads {
    type Snapshot = Totals;

    fn columns(&self) -> Vec<Column> {
        self.selection.events.iter().map(Column::of_threads).collect()
    }

    fn empty_snapshot(&self) -> Totals {
        Totals::default()
    }

    fn take_snapshot(&mut self, into: &mut Totals) {
        *into = self.totals(None, &|| self.inherited.iter().filter_map(InheritedEvents::time).sum());
    }

    fn between(&self, start: &Totals, end: &Totals) -> Sample {
        Sample { counts: end.since(start), coverage: end.coverage_since(start), ..Sample::default() }
    }
}

/// Opens something on each thread of `process`, to be inherited by the threads that it starts.
fn for_each_thread<T>(process: Pid, open: impl Fn(Scope) -> Result<T>) -> Result<Vec<T>> {
    let inherited = Scope { inherit: Inherit::Threads, ..Scope::this_thread(Scheduling::Shared) };
    for _ in 0..ATTEMPTS {
        let threads = Vec::from_iter(threads_of(process));
        let opened = threads.iter().map(|&thread| (thread, open(Scope { thread, ..inherited })));
        let opened = opened.filter(|(thread, outcome)| outcome.is_ok() || !has_ended(*thread));
        let opened = opened.map(|(_, outcome)| outcome).collect::<Result<Vec<_>>>()?;
        // A thread that began meanwhile has the events only if its parent had them by then.
        if !opened.is_empty() && threads_of(process).all(|thread| threads.contains(&thread)) {
            return Ok(opened);
        }
    }
    Err(Error::unavailable("the threads of the process could not be listed, or kept starting")
        .with_cure("a first region of all threads before they start"))
}
