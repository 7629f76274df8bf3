//! Why calls are not clean, as bits that can be recorded without a lock.

use std::mem::discriminant;

use rawpmc_model::report::Verdict;
use rawpmc_model::{Code, Reason};

use super::calls::Quality;
use super::log::ThreadLog;
use crate::metrics::{Condition, Metrics};

#[derive(Debug)]
pub(super) enum Cause {
    Sample(Condition),
    /// What the counters of all threads said of a process-wide call.
    Process(Verdict, Reason),
    TooLarge,
    OutOfOrder,
    BothForms,
    Restarted,
    Interleaved,
    CutShort,
    Suspended,
    SimulatedOverlap,
}

impl Cause {
    fn is_same_kind(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Sample(own), Self::Sample(other)) => own.is_same_kind(*other),
            (Self::Process(_, own), Self::Process(_, other)) => own.code == other.code,
            _ => discriminant(self) == discriminant(other),
        }
    }

    fn verdict(&self) -> Verdict {
        match self {
            Self::Sample(condition) => condition.verdict(),
            Self::Process(verdict, _) => *verdict,
            Self::Suspended => Verdict::Unchecked,
            _ => Verdict::Invalid,
        }
    }

    fn reason(&self, metrics: &Metrics) -> Reason {
        match self {
            Self::Sample(condition) => metrics.reason_for(*condition).unwrap_or_default(),
            Self::Process(_, reason) => reason.clone(),
            Self::TooLarge => Code::MayHaveWrapped
                .because("a count of one call reached the limit of 2^52")
                .with_cure("shorter regions"),
            Self::OutOfOrder => Code::Invalid
                .because("the region around it ended first")
                .with_cure("drop guards innermost first"),
            Self::BothForms => Code::Invalid
                .because("it was entered both as a process-wide region and as one of a single thread")
                .with_cure("a name for each"),
            Self::Restarted => Code::Invalid
                .because("it was started again before it was stopped")
                .with_cure("a stop for each start"),
            Self::Interleaved => Code::Invalid
                .because("it interleaved with a region of another task or generator, and so has its work too")
                .with_cure("regions with no `await` or `yield` inside, or one around the whole event loop"),
            Self::CutShort => Code::Invalid
                .because("it was cut short: its work failed, or the region around it ended first"),
            Self::Suspended => Code::Unconfirmed
                .because("its task was suspended, so it has whatever the event loop ran meanwhile")
                .with_cure("regions with no `await` inside, or one around the whole event loop"),
            Self::SimulatedOverlap => Code::Invalid
                .because("it outlasted a region that began before it, which a simulation cannot follow")
                .with_cure("regions that nest"),
        }
    }
}

/// The kinds of cause that a thread has met, of which there are fewer than 64. Its log has the
/// reason for each, at the same index.
pub(super) struct Causes(Vec<Cause>);

impl Causes {
    /// The everyday causes are put into words now, so that meeting one allocates nothing.
    pub fn new(metrics: &Metrics, log: &ThreadLog) -> Self {
        let mut causes = Self(Vec::new());
        for condition in [
            Condition::SWITCHED,
            Condition::Multiplexed,
            Condition::Reading(rawpmc_read::Condition::Unconfirmed),
        ] {
            causes.quality(Cause::Sample(condition), metrics, log);
        }
        causes
    }

    /// The quality of a call that `cause` disturbed. The first cause of each kind is added to the log.
    pub fn quality(&mut self, cause: Cause, metrics: &Metrics, log: &ThreadLog) -> Quality {
        let verdict = cause.verdict();
        let index = self.0.iter().position(|known| known.is_same_kind(&cause)).unwrap_or_else(|| {
            let reason = cause.reason(metrics);
            log.entries().reasons.push(reason);
            self.0.push(cause);
            self.0.len() - 1
        });
        Quality { verdict, reasons: 1 << index, ..Quality::CLEAN }
    }
}
