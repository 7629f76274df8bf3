//! The own events of each thread, and the library's work on it.

use std::collections::HashMap;
use std::time::Instant;

use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::{Pid, gettid};
use rawpmc_model::{Error, Result};

use super::totals::Totals;
use crate::perf::{Choice, Descriptors, EventTotals, OpenEvent, Scheduling, Scope, time_enabled};
use crate::task;

/// The percentage of `ulimit -n` that the own events may take up.
const OWN_SHARE: u64 = 50;
/// The same for the own and the inherited events together. The rest is left to the program.
pub(super) const WHOLE_SHARE: u64 = 75;

/// A thread. The kernel uses its number again, so the time of its start is part of its identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId {
    /// Its process.
    pub process: Pid,
    /// Its number.
    pub thread: Pid,
    started: u64,
}

impl ThreadId {
    /// `None` if there is no such thread in `process`.
    pub fn new(process: Pid, thread: Pid) -> Option<Self> {
        Some(Self { process, thread, started: task::start_time(process, thread)? })
    }

    /// The calling thread.
    pub fn this() -> Option<Self> {
        Self::new(Pid::this(), gettid())
    }
}

/// One thread's own events.
struct ThreadEvents {
    events: Vec<OpenEvent>,
    /// What each had counted when it came here, on each kind of core. A thread's readers share their descriptors,
    /// so an event of this process may be much older.
    earlier: Vec<Vec<EventTotals>>,
}

impl ThreadEvents {
    /// The totals of each event on each kind of core, since it came here.
    fn totals(&self) -> impl Iterator<Item = impl Iterator<Item = EventTotals>> {
        let both = self.events.iter().zip(&self.earlier);
        both.map(|(event, earlier)| event.totals().zip(earlier).map(|(now, &earlier)| now.since(earlier)))
    }
}

/// The own events of all threads. They stay open after their thread has ended, so its counts are not lost however
/// it ends.
pub struct OwnEvents {
    choice: Choice,
    scheduling: Scheduling,
    open: HashMap<ThreadId, ThreadEvents>,
    /// For each thread that is doing the library's work, its counts when it began.
    working: HashMap<ThreadId, Vec<u64>>,
    /// For each process, the library's work and the own events that have been closed.
    settled: HashMap<Pid, Totals>,
    /// How many threads have a set of inherited events, which takes descriptors too.
    inherited_sets: usize,
    /// How many more threads may ask for events before those of ended threads are closed.
    until_sweep: usize,
}

impl OwnEvents {
    pub(super) fn new(choice: Choice, scheduling: Scheduling, inherited_sets: usize) -> Self {
        let (open, working, settled) = Default::default();
        Self { choice, scheduling, open, working, settled, inherited_sets, until_sweep: 0 }
    }

    /// The events of `thread`, which are opened if it has none yet.
    pub fn open(&mut self, thread: ThreadId) -> Result<&[OpenEvent]> {
        self.open_as(thread, self.scheduling)
    }

    /// Keeps counting a thread that has pinned `count` other events, if those leave the group no room. Its own
    /// events then take turns at the counters that are left, so they take none from the program.
    pub fn give_way(&mut self, thread: ThreadId, count: usize) -> Result<()> {
        if self.scheduling == Scheduling::Pinned && !self.choice.leaves_free(count) {
            self.open_as(thread, Scheduling::Shared)?;
        }
        Ok(())
    }

    /// Takes on `events`, which a thread of this process opened earlier, if they are the ones that are counted.
    pub fn adopt(&mut self, events: &[OpenEvent]) {
        let is_same =
            events.iter().map(|open| &open.name).eq(self.choice.selection.events.iter().map(|it| &it.name));
        let thread = events.first().and_then(|first| ThreadId::new(Pid::this(), first.scope.thread));
        if let Some(thread) = thread.filter(|_| is_same) {
            let earlier = events.iter().map(|event| event.totals().collect()).collect();
            self.open.insert(thread, ThreadEvents { events: events.to_vec(), earlier });
        }
    }

    /// Closes the events of the threads for which `is_done` holds, and keeps their counts.
    pub fn close(&mut self, is_done: impl Fn(&ThreadId) -> bool) {
        for (thread, events) in Vec::from_iter(self.open.extract_if(|thread, _| is_done(thread))) {
            self.settled(thread.process).add_own(events.totals());
        }
    }

    /// What `thread` counts from now on is the library's work.
    pub fn begin_work(&mut self, thread: ThreadId) {
        self.working.insert(thread, self.counts(thread));
    }

