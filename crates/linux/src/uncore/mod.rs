//! The PMUs outside the cores, such as memory controllers. They count for a whole socket or cache, whoever runs.
//!
//! A *box* is one instance of such a PMU, and a *domain* is a set of CPUs that share a box. `Pmus` plans the
//! counters that make up each figure: one for each box and domain. [`Uncore`] opens them and takes [`Reading`]s.
//! [`Totals`] sums the differences of readings and knows when a sum cannot be trusted. [`Meter`] is the two
//! together, for one region at a time.

mod counters;
#[cfg(feature = "tables")]
mod memory;
#[cfg(feature = "tables")]
mod pmu;
#[cfg(feature = "tables")]
mod resolve;
mod totals;

pub use counters::{Meter, Uncore};
pub use totals::{Reading, Totals};
#[cfg(feature = "tables")]
pub use {
    memory::{DRAM_BYTES, DRAM_BYTES_BY_DIRECTION},
    pmu::Pmus,
};

#[cfg(all(test, feature = "tables"))]
mod tests;
