//! Counting through the kernel's `perf_event_open`.

mod choice;
mod event;
mod format;
mod loan;
mod prctl;
mod refusal;
mod tally;

pub use choice::Choice;
pub(crate) use event::{Event, Scheduling, Scope};
pub use event::{USER_FAULTS_ONLY, admit_shortfall};
pub(crate) use loan::LentEvent;
pub use loan::Loan;
pub(crate) use prctl::{EnableWatch, PrctlWatch};
pub use refusal::no_pmu;
pub use tally::took_turns;
pub(crate) use tally::{Count, Tallies, time_enabled};
