//! Results as JSON. `docs/results.md` describes each key, and every later release must read them.

mod read;
mod schema;
mod tolerant;
mod write;

pub use schema::{Document, FORMAT};
pub use tolerant::make_integers;
pub use write::{json_line, json_text};
