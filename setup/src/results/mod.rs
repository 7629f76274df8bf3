//! Saved results: reading, merging and printing them.

mod job;
mod load;
mod merge;
mod origins;

use std::io::{self, Write};
use std::path::Path;

use rawpmc_linux::machine::measured_here;
use rawpmc_linux::save::replace_file;
use rawpmc_model::Error;
use rawpmc_model::report::Report;

pub(crate) use self::job::load_jobs;
pub(crate) use self::load::{Loaded, load};
pub(crate) use self::merge::{Relation, merge};
use crate::output::Format;

/// What each record in TLPC-sensor's layout begins with.
pub(crate) const TLPC_ENERGY_KEY: &str = "RAPL_ENERGY_PKG";

/// `report` in `format`, ending in a newline.
pub(crate) fn render(report: &Report, format: Format) -> String {
    match format {
        Format::Table => format!("{report}\n"),
        Format::Csv => measured_here(report).to_csv(),
        Format::Json => measured_here(report).to_json(),
    }
}

/// The extension of `path` in lower case, with `htm` as `html`.
pub(crate) fn extension(path: &Path) -> Option<String> {
    let extension = path.extension()?.to_str()?.to_ascii_lowercase();
    Some(if extension == "htm" { "html".into() } else { extension })
}

/// The format that the name of an output file asks for.
pub(crate) fn format_for(output: Option<&Path>) -> Format {
    match output.and_then(extension).as_deref() {
        Some("json") => Format::Json,
        Some("csv") => Format::Csv,
        _ => Format::Table,
    }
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
