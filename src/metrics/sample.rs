//! One region's differences, and what happened to them.

use crate::report::Verdict;

/// The most events that one [`Metrics`](super::Metrics) counts.
pub(crate) const MOST_EVENTS: usize = 64;

/// The most ticks of the TSC in which a counter with this mask cannot go all the way round: up to 16
/// events fit in a tick, at 8 slots a cycle and twice the TSC's frequency.
#[inline]
pub(super) fn longest_region(mask: u64) -> u64 {
    mask / 16
}

/// What happened during a region. Each is the reason for one [`Verdict`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Clean,
    Switched,
    /// Some counts are estimates or missing.
    Multiplexed,
    /// A count is 0 with nothing to show that the counters ran, or a counter may be perf's.
    Unconfirmed,
    /// The count in this slot is 0, and a hypervisor may be filtering its event out.
    NeverAdvanced(usize),
    /// So long that a counter may have wrapped twice.
    Overlong,
    /// The thread left its CPU, and `raw` cannot tell who ran there meanwhile.
    Unattributed,
    NotMeasured,
    Forked,
    /// `raw` found itself on this CPU.
    Moved(usize),
    /// `raw`'s thread ran on another CPU between the two ends.
    MovedAndBack,
    /// More than 1 % of what `raw` counted is other tasks' work.
    SharedCpu,
    /// Nothing keeps perf off the CPU any more.
    HolderDied,
    /// `setup` or `reset` ran.
    NewGeneration,
    /// The counter in this slot stood still.
    Stopped(usize),
    /// The counter in this slot jumped, or holds a value that only perf would leave.
    Overwritten(usize),
    /// The reading was interrupted again and again.
    Unreadable,
    /// perf took a counter away.
    Evicted,
    /// The program switched its perf events off and on.
    Disabled,
    /// The events could not be opened for this region.
    NoDescriptors,
    /// Borrowed counters counted other threads too.
    Crowded,
}

impl Condition {
    #[inline]
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Clean => Verdict::Clean,
            Self::Switched => Verdict::Switched,
            Self::Multiplexed | Self::Unconfirmed | Self::Overlong | Self::Unattributed => Verdict::Unchecked,
            Self::NeverAdvanced(_) => Verdict::Unchecked,
            _ => Verdict::Invalid,
        }
    }

    #[inline]
    pub fn is_valid(self) -> bool {
        self.verdict() != Verdict::Invalid
    }

    #[inline]
    pub fn of_switch(switched: bool) -> Self {
        if switched { Self::Switched } else { Self::Clean }
    }
}

/// Differences with the cost of reading left in. They mean nothing if the verdict is invalid.
#[derive(Clone, Debug)]
pub(crate) struct Sample {
    pub condition: Condition,
    pub ticks: u64,
    /// By slot: the hardware counters, then the software events.
    pub counts: [u64; MOST_EVENTS],
    /// Bit `n` is set if slot `n` was scaled up.
    pub estimated: u64,
    /// Bit `n` is set if slot `n` never had a counter.
    pub missing: u64,
}

impl Sample {
    pub const EMPTY: Self = Self {
        condition: Condition::NotMeasured,
        ticks: 0,
        counts: [0; MOST_EVENTS],
        estimated: 0,
        missing: 0,
    };

    pub fn is_valid(&self) -> bool {
        self.condition.is_valid()
    }

    pub fn count(&self, slot: usize) -> Option<u64> {
        (self.is_valid() && self.missing >> slot & 1 == 0).then_some(self.counts[slot])
    }

    pub fn is_estimated(&self, slot: usize) -> bool {
        self.estimated >> slot & 1 != 0
    }
}
