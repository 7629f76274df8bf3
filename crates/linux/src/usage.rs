//! The kernel's own account of a thread or a process, which needs neither a PMU nor the right to use perf.

use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};
use nix::time::ClockId;
use rawpmc_model::Software;
use serde::{Deserialize, Serialize};

/// Totals at one moment, or the difference of two such.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// In nanoseconds.
    cpu_time: u64,
    /// The part of that in the kernel.
    system_time: u64,
    faults: u64,
    /// The context switches that it asked for.
    pub sleeps: u64,
    /// Those that were forced on it.
    pub preemptions: u64,
}

impl Usage {
    /// The CPU time of a task that is running is as of the last timer tick.
    pub fn read(who: UsageWho) -> Self {
        let nanoseconds = |time: TimeVal| time.num_nanoseconds().cast_unsigned();
        getrusage(who).map_or(Self::default(), |usage| Self {
            cpu_time: nanoseconds(usage.user_time()) + nanoseconds(usage.system_time()),
            system_time: nanoseconds(usage.system_time()),
            faults: (usage.minor_page_faults() + usage.major_page_faults()).cast_unsigned(),
            sleeps: usage.voluntary_context_switches().cast_unsigned(),
            preemptions: usage.involuntary_context_switches().cast_unsigned(),
        })
    }

    /// The same with the CPU time of `clock`, which is up to date. That takes another system call.
    #[must_use]
    pub fn timed_by(self, clock: ClockId) -> Self {
        let time = clock.now().ok().and_then(|time| Duration::from(time).as_nanos().try_into().ok());
        Self { cpu_time: time.unwrap_or(self.cpu_time), ..self }
    }

    /// Its count of a software event.
    pub fn count(&self, event: Software) -> u64 {
        match event {
            Software::TaskClock => self.cpu_time,
            Software::PageFaults => self.faults,
            Software::ContextSwitches => self.sleeps + self.preemptions,
        }
    }

    /// The nanoseconds of its CPU time in the kernel. Linux tells them from the others by its timer's ticks.
    pub fn system_time(&self) -> u64 {
        self.system_time.min(self.cpu_time)
    }

    /// The nanoseconds of its CPU time in user mode.
    pub fn user_time(&self) -> u64 {
        self.cpu_time - self.system_time()
    }

    /// What is left without `part`.
    #[must_use]
    pub fn minus(self, part: Self) -> Self {
        self.combined(part, u64::saturating_sub)
    }

    /// Both together.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        self.combined(other, u64::saturating_add)
    }

    fn combined(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            cpu_time: by(self.cpu_time, other.cpu_time),
            system_time: by(self.system_time, other.system_time),
            faults: by(self.faults, other.faults),
            sleeps: by(self.sleeps, other.sleeps),
            preemptions: by(self.preemptions, other.preemptions),
        }
    }
}
