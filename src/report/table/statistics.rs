//! The tables of a region that ran more than once.

use super::{Paragraph, marked};
use crate::report::text::{amount, columns, percent};
use crate::report::{Percentiles, Region, Value};

/// Below this many calls the 99th percentile is the maximum.
const CALLS_FOR_P99: u64 = 100;

type Cell = fn(&Value) -> Option<String>;

const PER_CALL: [(&str, Cell); 7] = [
    ("Total", |v| Some(amount(&v.name, v.total))),
    ("Median", |v| (v.count > 0).then(|| percentile(v, v.median))),
    ("Spread", |v| v.spread().map(|spread| format!("±{}", percent(spread)))),
    ("Min", |v| v.has_range().then(|| amount(&v.name, v.min))),
    ("P99", |v| (v.has_range() && v.count >= CALLS_FOR_P99).then(|| percentile(v, v.p99))),
    ("Max", |v| v.has_range().then(|| amount(&v.name, v.max))),
    ("Outliers", |v| v.outliers().map(|outliers| outliers.to_string())),
];

const ACROSS: [(&str, Cell); 7] = [
    ("Results", |v| Some(v.across.as_ref()?.results.to_string())),
    ("Mean", |v| Some(amount(&v.name, v.total.checked_div(v.across.as_ref()?.results)?))),
    ("Min", |v| Some(amount(&v.name, v.across.as_ref()?.min))),
    ("In", |v| Some(v.across.as_ref()?.min_in.clone())),
    ("Max", |v| Some(amount(&v.name, v.across.as_ref()?.max))),
    ("In", |v| Some(v.across.as_ref()?.max_in.clone())),
    ("Max/Mean", |v| {
        let across = v.across.as_ref().filter(|_| v.total > 0)?;
        Some(format!("{:.2}", across.max as f64 * across.results as f64 / v.total as f64))
    }),
];

fn percentile(value: &Value, count: u64) -> String {
    let mark = if value.percentiles == Percentiles::Merged { "~" } else { "" };
    format!("{mark}{}", amount(&value.name, count))
}

/// The total of each value and its statistics over the calls.
pub(super) fn per_call(region: &Region) -> Paragraph {
    let mut lines = table("Performance Event", &PER_CALL, region);
    let any = |percentiles| region.values.iter().any(|value| value.percentiles == percentiles);
    if any(Percentiles::Merged) {
        lines
            .push("~ estimated from each result's own percentiles, since their samples were not kept".into());
    }
    if any(Percentiles::Binned) {
        lines.push("Medians and percentiles are within 0.1 %.".into());
    }
    if let Some(fewest) = region.values.iter().map(|value| value.count).min().filter(|&n| n < region.calls) {
        lines.push(format!("Statistics describe {fewest} of the {} calls.", region.calls));
    }
    lines
}

/// How the totals differ between the results that were merged.
pub(super) fn across(region: &Region) -> Paragraph {
    table("Total of Each Result", &ACROSS, region)
}

/// Leaves out the columns that no value fills, and is empty if that is all of them.
fn table(title: &str, cells: &[(&str, Cell)], region: &Region) -> Paragraph {
    let filled = |(_, cell): &&(&str, Cell)| region.values.iter().any(|value| cell(value).is_some());
    let cells: Vec<_> = cells.iter().filter(filled).collect();
    if cells.is_empty() {
        return Vec::new();
    }
    let headings = [title].into_iter().chain(cells.iter().map(|(heading, _)| *heading));
    let mut rows = vec![headings.map(String::from).collect()];
    for value in &region.values {
        let figures = cells.iter().map(|(_, cell)| cell(value).unwrap_or_else(|| "-".into()));
        rows.push([marked(value.shown_name(), value.estimated)].into_iter().chain(figures).collect());
    }
    columns(&rows, &[0])
}
