//! From event names to encodings.

use crate::event::{Ring, Selection};
use crate::processor::Processor;

/// The default events. Links no table and no TOML parser.
pub fn defaults(_processor: &Processor, _ring: Ring) -> Selection {
    Selection::default()
}

/// Resolves `request`, whether or not its events fit the counters together. With no processor, as
/// where there is no PMU, only software events resolve.
#[cfg(feature = "tables")]
pub fn select(
    _processor: Option<&Processor>,
    _request: &crate::event::Request,
) -> crate::error::Result<Selection> {
    Err(crate::Error::unavailable("no event table"))
}

/// The processor that `--model` names.
#[cfg(feature = "tables")]
pub fn processor_named(_model: &str, _tables: &[std::path::PathBuf]) -> crate::error::Result<Processor> {
    Err(crate::Error::unavailable("no event table"))
}
