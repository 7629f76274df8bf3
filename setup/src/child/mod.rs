//! Running the command that is being measured.

mod launch;
mod sys;
mod usage;
mod waiter;

pub(crate) use launch::{Launch, NotStarted};
pub(crate) use usage::Usage;
pub(crate) use waiter::{Ending, Waiter};
