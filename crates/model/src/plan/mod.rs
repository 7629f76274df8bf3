//! From events to counters.

mod kinds;
mod passes;
mod placing;
mod solver;
#[cfg(test)]
mod tests;

pub use kinds::{Core, passes_for_all, passes_spreading_formulas};
pub use passes::{passes, passes_with};
use solver::FreeCounters;

use crate::error::Result;
use crate::event::{Counter, Request, Selection};
use crate::events::Table;
use crate::processor::Processor;

/// One hardware event's place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// The event, as an index into [`Selection::events`].
    pub event: usize,
    /// Its counter. Two names for one event share it.
    pub counter: Counter,
    /// The selector of the alternative chosen, without ring and enable bits. `None` on a fixed counter.
    pub config: Option<u64>,
    /// The address and value of its second register.
    pub extra: Option<(u32, u64)>,
    /// Whether a fixed counter counts for both threads of the core.
    pub fixed_any_thread: bool,
    /// Whether the next counter must run AMD's merge event.
    pub merged: bool,
    /// Whether it corrupts the counter of the same index on the SMT sibling.
    pub leaks: bool,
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
pub fn plan(processor: &Processor, request: &Request) -> Result<Plan> {
    plan_with(&*Table::shared(Some(processor), &request.tables)?, request, &[])
}

/// As [`plan`], with a table that is already loaded, and leaving the counters in `taken` alone.
pub fn plan_with(table: &Table, request: &Request, taken: &[Counter]) -> Result<Plan> {
    placing::place(table, table.wanted(request)?, &FreeCounters::of(table, taken))
}

/// As [`plan`], for a CPU whose SMT sibling is set up as `sibling`. From Sandy Bridge to Haswell some
/// events leak into the sibling's counter of the same index, which must then stay unused.
pub fn plan_beside(processor: &Processor, request: &Request, sibling: &Plan) -> Result<Plan> {
    let table = Table::shared(Some(processor), &request.tables)?;
    let free = FreeCounters::of(&table, &[]).beside(&sibling.assignments);
    placing::place(&table, table.wanted(request)?, &free)
}
