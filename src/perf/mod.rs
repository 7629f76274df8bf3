//! Counting through the kernel's `perf_event_open`.

mod choice;
mod event;
mod refusal;
mod tally;

pub use choice::Choice;
pub(crate) use event::{Event, Scheduling, Scope, switch_witness};
pub use refusal::no_pmu;
pub(crate) use tally::{Count, Tallies};
