//! The words for a missing event, shared by the resolver and the precomputed default events.

use crate::processor::{Identity, Pmu, probe};
use crate::reason::{Code, Reason};

/// For an event that did not advance during work which causes it.
pub(super) fn filtered() -> Reason {
    Code::Filtered
        .because("the hypervisor filters it out: it stayed at 0 during work that causes it")
        .with_cure(probe::CURE)
}

pub(super) fn no_pmu() -> Reason {
    Code::NoPmu.because("this machine shows no performance counters")
}

pub(super) fn no_such_event() -> Reason {
    Code::NoSuchEvent.because("no event that counts it is known for this core")
}

/// For an event that exists, and that this CPU cannot count.
pub(super) fn uncountable(cause: impl std::fmt::Display) -> Reason {
    Code::Unavailable.because(cause)
}

/// Why a CPU cannot count an event that its table has.
pub(super) fn unsupported(
    pmu: &Pmu,
    has_general_form: bool,
    fixed: Option<u8>,
    architectural: Option<u8>,
) -> Option<Reason> {
    let has = |mask: u32, bit: u8| mask.checked_shr(bit.into()).is_some_and(|mask| mask & 1 == 1);
    match (fixed, architectural) {
        (Some(fixed), _) if has(pmu.fixed, fixed) => None,
        (Some(fixed), _) if !has_general_form => {
            Some(uncountable(format!("this CPU has no fixed counter {fixed}")))
        }
        (_, Some(bit)) if !has(pmu.architectural_events, bit) => {
            Some(uncountable("CPUID says that this CPU does not count it"))
        }
        _ => None,
    }
}

/// The hint for a processor that has no table.
pub(super) fn unknown_model(identity: &Identity) -> String {
    format!(
        "no event table fits {}, so it has only the architectural events; `rawpmc import` makes one",
        super::model::model_name(identity)
    )
}
