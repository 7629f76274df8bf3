//! Counting through the kernel's `perf_event_open`.

mod choice;
mod cores;
mod event;
mod format;
mod prctl;
mod reading;
mod refusal;
mod run_settings;

pub use choice::Choice;
pub use cores::{core_groups, watchdog_counter};
pub(crate) use event::{Descriptors, limit_page_faults_to_user_mode};
pub use event::{Inherit, OpenEvent, Scheduling, Scope, USER_FAULTS_ONLY};
pub use prctl::{EnableWatch, PrctlWatch};
pub(crate) use reading::EventTotals;
pub use reading::{Count, Coverage, EventReader, EventSnapshot, time_enabled, took_turns};
pub(crate) use refusal::system_wide_refusal;
pub use refusal::{clock_has_no_counters, no_pmu};
pub use run_settings::RunSettings;
