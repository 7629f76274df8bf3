//! Counting through the kernel's `perf_event_open`.

mod choice;
mod cores;
mod event;
mod format;
mod kernel_events;
mod prctl;
mod reading;
mod refusal;
mod run_settings;
mod tracepoints;

pub use choice::Choice;
pub use cores::{core_groups, watchdog_counter};
pub(crate) use event::Descriptors;
pub use event::{Inherit, OpenEvent, Scheduling, Scope, USER_FAULTS_ONLY, limit_page_faults_to_user_mode};
pub use prctl::{EnableWatch, PrctlWatch};
pub(crate) use reading::EventTotals;
pub use reading::{Count, Coverage, EventReader, EventSnapshot, time_enabled, took_turns};
pub(crate) use refusal::system_wide_refusal;
pub use refusal::{clock_has_no_counters, no_pmu};
pub use run_settings::RunSettings;
#[cfg(feature = "tables")]
pub(crate) use tracepoints::matching as matching_tracepoints;
