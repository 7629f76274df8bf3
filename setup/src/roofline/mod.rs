//! The roofline: a machine's ceilings, and the places of a command's regions under them.
//!
//! | Module | Its job |
//! |---|---|
//! | `roof`, `ceilings` | the kinds of ceiling, and their rates |
//! | `benchmark`, `cache` | measuring those rates, and keeping them |
//! | `command` | choosing what to count, and executing the command through `run` |
//! | `point`, `finding`, `placement` | from a region to its flops and bytes, and to the roof that limits it |
//! | `output` | text, JSON, CSV and the web page |

mod benchmark;
mod cache;
mod ceilings;
mod command;
mod finding;
mod output;
mod placement;
mod point;
mod roof;

pub(crate) use self::benchmark::measure;
pub(crate) use self::cache::Cache;
pub(crate) use self::ceilings::Ceilings;
pub(crate) use self::command::Plan;
pub(crate) use self::placement::Roofline;
pub(crate) use self::roof::Precision;
