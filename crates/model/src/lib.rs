//! rawpmc's model of processors, events, formulas, plans and results.
//!
//! Nothing here counts, or changes the machine, so any processor can be planned for on any other. A
//! program should use the `rawpmc` crate, which depends on one exact version of this one.

#![forbid(unsafe_code)]

pub mod cpu_list;
pub mod error;
pub mod event;
pub mod events;
pub mod expr;
pub mod formula;
pub mod names;
#[cfg(feature = "tables")]
pub mod plan;
pub mod processor;
pub mod reason;
pub mod record;
pub mod report;
pub mod text;
pub mod wire;
