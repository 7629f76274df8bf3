//! The result model, and its forms for people and programs.

mod caveat;
pub mod combine;
#[cfg(feature = "report")]
mod csv;
mod derived;
mod doubt;
mod explanation;
#[cfg(feature = "report")]
mod json;
mod machine;
mod metric_tree;
mod model;
mod passes;
mod period;
mod point;
mod revision;
mod runs;
mod simulated;
mod sweep;
mod table;
mod topdown;
mod tree;
mod value;
mod verdict;

pub use derived::Metric;
pub use doubt::Doubt;
pub use explanation::{Explanation, NodeShare};
#[cfg(feature = "report")]
pub use json::{Document, FORMAT, json_line, json_text, make_integers};
pub use machine::{Job, Machine};
pub use metric_tree::{MetricTree, TreeNode};
pub use model::*;
pub use passes::{CLOCKS, CYCLES, Pass};
pub use period::{Draw, Period};
pub use point::Point;
pub use revision::Revision;
pub use runs::{Origin, Run};
pub use table::{Grid, LiveTable, Style, TREE_LEGEND, View, absent_lines};
pub use topdown::TopDown;
pub use tree::Node;
pub use value::{Across, Percentiles, Sharing, Value};
pub use verdict::{VERDICTS, Verdict, Verdicts};

#[cfg(feature = "report")]
pub use self::csv::spreadsheet_safe;
pub use crate::names::{TIME, TSC};
pub use crate::text;
