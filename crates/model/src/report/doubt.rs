//! Whether the verdicts of a region affect its figures, and a sentence that says how.

use super::model::{Backend, Region, Report};
use super::verdict::Verdict;
use crate::reason::{Code, Reason, joined};

/// Why the figures of a region are missing or may be wrong. Regions with equal doubts can share a sentence.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Doubt {
    effect: Effect,
    reasons: Vec<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Effect {
    NoCounts,
    CallsLeftOut {
        invalid: u64,
        calls: u64,
    },
    Unchecked,
    OtherTasks,
    /// The counts are right, and a reason says what they do not cover.
    Partial,
}

impl Report {
    /// `None` if the counts of `region` are exact. A context switch leaves them so, unless the counters are a
    /// CPU's and another task may have run there.
    pub fn doubt(&self, region: &Region) -> Option<Doubt> {
        let had = |verdict| region.calls_with(verdict) > 0;
        // A file of the first release has no codes, and then only the verdicts tell.
        let is_switch = |reason: &Reason| {
            reason.code == Code::Switched
                || reason.code == Code::Unknown && region.verdicts.worst() == Verdict::Switched
        };
        let reasons = Vec::from_iter(region.reasons.iter().filter(|reason| !is_switch(reason)).cloned());
        let effect = match region.calls_with(Verdict::Invalid) {
            _ if region.is_invalid() => Effect::NoCounts,
            invalid @ 1.. => Effect::CallsLeftOut { invalid, calls: region.calls },
            _ if had(Verdict::Unchecked) => Effect::Unchecked,
            _ if self.backend == Backend::Raw
                && had(Verdict::Switched)
                && !region.switched_to_no_other_task() =>
            {
                Effect::OtherTasks
            }
            _ if reasons.is_empty() => return None,
            _ => Effect::Partial,
        };
        Some(Doubt { effect, reasons })
    }
}

impl Doubt {
    /// `whose` follows the subject: `` of `sort` ``, or nothing.
    pub fn sentence(&self, whose: &str) -> String {
        let claim = match self.effect {
            Effect::NoCounts => format!("The counts{whose} are invalid, and are not shown"),
            Effect::CallsLeftOut { invalid, calls } => {
                let verb = if invalid == 1 { "is" } else { "are" };
                format!("{invalid} of the {calls} calls{whose} {verb} invalid, and left out")
            }
            Effect::Unchecked => format!("The figures{whose} are unchecked"),
            Effect::OtherTasks => format!("The counts{whose} may include other tasks' work"),
            Effect::Partial => format!("The figures{whose} are incomplete"),
        };
        if self.reasons.is_empty() { claim + "." } else { format!("{claim}: {}", joined(&self.reasons)) }
    }
}
