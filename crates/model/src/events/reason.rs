//! The words for a missing event, shared by the resolver and the precomputed default events.

use std::fmt;

use crate::processor::{Identity, Pmu, probe};

/// Why a CPU cannot count an event that exists.
#[derive(Clone, Debug)]
pub(super) struct Reason {
    pub(super) cause: String,
    /// `None` where only another event will do.
    pub(super) cure: Option<&'static str>,
}

impl Reason {
    /// For an event that work which causes it did not advance.
    pub(super) fn filtered() -> Self {
        let cause = "the hypervisor filters it out: it stayed at 0 during work that causes it";
        Self { cause: cause.into(), cure: Some(probe::CURE) }
    }
}

impl<T: Into<String>> From<T> for Reason {
    fn from(cause: T) -> Self {
        Self { cause: cause.into(), cure: None }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.cure.iter().try_for_each(|cure| write!(f, "; try: {cure}"))
    }
}

pub(super) const NO_PMU: &str = "this machine shows no performance counters";
pub(super) const NO_SUCH_EVENT: &str = "no event that counts it is known for this core";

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
            Some(format!("this CPU has no fixed counter {fixed}").into())
        }
        (_, Some(bit)) if !has(pmu.architectural_events, bit) => {
            Some("CPUID says that this CPU does not count it".into())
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
