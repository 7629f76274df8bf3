//! Counting through the kernel's `perf_event_open`.

mod choice;
mod event;
mod format;
mod loan;
mod prctl;
mod refusal;
mod tally;

pub use choice::Choice;
pub(crate) use event::Descriptors;
pub use event::{Event, Scheduling, Scope, USER_FAULTS_ONLY, admit_shortfall};
pub use loan::{LentEvent, Loan};
pub use prctl::{EnableWatch, PrctlWatch};
pub use refusal::no_pmu;
pub use tally::{Count, Tallies, time_enabled, took_turns};
