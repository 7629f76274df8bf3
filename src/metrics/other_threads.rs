//! Tells whether other threads of the command ran during a region, and so added to its counts.
//!
//! An event inherited from `rawpmc run` sums all threads of the command, and so does its enabled time.
//! If another thread ran, that time grows by more than this thread's own.

use std::sync::Arc;
use std::time::Duration;

use nix::time::ClockId;
use rawpmc_linux::descriptor::Descriptor;
use rawpmc_linux::perf::{Scheduling, Scope, time_enabled};

pub(super) struct OtherThreadsCheck {
    inherited: Arc<Descriptor>,
    /// An event of this thread alone, which keeps time by the same clock as the inherited one. Where
    /// perf is forbidden it is `None`, and the thread's CPU time is used.
    own: Option<Descriptor>,
    /// The times at the start of the region, in nanoseconds.
    all_threads_start: Option<u64>,
    own_start: Option<u64>,
}

impl OtherThreadsCheck {
    pub fn new(inherited: Arc<Descriptor>) -> Self {
        let own = Scope::this_thread(Scheduling::Shared).open_clock().ok();
        Self { inherited, own, all_threads_start: None, own_start: None }
    }

    /// Takes the readings at the start. The thread's own time is read first here and last at the end, so its
    /// interval encloses the other. If the thread runs alone, its own time thus grows at least as much as
    /// that of all threads.
    pub fn start(&mut self) {
        self.own_start = self.own_time();
        self.all_threads_start = time_enabled(&self.inherited);
    }

    /// Takes the readings at the end. An inherited time that stood still means that the event does not
    /// follow this thread at all.
    pub fn only_this_thread_ran(&self) -> bool {
        let increase = |start: Option<u64>, end: Option<u64>| end?.checked_sub(start?);
        let all_threads = increase(self.all_threads_start, time_enabled(&self.inherited));
        let own = increase(self.own_start, self.own_time());
        all_threads.zip(own).is_some_and(|(all_threads, own)| (1..=own).contains(&all_threads))
    }

    fn own_time(&self) -> Option<u64> {
        self.own.as_ref().map_or_else(thread_cpu_time, |own| time_enabled(own))
    }
}

/// For how many nanoseconds the calling thread has run.
pub(super) fn thread_cpu_time() -> Option<u64> {
    Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().ok()?).as_nanos().try_into().ok()
}
