//! rawpmc's model of processors, events, formulas, plans and results.
//!
//! Nothing here counts, or changes the machine, so any processor can be planned for on any other. A
//! program should use the `rawpmc` crate, which depends on one exact version of this one.

#![forbid(unsafe_code)]

mod constants;
mod cpu_list;
mod error;
mod event;
pub mod events;
#[cfg(feature = "tables")]
pub mod explain;
pub mod expr;
mod formula;
mod kernel_event;
pub mod names;
#[cfg(feature = "tables")]
pub mod plan;
pub mod processor;
mod reason;
pub mod record;
pub mod report;
pub mod text;
pub mod trace;
pub mod uncore;
pub mod wire;

pub use constants::Constants;
pub use cpu_list::{CpuList, MOST_CPUS};
pub use error::{Error, ErrorKind, Result};
pub use event::{Absent, Counter, Encoding, Event, Origin, Request, Ring, Selection, Software};
pub use formula::{Better, Formula, Share};
pub use kernel_event::{Breakpoint, KernelEvent};
pub use reason::{Code, Reason, joined};
