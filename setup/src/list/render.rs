//! Listings as columns, CSV or JSON.

use anyhow::Result;
use rawpmc_model::events::{table_models, table_names};
use rawpmc_model::report::text::{columns, printable};
use rawpmc_model::report::{json_text, spreadsheet_safe};
use serde_json::json;

use super::{EventKind, EventRow, GroupRow, Listing, Pattern};
use crate::output::Format;

const SECTIONS: [(EventKind, &str, &str); 4] = [
    (EventKind::Portable, "portable", "Portable event"),
    (EventKind::Perf, "perf", "perf's generic event"),
    (EventKind::Software, "software", "Software event"),
    (EventKind::Native, "native", "Native event"),
];

pub(crate) fn render(listings: &[Listing], format: Format) -> Result<String> {
    match format {
        Format::Table => {
            let listings = listings.iter().filter(|listing| !listing.is_empty());
            Ok(listings.map(text).collect::<Vec<_>>().join("\n"))
        }
        Format::Csv => {
            let head = "table kind name config msr msr_value counters notes description";
            let head = head.split(' ').map(String::from).collect();
            csv([head].into_iter().chain(listings.iter().flat_map(csv_rows)))
        }
        Format::Json => Ok(json_text(&json!({"format": 1, "tables": listings}))?),
    }
}

/// The built-in tables.
pub(crate) fn models(pattern: &Pattern, format: Format) -> Result<String> {
    let tables = table_names().map(|name| (name, table_models(name)));
    let tables = tables.filter(|&(name, models)| pattern.matches([name, models]));
    let rows = |head| [row(head)].into_iter().chain(tables.clone().map(|(name, models)| row([name, models])));
    match format {
        Format::Table => Ok(aligned(&rows(["Table", "Models"]).collect::<Vec<_>>())),
        Format::Csv => csv(rows(["table", "models"])),
        Format::Json => {
            let entry = |(name, models): (_, &str)| json!({"table": name, "models": Vec::from_iter(models.split(' '))});
            Ok(json_text(&json!({"format": 1, "tables": Vec::from_iter(tables.map(entry))}))?)
        }
    }
}

pub(super) fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(Into::into).into()
}

pub(super) fn aligned(rows: &[Vec<String>]) -> String {
    columns(rows, &[0, 1, 2, 3]).join("\n") + "\n"
}

pub(super) fn csv(rows: impl Iterator<Item = Vec<String>>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.iter().map(|cell| spreadsheet_safe(cell)))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn text(listing: &Listing) -> String {
    let mut sections = vec![format!("Table {}\n", printable(&listing.table))];
    if !listing.groups.is_empty() {
        let groups = listing.groups.iter().flat_map(|group| {
            [row([&group.name, &group.description]), row(["", &format!("  {}", contents(group))])]
        });
        sections.push(aligned(
            &[row(["Group", "Description and metrics"])].into_iter().chain(groups).collect::<Vec<_>>(),
        ));
    }
    for (origin, _, heading) in SECTIONS {
        let mut rows = vec![row([heading, "Config", "Counters", "Notes"])];
        rows.extend(listing.events.iter().filter(|event| event.kind == origin).map(text_row));
        if rows.len() > 1 {
            sections.push(aligned(&rows));
        }
    }
    sections.join("\n")
}

fn contents(group: &GroupRow) -> String {
    let metrics = Vec::from_iter(group.metrics.iter().map(|metric| metric.name.as_str()));
    let events = group.events.iter().map(String::as_str).collect();
    if metrics.is_empty() { events } else { metrics }.join(", ")
}

fn text_row(event: &EventRow) -> Vec<String> {
    let register = event.msr_value.as_ref().map(|value| format!("MSR {} = {value}", event.msr.join(" or ")));
    let aliases = (!event.aliases.is_empty()).then(|| format!("also {}", event.aliases.join(", ")));
    let description = Some(event.description.clone()).filter(|text| !text.is_empty());
    let notes: Vec<_> = description.into_iter().chain(register).chain(notes(event)).chain(aliases).collect();
    row([&event.name, event.config.as_deref().unwrap_or_default(), &event.counters, &notes.join("; ")])
}

fn notes(event: &EventRow) -> Vec<String> {
    let refusal = event.unavailable.iter().map(|reason| format!("refused: {reason}"));
    event.constraints.iter().cloned().chain(refusal).collect()
}

fn csv_rows(listing: &Listing) -> impl Iterator<Item = Vec<String>> {
    let groups = listing.groups.iter();
    let groups = groups
        .map(|it| row([&listing.table, "group", &it.name, "", "", "", "", &contents(it), &it.description]));
    groups.chain(listing.events.iter().map(|event| {
        row([
            &listing.table,
            SECTIONS[event.kind as usize].1,
            &event.name,
            event.config.as_deref().unwrap_or_default(),
            &event.msr.join(" "),
            event.msr_value.as_deref().unwrap_or_default(),
            &event.counters,
            &notes(event).join("; "),
            &event.description,
        ])
    }))
}
