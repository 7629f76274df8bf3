//! A [`Table`] is a stack of TOML files for one kind of core. Against it, a name becomes an event
//! and its [`Needs`], and a group becomes events and formulas.

mod bits;
mod embedded;
mod expansion;
mod filter;
pub mod format;
mod generic;
mod groups;
mod kernel;
mod metric_set;
mod metrics;
mod named;
mod needs;
mod other_tools;
mod references;
mod resolve;
mod select;
mod shared;
mod similar;
pub mod syntax;
mod table;
mod unknown;
mod user;
pub mod values;

pub use embedded::description_of;
pub(crate) use embedded::uncore_list;
pub use expansion::ExpandedMetric;
pub use format::MetricScope;
pub use groups::Expanded;
pub(crate) use kernel::is_of_a_task;
pub use kernel::{named as software_events, tracepoint_pattern};
pub use metric_set::{MetricSet, VendorMetric};
pub use named::{processor_named, table_models, table_names};
pub use needs::{Alternative, Needs};
pub use other_tools::likwid;
pub use resolve::Resolved;
pub(crate) use select::{Wanted, WantedMetric, WantedSet};
pub use select::{select, select_countable};
pub use similar::suggestions;
pub use table::Table;
