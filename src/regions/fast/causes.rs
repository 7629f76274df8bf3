//! Why calls are not clean, as bits that can be recorded without a lock.

use std::mem::discriminant;

use rawpmc_model::Code;
use rawpmc_model::report::Verdict;

use super::calls::Quality;
use super::log::ThreadLog;
use crate::metrics::{Condition, Metrics};

#[derive(Clone, Copy, Debug)]
pub(super) enum Cause {
    Sample(Condition),
    TooLarge,
    OutOfOrder,
}

impl Cause {
    fn is_same_kind(self, other: Self) -> bool {
        match (self, other) {
            (Self::Sample(own), Self::Sample(other)) => own.is_same_kind(other),
            _ => discriminant(&self) == discriminant(&other),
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
        let condition = if let Cause::Sample(condition) = cause { Some(condition) } else { None };
        let index = self.0.iter().position(|known| known.is_same_kind(cause)).unwrap_or_else(|| {
            let reason = match cause {
                Cause::Sample(condition) => metrics.reason_for(condition).unwrap_or_default(),
                Cause::TooLarge => Code::MayHaveWrapped
                    .because("a count of one call reached the limit of 2^52")
                    .with_cure("shorter regions"),
                Cause::OutOfOrder => Code::Invalid
                    .because("the region around it ended first")
                    .with_cure("drop guards innermost first"),
            };
            log.entries().reasons.push(reason);
            self.0.push(cause);
            self.0.len() - 1
        });
        let verdict = condition.map_or(Verdict::Invalid, Condition::verdict);
        Quality { verdict, reasons: 1 << index, ..Quality::CLEAN }
    }
}
