//! The result model, and its forms for people and programs.

#[cfg(feature = "report")]
mod csv;
mod derived;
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
pub use json::{FORMAT, json_text};
pub use machine::Machine;
pub use model::*;
pub use runs::{Origin, Run};
#[cfg(feature = "report")]
pub use save::{expand_path, replace_file};
pub use table::Grid;
pub use topdown::{Share, TopDown};
pub use tree::Node;
pub use value::{Across, Percentiles, Value};
pub use verdict::{VERDICTS, Verdict, Verdicts};
