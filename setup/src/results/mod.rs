//! Saved results: reading, merging and printing them.

mod job;
mod load;
mod merge;
mod origins;
mod view;

use std::io::{self, Write};
use std::path::Path;

use rawpmc_linux::save::{form_of, replace_file};
use rawpmc_model::Error;
use rawpmc_model::report::Report;

pub(crate) use self::job::load_jobs;
pub(crate) use self::load::{Loaded, load};
pub(crate) use self::merge::{Relation, merge};
pub(crate) use self::view::{ViewOptions, is_table};
use crate::output::Format;

/// What each record in TLPC-sensor's layout begins with.
pub(crate) const TLPC_ENERGY_KEY: &str = "RAPL_ENERGY_PKG";

/// `report` in `format`, ending in a newline.
pub(crate) fn render(report: &Report, format: Format) -> String {
    let extension = match format {
        Format::Table => "txt",
        Format::Csv => "csv",
        Format::Json => "json",
    };
    form_of(extension)(report)
}

/// Refuses an `output` that would replace one of `inputs`.
pub(crate) fn protect_inputs<'a>(
    output: Option<&Path>,
    inputs: impl IntoIterator<Item = &'a Path>,
) -> Result<(), Error> {
    let Some(target) = output.and_then(|output| output.canonicalize().ok()) else { return Ok(()) };
    match inputs.into_iter().find(|input| input.canonicalize().is_ok_and(|input| input == target)) {
        Some(input) => {
            Err(Error::invalid(format!("the output would replace the result {}", input.display()))
                .with_cure("another name after -o"))
        }
        None => Ok(()),
    }
}

/// Saves `text` as `output`, or with no file prints it.
pub(crate) fn deliver(output: Option<&Path>, text: &str) -> anyhow::Result<()> {
    match output {
        Some(path) => Ok(replace_file(path, text)?),
        None => Ok(io::stdout().write_all(text.as_bytes())?),
    }
}
