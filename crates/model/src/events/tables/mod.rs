//! A [`Table`] is a stack of TOML files for one kind of core. Against it, a name becomes an event
//! and its [`Needs`], and a group becomes events and formulas.

mod bits;
mod embedded;
mod filter;
pub mod format;
mod generic;
mod groups;
mod named;
mod needs;
mod resolve;
mod select;
pub mod syntax;
mod table;
mod unknown;
mod user;
pub mod values;

pub use groups::Expanded;
pub use named::{processor_named, table_models, table_names};
pub use needs::{Alternative, Needs};
pub use resolve::Resolved;
pub(crate) use select::Wanted;
pub use select::{select, select_countable};
pub use table::Table;
