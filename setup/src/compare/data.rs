//! A comparison for programs: JSON and CSV.

use rawpmc_model::Absent;
use rawpmc_model::report::{Backend, FORMAT, json_text, spreadsheet_safe};
use serde::Serialize;

use super::causes::Causes;
use super::comparison::{Comparison, RegionChange};
use super::gate::GateResult;
use super::variants;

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
    /// Which variant `new` is from, if there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<String>,
}

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    backend: Option<&'static str>,
    old: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    new: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    variants: Vec<&'a str>,
    warnings: Vec<String>,
    changes: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    explanations: Vec<Explanation<'a>>,
    gates: &'a [GateResult],
}

#[derive(Serialize)]
struct Explanation<'a> {
    #[serde(flatten)]
    causes: &'a Causes,
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<&'a str>,
}

/// Each region of each comparison, with the name of its variant if there are several.
fn regions(comparisons: &[Comparison]) -> impl Iterator<Item = (Option<&str>, &RegionChange)> {
    comparisons.iter().flat_map(|comparison| {
        let variant = (comparisons.len() > 1).then_some(&comparison.new_name[..]);
        comparison.regions.iter().map(move |region| (variant, region))
    })
}

fn entries<'a>((variant, region): (Option<&'a str>, &'a RegionChange)) -> impl Iterator<Item = Entry> {
    let named = move |name: &str| Entry {
        region: region.title.clone(),
        name: name.into(),
        variant: variant.map(String::from),
        ..Entry::default()
    };
    let finite = |percent: f64| percent.is_finite().then_some(percent);
    let rows = region.rows.iter().map(move |row| Entry {
        old: Some(row.old.number),
        new: Some(row.new.number),
        change_percent: finite(row.change.percent),
        low_percent: row.change.interval.and_then(|(low, _)| finite(low)),
        high_percent: row.change.interval.and_then(|(_, high)| finite(high)),
        finding: row.change.finding().words(),
        note: row
            .simulation
            .into_iter()
            .chain(row.old.mark.as_deref().or(row.new.mark.as_deref()))
            .map(String::from)
            .reduce(|one, other| one + ", " + &other),
        ..named(&row.name)
    });
    let absent = region.absent.iter();
    rows.chain(absent.map(move |Absent { name, reason }| Entry {
        finding: "absent",
        note: Some(reason.to_string()),
        ..named(name)
    }))
}

pub(super) fn json(comparisons: &[Comparison], gates: &[GateResult]) -> anyhow::Result<String> {
    let (names, is_pair) = (comparisons.iter().map(|it| &it.new_name[..]), comparisons.len() == 1);
    let explained = regions(comparisons)
        .filter_map(|(variant, it)| Some(Explanation { causes: it.causes.as_ref()?, variant }));
    let document = Document {
        format: FORMAT,
        backend: comparisons[0].is_simulated.then_some(Backend::Simulated.name()),
        old: &comparisons[0].old_name,
        new: is_pair.then_some(&comparisons[0].new_name),
        variants: names.filter(|_| !is_pair).collect(),
        warnings: variants::warnings(comparisons),
        changes: regions(comparisons).flat_map(entries).collect(),
        explanations: explained.collect(),
        gates,
    };
    Ok(json_text(&document)?)
}

pub(super) fn csv(comparisons: &[Comparison]) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for entry in regions(comparisons).flat_map(entries) {
        writer.serialize(Entry {
            region: spreadsheet_safe(&entry.region),
            name: spreadsheet_safe(&entry.name),
            note: entry.note.as_deref().map(spreadsheet_safe),
            variant: entry.variant.as_deref().map(spreadsheet_safe),
            ..entry
        })?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
