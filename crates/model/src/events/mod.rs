//! From event names to encodings.
//!
//! The default events are precomputed, so they need no table. All that looks a name up is in `tables`.

mod builtin;
mod model;
mod reason;
#[cfg(feature = "tables")]
mod tables;

pub use builtin::{BRANCH_EVENTS, DEFAULT_EVENTS, DEFAULT_LABELS, branch_events, defaults};
pub use model::{Models, model_name};
#[cfg(feature = "tables")]
pub use tables::*;
