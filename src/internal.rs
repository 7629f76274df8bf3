//! What the command and the C library share with this crate. None of it is a promise: they depend
//! on one exact version.

pub use crate::counters::{GenericEvent, TaskLog};
pub use crate::cpu_list::CpuList;
pub use crate::formula::{Better, Formula};
pub use crate::names::find_named;
pub use crate::options::Options;
pub use crate::perf::{Choice, Loan, USER_FAULTS_ONLY, admit_shortfall, no_pmu, took_turns};
pub use crate::shared_counters::{Count, SharedCounters, Span};
pub use crate::sys::environment::variable;
pub use crate::sys::perf;
pub use rawpmc_read::record::seal;
pub use rawpmc_read::sys::cpu::spin;
pub use rawpmc_read::sys::tsc;

pub mod affinity {
    pub use crate::affinity::*;
}

/// A builder that has made these choices.
pub fn builder(options: Options) -> crate::Builder {
    crate::Builder { options }
}

pub mod energy {
    pub use crate::energy::*;
}

pub mod event {
    pub use crate::event::*;
}

pub mod events {
    pub use crate::events::*;
}

#[cfg(feature = "tables")]
pub mod plan {
    pub use crate::plan::*;
}

pub mod processor {
    pub use crate::processor::*;
}

pub mod record {
    pub use crate::record::*;
}

#[cfg(feature = "regions")]
pub mod regions {
    pub use crate::regions::{Pause, Resume, pass_over, refuse_to_leave};
}

pub mod report {
    pub use crate::report::*;
}

pub mod sysfs {
    pub use crate::sysfs::*;
}
