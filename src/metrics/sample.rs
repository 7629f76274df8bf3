//! One region's counts, and what disturbed them.

use rawpmc_model::report::Verdict;

/// The most events that one [`Metrics`](super::Metrics) counts.
pub(crate) const MOST_EVENTS: usize = 64;

/// What happened during a region. Each is the reason for one [`Verdict`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    /// What the readings themselves show.
    Reading(rawpmc_read::Condition),
    /// Some counts are estimates or missing.
    Multiplexed,
    /// The count in this slot is 0, and a hypervisor may be filtering its event out.
    NeverAdvanced(usize),
    /// perf took a counter away.
    Evicted,
    /// The program switched its perf events off and on.
    Disabled,
    /// The events could not be opened for this region.
    NoDescriptors,
}

impl Condition {
    pub const CLEAN: Self = Self::Reading(rawpmc_read::Condition::Clean);
    pub const SWITCHED: Self = Self::Reading(rawpmc_read::Condition::Switched);

    #[inline]
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Reading(condition) => condition.verdict(),
            Self::Multiplexed | Self::NeverAdvanced(_) => Verdict::Unchecked,
            Self::Evicted | Self::Disabled | Self::NoDescriptors => Verdict::Invalid,
        }
    }

    #[inline]
    pub fn is_valid(self) -> bool {
        self.verdict() != Verdict::Invalid
    }

    /// Whether both are the same variant, whatever CPU or slot they name.
    #[cfg(feature = "regions")]
    pub fn is_same_kind(self, other: Self) -> bool {
        use std::mem::discriminant;
        match (self, other) {
            (Self::Reading(own), Self::Reading(other)) => discriminant(&own) == discriminant(&other),
            _ => discriminant(&self) == discriminant(&other),
        }
    }
}

/// One region's counts, with the cost of reading left in. They mean nothing if the verdict is invalid.
#[derive(Clone, Debug)]
pub(crate) struct Sample {
    pub condition: Condition,
    pub ticks: u64,
    /// The index into these is called a slot. First come the hardware counters, then the software events.
    pub counts: [u64; MOST_EVENTS],
    /// Bit `n` is set if slot `n` was multiplexed, and so is scaled up.
    pub estimated: u64,
    /// Bit `n` is set if slot `n` never had a counter.
    pub missing: u64,
}

impl Sample {
    pub const EMPTY: Self = Self {
        condition: Condition::Reading(rawpmc_read::Condition::NotMeasured),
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
