//! What rawpmc reads from Linux: perf events, energy counters and the machine's topology.
//!
//! The `rawpmc` library and the command both count through this crate. A program should use the
//! `rawpmc` crate, which depends on one exact version of this one.

pub mod affinity;
pub mod all_threads;
pub mod constants;
pub mod counters;
pub mod descriptor;
pub mod energy;
mod lookup;
#[cfg(feature = "report")]
pub mod machine;
pub mod options;
pub mod per_process;
pub mod perf;
pub mod probe;
#[cfg(feature = "report")]
pub mod save;
pub mod set_up;
pub mod simulation;
pub mod source;
pub mod sys;
pub mod sysfs;
pub mod task;
pub mod topology;
pub mod uncore;
pub mod usage;
