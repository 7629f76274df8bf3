//! A comparison for programs: JSON and CSV.

use rawpmc_model::Absent;
use rawpmc_model::report::{FORMAT, json_text, spreadsheet_safe};
use serde::Serialize;

use super::causes::Causes;
use super::comparison::{Comparison, RegionChange};
use super::gate::GateResult;

/// One figure of one region. An absent one has only its note.
#[derive(Default, Serialize)]
struct Entry {
    region: String,
    name: String,
    old: Option<f64>,
    new: Option<f64>,
    change_percent: Option<f64>,
    low_percent: Option<f64>,
    high_percent: Option<f64>,
    finding: &'static str,
    note: Option<String>,
}

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    old: &'a str,
    new: &'a str,
    warnings: Vec<&'a String>,
    changes: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    explanations: Vec<&'a Causes>,
    gates: &'a [GateResult],
}

fn entries(region: &RegionChange) -> impl Iterator<Item = Entry> {
    let named = |name: &str| Entry { region: region.title.clone(), name: name.into(), ..Entry::default() };
    let finite = |percent: f64| percent.is_finite().then_some(percent);
    let rows = region.rows.iter().map(move |row| Entry {
        old: Some(row.old.number),
        new: Some(row.new.number),
        change_percent: finite(row.change.percent),
        low_percent: row.change.interval.and_then(|(low, _)| finite(low)),
        high_percent: row.change.interval.and_then(|(_, high)| finite(high)),
        finding: row.change.finding().words(),
        note: row.old.mark.clone().or_else(|| row.new.mark.clone()),
        ..named(&row.name)
    });
    let absent = region.absent.iter();
    rows.chain(absent.map(move |Absent { name, reason }| Entry {
        finding: "absent",
        note: Some(reason.to_string()),
        ..named(name)
    }))
}

pub(super) fn json(comparison: &Comparison, gates: &[GateResult]) -> anyhow::Result<String> {
    let document = Document {
        format: FORMAT,
        old: &comparison.old_name,
        new: &comparison.new_name,
        warnings: comparison.all_warnings().collect(),
        changes: comparison.regions.iter().flat_map(entries).collect(),
        explanations: comparison.regions.iter().filter_map(|region| region.causes.as_ref()).collect(),
        gates,
    };
    Ok(json_text(&document)?)
}

pub(super) fn csv(comparison: &Comparison) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for entry in comparison.regions.iter().flat_map(entries) {
        writer.serialize(Entry {
            region: spreadsheet_safe(&entry.region),
            name: spreadsheet_safe(&entry.name),
            note: entry.note.as_deref().map(spreadsheet_safe),
            ..entry
        })?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
