//! From events to counters.

use crate::error::{Error, Result};
use crate::event::{Counter, Request, Selection};
use crate::processor::Processor;

/// One hardware event's place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// The event, as an index into [`Selection::events`].
    pub event: usize,
    /// Its counter.
    pub counter: Counter,
    /// The selector of the alternative chosen, without ring and enable bits. `None` on a fixed counter.
    pub config: Option<u64>,
    /// The address and value of its second register.
    pub extra: Option<(u32, u64)>,
    /// Whether a fixed counter counts for both threads of the core.
    pub fixed_any_thread: bool,
    /// Whether the next counter must run AMD's merge event.
    pub merged: bool,
}

/// A selection that fits one CPU's counters.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The name of the table used.
    pub table: String,
    /// What is counted.
    pub selection: Selection,
    /// In the order of the selection's hardware events.
    pub assignments: Vec<Assignment>,
}

/// Places every event of `request`, or names those that collide.
pub fn plan(_processor: &Processor, _request: &Request) -> Result<Plan> {
    Err(Error::unavailable("no event table"))
}

/// Splits `request` into the fewest that each fit, leaving the counters in `taken` alone.
pub fn passes(_processor: &Processor, _request: &Request, _taken: &[Counter]) -> Result<Vec<Request>> {
    Err(Error::unavailable("no event table"))
}
