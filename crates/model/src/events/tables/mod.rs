//! A [`Table`] is a stack of TOML files for one kind of core. Against it, a name becomes an event
//! and its [`Needs`], and a group becomes events and formulas.

mod bits;
mod embedded;
mod expansion;
mod filter;
pub mod format;
mod generic;
mod groups;
mod metric_set;
mod metrics;
mod named;
mod needs;
mod references;
mod resolve;
mod select;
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
pub use metric_set::{MetricSet, VendorMetric};
pub use named::{processor_named, table_models, table_names};
pub use needs::{Alternative, Needs};
pub use resolve::Resolved;
pub(crate) use select::{Wanted, WantedMetric};
pub use select::{select, select_countable};
pub use table::Table;
