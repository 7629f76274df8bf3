//! From event names to encodings.
//!
//! A [`Table`] is a stack of TOML files for one kind of core. Against it, a name becomes an event
//! and its [`Needs`], and a group becomes events and formulas.

mod builtin;
mod model;
mod reason;

pub use builtin::{DEFAULT_EVENTS, DEFAULT_LABELS, defaults};
pub use model::model_name;
#[cfg(feature = "tables")]
pub use with_tables::*;

#[cfg(feature = "tables")]
mod bits;
#[cfg(feature = "tables")]
mod embedded;
#[cfg(feature = "tables")]
mod filter;
#[cfg(feature = "tables")]
pub mod format;
#[cfg(feature = "tables")]
mod generic;
#[cfg(feature = "tables")]
mod groups;
#[cfg(feature = "tables")]
mod named;
#[cfg(feature = "tables")]
mod needs;
#[cfg(feature = "tables")]
mod resolve;
#[cfg(feature = "tables")]
mod select;
#[cfg(feature = "tables")]
pub mod syntax;
#[cfg(feature = "tables")]
mod table;
#[cfg(feature = "tables")]
mod unknown;
#[cfg(feature = "tables")]
mod user;
#[cfg(feature = "tables")]
pub mod values;

#[cfg(feature = "tables")]
mod with_tables {
    pub use super::builtin::{table_models, table_names};
    pub use super::groups::Expanded;
    pub use super::model::Models;
    pub use super::named::processor_named;
    pub use super::needs::{Alternative, Needs};
    pub use super::resolve::Resolved;
    pub(crate) use super::select::Wanted;
    pub use super::select::{select, select_countable};
    pub use super::table::Table;
}
