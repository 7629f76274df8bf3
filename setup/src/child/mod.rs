//! Running the command that is being measured.

mod launch;
mod orphans;
mod signals;
mod sys;
mod waiter;

pub(crate) use launch::{Launch, NotStarted};
pub(crate) use signals::DeferredSignals;
pub(crate) use sys::is_ignored;
pub(crate) use waiter::{Ended, Ending, Waiter};
