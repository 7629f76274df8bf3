//! The result model, and its forms for people and programs.

#[cfg(feature = "report")]
mod csv;
mod derived;
#[cfg(feature = "report")]
mod file;
mod getters;
#[cfg(feature = "report")]
mod json;
mod machine;
mod model;
mod runs;
#[cfg(feature = "report")]
mod save;
mod single;
mod table;
pub mod text;
mod topdown;
mod tree;
mod value;
mod verdict;

#[cfg(feature = "report")]
pub use self::csv::spreadsheet_safe;
pub use derived::Metric;
#[cfg(feature = "report")]
pub use file::{descriptor_named, open_for_writing, open_stream, replace_file, replace_in, unwritable};
#[cfg(feature = "report")]
pub use json::{FORMAT, json_text};
pub use machine::Machine;
#[cfg(feature = "regions")]
pub(crate) use machine::{RANK_VARIABLES, rank};
pub use model::*;
pub use runs::{Origin, Run};
#[cfg(feature = "report")]
pub use save::expand_path;
#[cfg(feature = "regions")]
pub(crate) use save::form_for;
pub use table::Grid;
pub use topdown::{Share, TopDown};
pub use tree::Node;
pub use value::{Across, Percentiles, Value};
pub use verdict::{VERDICTS, Verdict, Verdicts};
