//! Whether a region's counts can be trusted, and why.

use std::fmt;

/// Whether a region's counts can be trusted. Later variants are worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// Nothing disturbed the region.
    Clean,
    /// The thread left its CPU for a while. On `raw`, up to 1 % may then be other tasks' work.
    Switched,
    /// The counts are estimates, or a check could not be made.
    Unchecked,
    /// The counters did not measure this region, so it has no counts.
    Invalid,
}

impl Verdict {
    /// `clean`, `switched`, `unchecked` or `invalid`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Switched => "switched",
            Self::Unchecked => "unchecked",
            Self::Invalid => "invalid",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What happened during a region. Each is the reason for one [`Verdict`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// Nothing disturbed the region.
    Clean,
    /// The thread left its CPU for a while.
    Switched,
    /// The thread left its CPU, and other tasks had at most 1 % of the counted time.
    BrieflyShared,
    /// A count is 0 and nothing shows that its counter ran, or a counter may be another tool's.
    Unconfirmed,
    /// The region was so long that a counter may have wrapped twice.
    Overlong,
    /// The thread left its CPU, and the log does not show all who ran there meanwhile.
    Unattributed,
    /// No region has both begun and ended.
    NotMeasured,
    /// The counters were opened before a `fork`, and this is the child.
    Forked,
    /// The thread was on this other CPU at one end.
    Moved(usize),
    /// The thread ran on another CPU between the two ends.
    MovedAndBack,
    /// Other tasks had more than 1 % of the counted time.
    SharedCpu,
    /// Nothing keeps perf off the CPU any more.
    HolderDied,
    /// `rawpmc setup` or `rawpmc reset` ran.
    NewGeneration,
    /// The counter in this slot stood still.
    Stopped(usize),
    /// The counter in this slot jumped, or holds a value that only perf would leave.
    Overwritten(usize),
    /// A reading was interrupted again and again.
    Unreadable,
}

impl Condition {
    /// How far the counts can be trusted.
    #[inline]
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Clean => Verdict::Clean,
            Self::Switched | Self::BrieflyShared => Verdict::Switched,
            Self::Unconfirmed | Self::Overlong | Self::Unattributed => Verdict::Unchecked,
            _ => Verdict::Invalid,
        }
    }

    /// Whether the region has counts.
    #[inline]
    pub fn is_valid(self) -> bool {
        self.verdict() != Verdict::Invalid
    }
}
