//! Noticing that the program has switched its perf events off or on.

use nix::unistd::{Pid, gettid};
use rawpmc_model::Result;
use rawpmc_read::sys::{PageState, Pages};

use super::event::{Scheduling, Scope};
use super::reading::time_enabled;
use crate::descriptor::Descriptor;
use crate::sys::perf;

/// `prctl` switches all events that the calling thread has opened, and their times stop with them.
/// This check has two events that count nothing, one on and one off, which are switched with the others.
pub struct PrctlWatch {
    owner: Pid,
    normally_on: Descriptor,
    normally_off: Descriptor,
    time_at_start: Option<u64>,
}

impl PrctlWatch {
    /// Opens both events on the calling thread.
    pub fn open() -> Result<Self> {
        let own = Scope::this_thread(Scheduling::Shared);
        let (normally_on, normally_off) = (own.open_clock()?, Scope { from_exec: true, ..own }.open_clock()?);
        Ok(Self { owner: own.thread, normally_on, normally_off, time_at_start: None })
    }

    /// Begins a region.
    pub fn start(&mut self) {
        let _ = perf::disable(&self.normally_off);
        self.time_at_start = time_enabled(&self.normally_off);
    }

    /// Whether the program has switched its events since the region began.
    pub fn was_called(&self) -> bool {
        // An event's time runs only while its thread does, so only that thread can see that it has stopped.
        let is_off = || time_enabled(&self.normally_on) == time_enabled(&self.normally_on);
        time_enabled(&self.normally_off) != self.time_at_start || gettid() == self.owner && is_off()
    }
}

/// Notices `prctl(PR_TASK_PERF_EVENTS_ENABLE)`. Events that were switched off and on again look as if
/// their thread had only slept, but the call also starts this event, which was opened disabled. Unlike a
/// [`PrctlWatch`], it takes no descriptor and no system call, and it does not see events that stay off.
pub struct EnableWatch {
    page: Option<(Pages, u32)>,
    calls: u64,
}

impl EnableWatch {
    /// `None` if the event cannot be opened or mapped.
    pub fn open() -> Option<Self> {
        Some(Self { page: Some(Self::arm()?), calls: 0 })
    }

    /// The event's page, and its sequence number while the event has never run.
    fn arm() -> Option<(Pages, u32)> {
        let disabled = Scope { from_exec: true, ..Scope::this_thread(Scheduling::Shared) };
        let event = disabled.open_clock().ok()?;
        let page = Pages::of(&event, 1).ok()?;
        let sequence = PageState::read(&page, 0).sequence;
        Some((page, sequence))
    }

    /// A number that has risen if the call may have been made since the last time.
    pub fn calls(&mut self) -> u64 {
        if self.page.as_ref().is_none_or(|(page, sequence)| PageState::read(page, 0).sequence != *sequence) {
            self.calls += 1;
            // The old page goes first, in case the process may lock no more.
            self.page = None;
            self.page = Self::arm();
        }
        self.calls
    }
}
