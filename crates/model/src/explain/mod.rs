//! Finding out why work is slow, by the vendor's top-down tree.
//!
//! A [`Schedule`] chooses what to count next from what has been counted, for a command and for a closure alike.
//! [`read_counts`] takes the counts from the output of `perf stat` instead. Both give a `Report` with a
//! `MetricTree`, from which `Report::explanation` finds the bottleneck of each region.

mod counts;
mod nodes;
mod perf_stat;
mod schedule;

pub use counts::{perf_stat_line, read_counts};
pub use nodes::{DEEPEST_LEVEL, meaning};
pub use schedule::Schedule;
