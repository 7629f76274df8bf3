//! `rawpmc list --uncore`: what can be counted outside the cores.

use anyhow::{Result, ensure};
use rawpmc_linux::uncore::Pmus;
use rawpmc_model::events::processor_named;
use rawpmc_model::processor::identity;
use rawpmc_model::report::text::columns;
use rawpmc_model::uncore::{self, Listed};
use serde_json::json;

use super::Pattern;
use crate::control::listing;
use crate::output::Format;

/// The names for `model`. For this machine, the events that its kernel offers are listed too.
pub(crate) fn uncore(model: Option<&str>, pattern: &Pattern, format: Format) -> Result<String> {
    let mut rows = match model {
        Some(model) => uncore::list(&processor_named(model, &[])?.identity),
        None => [uncore::list(&identity()), Pmus::here().list()].concat(),
    };
    rows.retain(|row| pattern.matches([&row.name[..], &row.definition]));
    ensure!(!rows.is_empty(), "nothing outside the cores matches\n  try: a shorter pattern, or none");
    let cells = |Listed { name, kind, definition }| [name, kind.into(), definition];
    let mut text = Vec::new();
    match format {
        Format::Table => {
            let rows = Vec::from_iter(rows.into_iter().map(|row| cells(row).into()));
            return Ok(columns(&rows, &[0, 1, 2]).join("\n") + "\n");
        }
        Format::Csv => {
            listing::write_csv(&mut text, ["name", "kind", "definition"], rows.into_iter().map(cells))?
        }
        Format::Json => listing::write_json(&mut text, json!({ "uncore": rows }))?,
    }
    Ok(String::from_utf8(text)?)
}
