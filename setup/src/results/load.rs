//! Reading a saved result, or saying what the file is instead.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rawpmc_model::Error;
use rawpmc_model::report::text::printable;
use rawpmc_model::report::{Document, FORMAT, Report, make_integers};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::error::Category;

use super::TLPC_ENERGY_KEY;

const LARGEST_FILE: u64 = 1 << 30;
const HOW_TO_COMPLETE: &str = "copy it again, or repeat the measurement";
const HOW_TO_SAVE: &str = "save one with `rawpmc run -o FILE.json` or RAWPMC_OUTPUT=FILE.json";

/// A result, and what messages call it.
#[derive(Clone, Debug)]
pub(crate) struct Loaded {
    pub(crate) name: String,
    pub(crate) report: Report,
}

/// The keys that tell a result from rawpmc's other JSON documents.
#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct Outline {
    format: Option<serde_json::Value>,
    regions: Option<IgnoredAny>,
    cpus: Option<IgnoredAny>,
    changes: Option<IgnoredAny>,
}

/// Reads the result in `path`.
pub(crate) fn load(path: &Path) -> Result<Loaded, Error> {
    let name = printable(&path.to_string_lossy());
    let bytes = read(path).map_err(|cause| Error::io(format_args!("read {name}"), cause))?;
    let report = parse(&bytes)
        .map_err(|(fault, cure)| Error::invalid(format!("{name} {}", printable(&fault))).with_cure(cure))?;
    Ok(Loaded { name, report })
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    if file.metadata()?.len() <= LARGEST_FILE
        && file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 <= LARGEST_FILE
    {
        Ok(bytes)
    } else {
        Err(io::Error::other("a result may be at most 1 GiB"))
    }
}

/// What is wrong with a file, as the rest of a sentence that begins with its name, and the cure.
type Fault = (String, &'static str);

fn parse(bytes: &[u8]) -> Result<Report, Fault> {
    let text = str::from_utf8(bytes).map_err(|cause| match cause.error_len() {
        None => ("is cut short".into(), HOW_TO_COMPLETE),
        Some(_) => (format!("is not UTF-8 text: {cause}"), "convert it to UTF-8"),
    })?;
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err(("is empty".into(), HOW_TO_SAVE));
    }
    if !text.trim_start().starts_with('{') {
        let fault = "is not a JSON result, which begins with `{`; tables and CSV cannot be read back";
        return Err((fault.into(), HOW_TO_SAVE));
    }
    check_kind(&serde_json::from_str(text).map_err(explain)?).map_err(|fault| match is_tlpc(text) {
        true => ("is a report in TLPC-sensor's layout, not a result".into(), "rawpmc sensor --format json"),
        false => fault,
    })?;
    let document: Document = serde_json::from_str(text).map_err(explain)?;
    document.into_report().map_err(|fault| (format!("is not a valid result: {fault}"), HOW_TO_SAVE))
}

/// Whether `text` has TLPC-sensor's layout, in which every record has the package's energy.
fn is_tlpc(text: &str) -> bool {
    serde_json::from_str::<HashMap<String, HashMap<String, IgnoredAny>>>(text)
        .is_ok_and(|records| records.values().any(|record| record.contains_key(TLPC_ENERGY_KEY)))
}

fn explain(cause: serde_json::Error) -> Fault {
    match cause.classify() {
        Category::Eof => (format!("is cut short at line {}", cause.line()), HOW_TO_COMPLETE),
        Category::Data => (format!("is not a valid result: {cause}"), HOW_TO_SAVE),
        Category::Syntax | Category::Io => (format!("is not valid JSON: {cause}"), HOW_TO_SAVE),
    }
}

fn check_kind(outline: &Outline) -> Result<(), Fault> {
    let Some(format) = &outline.format else {
        return Err(("is not a result of rawpmc: it has no \"format\"".into(), HOW_TO_SAVE));
    };
    let mut format = format.clone();
    make_integers(&mut format);
    match format.as_u64() {
        Some(newer) if newer > FORMAT.into() => Err((
            format!("has format {newer}, which is newer than this rawpmc reads (format {FORMAT})"),
            "upgrade rawpmc",
        )),
        None if format.is_string() => {
            Err((format!("has the text {format} as its format"), "numbers without quotes"))
        }
        None | Some(0) => Err((format!("has the unknown format {format}"), HOW_TO_SAVE)),
        Some(_) if outline.regions.is_none() && outline.cpus.is_some() => {
            Err(("is a plan of counters, not a result".into(), HOW_TO_SAVE))
        }
        Some(_) if outline.regions.is_none() && outline.changes.is_some() => {
            Err(("is a comparison, not a result".into(), "one of the two results that it compares"))
        }
        Some(_) => Ok(()),
    }
}
