//! The kernel's own account of a command, which needs neither a PMU nor the right to use perf.

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};
use rawpmc_model::Software;
use rawpmc_read::sys::tsc;

/// Totals at one moment, or the difference of two such.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub(crate) ticks: u64,
    cpu_micros: u64,
    faults: u64,
    pub(crate) sleeps: u64,
    pub(crate) preemptions: u64,
}

/// A [`Usage`] as it goes through a pipe.
pub(super) type Words = [[u8; 8]; 5];

impl Usage {
    pub(super) fn read(who: UsageWho) -> nix::Result<Self> {
        let ticks = tsc::now();
        let usage = getrusage(who)?;
        let micros = |time: TimeVal| time.num_microseconds().cast_unsigned();
        Ok(Self {
            ticks,
            cpu_micros: micros(usage.user_time()) + micros(usage.system_time()),
            faults: (usage.minor_page_faults() + usage.major_page_faults()).cast_unsigned(),
            sleeps: usage.voluntary_context_switches().cast_unsigned(),
            preemptions: usage.involuntary_context_switches().cast_unsigned(),
        })
    }

    pub(crate) fn count(&self, event: Software) -> u64 {
        match event {
            Software::TaskClock => self.cpu_micros * 1000,
            Software::PageFaults => self.faults,
            Software::ContextSwitches => self.sleeps + self.preemptions,
        }
    }

    pub(super) fn since(self, earlier: Self) -> Self {
        let (ours, theirs) = (self.fields(), earlier.fields());
        Self::from_fields(std::array::from_fn(|field| ours[field].saturating_sub(theirs[field])))
    }

    pub(super) fn without_time(self) -> Self {
        Self { ticks: 0, ..self }
    }

    /// Adds what other processes used in the same time.
    pub(super) fn add(&mut self, other: Self) {
        let (ours, theirs) = (self.fields(), other.without_time().fields());
        *self = Self::from_fields(std::array::from_fn(|field| ours[field] + theirs[field]));
    }

    pub(super) fn to_words(self) -> Words {
        self.fields().map(u64::to_ne_bytes)
    }

    pub(super) fn from_words(words: Words) -> Self {
        Self::from_fields(words.map(u64::from_ne_bytes))
    }

    fn fields(self) -> [u64; 5] {
        [self.ticks, self.cpu_micros, self.faults, self.sleeps, self.preemptions]
    }

    fn from_fields([ticks, cpu_micros, faults, sleeps, preemptions]: [u64; 5]) -> Self {
        Self { ticks, cpu_micros, faults, sleeps, preemptions }
    }
}
