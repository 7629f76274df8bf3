//! A comparison as Markdown for a pull request: the gates, the rows that changed, and all else folded.

use indexmap::IndexMap;
use rawpmc_model::report::text::plural;

use super::change::Finding;
use super::comparison::{Comparison, RegionChange, Row};
use super::gate::GateResult;
use super::markdown::{escape, escape_line};
use super::variants;
use super::words::HEADINGS;

pub(super) fn markdown(comparisons: &[Comparison], gate_results: &[GateResult]) -> String {
    let has_variants = comparisons.len() > 1;
    let (mut changed, mut folded, mut explanations) = (Vec::new(), Vec::new(), String::new());
    let mut remarks: IndexMap<String, Vec<String>> = IndexMap::new();
    for (comparison, region) in
        comparisons.iter().flat_map(|it| it.regions.iter().map(move |region| (it, region)))
    {
        let place = match has_variants {
            true => format!("{} in {}", region.title, comparison.new_name),
            false => region.title.clone(),
        };
        let rows = region.rows.iter().map(|row| (is_changed(row), cells(row)));
        for (is_changed, cells) in calls(region).map(|cells| (true, cells)).into_iter().chain(rows) {
            // The sum of all threads speaks for such a thread.
            let table = if is_changed && !region.is_judged_in_sum { &mut changed } else { &mut folded };
            table.push(format!("| {} | {} |\n", escape(&place), cells.join(" | ")));
        }
        explanations.extend(region.causes.iter().map(|it| item(&format!("{place}: {}", it.sentence))));
        region
            .remarks()
            .into_iter()
            .for_each(|remark| remarks.entry(remark).or_default().push(place.clone()));
    }
    let regions: usize = comparisons.iter().map(|comparison| comparison.regions.len()).sum();
    let remark = |(text, places): (&String, &Vec<String>)| match places.len() == regions {
        true => item(text),
        false => item(&format!("{text} (in {})", places.join(", "))),
    };
    let gate = |it: &GateResult| format!("- **{}:** {}\n", it.outcome.words(), escape(&it.message));
    let summary = format!("{}, and notes", plural(folded.len() as u64, "other figure"));
    let blocks = [
        format!("### {}\n", escape(&variants::heading(comparisons))),
        gate_results.iter().map(gate).collect(),
        variants::warnings(comparisons)
            .iter()
            .map(|text| format!("> - **Warning:** {}\n", escape(text)))
            .collect(),
        explanations,
        if changed.is_empty() { "No figure shows a clear change.\n".into() } else { table(&changed) },
        format!("<details><summary>{summary}</summary>\n"),
        table(&folded),
        remarks.iter().map(remark).collect(),
        variants::legend(comparisons) + "\n",
        "</details>\n".into(),
    ];
    Vec::from_iter(blocks.into_iter().filter(|block| !block.is_empty())).join("\n")
}

/// An exact count needs no interval to show that it changed, and neither does a change far beyond any noise.
fn is_changed(row: &Row) -> bool {
    match row.change.finding() {
        Finding::Higher | Finding::Lower => true,
        _ => row.checks.iter().any(|check| (check.low > 0.0 || check.high < 0.0) && !check.may_be_noise),
    }
}

fn cells(row: &Row) -> [String; 6] {
    let mut cells = row.cells().map(|cell| escape(&cell));
    if matches!(row.change.finding(), Finding::Higher | Finding::Lower) {
        cells[3] = format!("**{}**", cells[3]);
    }
    cells
}

/// A row for the calls of a run, if their number changed.
fn calls(region: &RegionChange) -> Option<[String; 6]> {
    let per_run = |calls: u64, runs: u64| ((calls as f64 / runs as f64 * 10.0).round() / 10.0).to_string();
    let (old, new) = (per_run(region.calls.0, region.runs.0), per_run(region.calls.1, region.runs.1));
    (old != new).then(|| ["Calls in a run".into(), old, new, String::new(), String::new(), String::new()])
}

fn table(rows: &[String]) -> String {
    match rows {
        [] => String::new(),
        _ => {
            format!("| Region | {} |\n|:--|:--|--:|--:|--:|--:|:--|\n{}", HEADINGS.join(" | "), rows.concat())
        }
    }
}

fn item(text: &str) -> String {
    format!("- {}\n", escape_line(text))
}