    /// Ends what [`begin_work`](Self::begin_work) began.
    pub fn end_work(&mut self, thread: ThreadId) {
        let Some(before) = self.working.remove(&thread) else { return };
        let counts = self.counts_since(thread, &before);
        let events = &mut self.settled(thread.process).events;
        events.iter_mut().zip(counts).for_each(|(sums, count)| sums.library += count);
    }

    /// The own events and the library's work of `process`, or of all processes.
    pub(super) fn totals(&self, process: Option<Pid>) -> Totals {
        let is_wanted = |other: Pid| process.is_none_or(|process| process == other);
        let mut totals = self.zero();
        self.settled
            .iter()
            .filter(|(other, _)| is_wanted(**other))
            .for_each(|(_, settled)| totals.add(settled));
        for (_, events) in self.open.iter().filter(|(thread, _)| is_wanted(thread.process)) {
            totals.add_own(events.totals());
        }
        for (&thread, before) in self.working.iter().filter(|(thread, _)| is_wanted(thread.process)) {
            let counts = self.counts_since(thread, before);
            totals.events.iter_mut().zip(counts).for_each(|(sums, count)| sums.unfinished += count);
        }
        totals
    }

    fn open_as(&mut self, thread: ThreadId, scheduling: Scheduling) -> Result<&[OpenEvent]> {
        if !self.open.contains_key(&thread) {
            self.make_room()?;
            let (set, scope) =
                (Descriptors::default(), Scope { thread: thread.thread, ..Scope::this_thread(scheduling) });
            let (began, may_be_older) = (Instant::now(), thread.thread == gettid());
            let open = |event| {
                let event = OpenEvent::open_in(&set, &self.choice, event, scope)?;
                let earlier = match may_be_older {
                    true => event.totals().collect(),
                    false => vec![EventTotals::default(); event.files.len()],
                };
                Ok((event, earlier))
            };
            let (events, earlier): (Vec<_>, _) =
                self.choice.selection.events.iter().map(open).collect::<Result<_>>()?;
            // The thread may have run since the first of them was opened, but not for longer than the opening took.
            let first = events.iter().flat_map(|event| &event.files).next();
            let has_run = first.and_then(|file| time_enabled(file)).unwrap_or(0);
            let took = began.elapsed().as_nanos().try_into().unwrap_or(u64::MAX);
            self.settled(thread.process).opening_time += has_run.min(took);
            self.open.insert(thread, ThreadEvents { events, earlier });
        }
        Ok(&self.open[&thread].events)
    }

    fn make_room(&mut self) -> Result<()> {
        if self.until_sweep == 0 {
            self.close(|known| ThreadId::new(known.process, known.thread) != Some(*known));
            // A sweep looks at every thread, so the more there are, the longer the next one waits.
            self.until_sweep = self.open.len() / 4 + 1;
        }
        self.until_sweep -= 1;
        check_descriptors(&self.choice, self.open.len() + 1, 0, OWN_SHARE)?;
        check_descriptors(&self.choice, self.open.len() + 1, self.inherited_sets, WHOLE_SHARE)
    }

    /// A thread with no own events has zeros, which is also where they start.
    fn counts(&self, thread: ThreadId) -> Vec<u64> {
        let counts =
            |events: &ThreadEvents| events.totals().map(|kinds| kinds.map(|it| it.count).sum()).collect();
        let zeros = || vec![0; self.choice.selection.events.len()];
        self.open.get(&thread).map_or_else(zeros, counts)
    }

    fn counts_since(&self, thread: ThreadId, before: &[u64]) -> Vec<u64> {
        self.counts(thread).into_iter().zip(before).map(|(now, &before)| now.saturating_sub(before)).collect()
    }

    fn zero(&self) -> Totals {
        Totals::zero(self.choice.selection.events.len(), self.choice.kinds.len())
    }

    fn settled(&mut self, process: Pid) -> &mut Totals {
        let zero = self.zero();
        self.settled.entry(process).or_insert(zero)
    }
}

/// Fails if this many `own` and `inherited` sets of the events would take more than `percent` of the process's descriptors.
pub(super) fn check_descriptors(choice: &Choice, own: usize, inherited: usize, percent: u64) -> Result<()> {
    let events = choice.selection.events.iter().filter(|event| event.is_hardware()).count();
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
    // Each inherited set has a clock too.
    let descriptors = (own + inherited) * events * choice.kinds.len() + inherited;
    if descriptors as u64 * 100 <= limit.saturating_mul(percent) {
        return Ok(());
    }
    let cause =
        format!("the perf events of so many threads would take over {percent} % of the {limit} descriptors");
    Err(Error::unavailable(cause).with_cure("a higher `ulimit -n`"))
}
