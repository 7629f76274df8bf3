//! `list --metrics`: the vendor's metrics of a table, with the top-down tree first.

use anyhow::{Result, ensure};
use rawpmc_model::Constants;
use rawpmc_model::events::{MetricScope, MetricSet, Table, VendorMetric};
use rawpmc_model::report::json_text;
use rawpmc_model::text::printable;
use serde_json::{Value, json};

use super::Pattern;
use super::render::{aligned, csv, row};
use crate::output::Format;

/// The metrics of `tables` whose name, groups or description match `pattern`.
pub(crate) fn metrics(
    tables: &[Table],
    constants: &Constants,
    pattern: &Pattern,
    format: Format,
) -> Result<String> {
    let sets = tables.iter().map(|table| Ok((table.name(), table.metric_set(constants)?)));
    let sets = sets.collect::<Result<Vec<_>>>()?;
    ensure!(
        sets.iter().any(|(_, set)| set.iter().next().is_some()),
        "no metrics of the vendor's are known for {}\n  try: `rawpmc import` of them, or the groups that `rawpmc list` shows",
        sets[0].0
    );
    let matches = |metric: &&VendorMetric| {
        pattern.matches(
            [&metric.name, &metric.description].into_iter().chain(&metric.groups).map(|text| &**text),
        )
    };
    let found =
        sets.iter().map(|(table, set)| (*table, Vec::from_iter(in_order(set).into_iter().filter(matches))));
    let found = Vec::from_iter(found.filter(|(_, metrics)| !metrics.is_empty()));
    ensure!(
        !found.is_empty(),
        "no metric matches `{}`\n  try: a shorter pattern, or none",
        pattern.0.join(" ")
    );
    match format {
        Format::Table => {
            Ok(Vec::from_iter(found.iter().map(|(table, metrics)| text(table, metrics))).join("\n"))
        }
        Format::Csv => {
            let head =
                row(["table", "name", "level", "parent", "unit", "groups", "formula", "threshold", "notes"]);
            let rows =
                found.iter().flat_map(|(table, metrics)| metrics.iter().map(|metric| csv_row(table, metric)));
            csv([head].into_iter().chain(rows))
        }
        Format::Json => {
            let entry = |(table, metrics): &(_, Vec<_>)| json!({"table": table, "metrics": Value::from_iter(metrics.iter().copied().map(json_entry))});
            Ok(json_text(&json!({"format": 1, "tables": Value::from_iter(found.iter().map(entry))}))?)
        }
    }
}

/// Each node of the tree followed by those below it, and then the other metrics.
fn in_order(set: &MetricSet) -> Vec<&VendorMetric> {
    let (mut ordered, mut pending) = (Vec::new(), set.roots().unwrap_or_default());
    pending.reverse();
    while let Some(node) = pending.pop() {
        ordered.push(node);
        pending.extend(set.children(&node.name).into_iter().rev());
    }
    let others =
        Vec::from_iter(set.iter().filter(|metric| ordered.iter().all(|node| node.name != metric.name)));
    [ordered, others].concat()
}

fn text(table: &str, metrics: &[&VendorMetric]) -> String {
    let line = |metric: &&VendorMetric| {
        let name = "  ".repeat(usize::from(metric.level.unwrap_or(1)) - 1) + &metric.name;
        // The groups that only repeat a node's place are left to CSV and JSON.
        let groups = metric.groups.iter().filter(|group| !group.starts_with("tma_")).map(String::as_str);
        row([&name, &metric.unit, &Vec::from_iter(groups).join(" "), &notes(metric)])
    };
    let rows = [row(["Metric", "Unit", "Groups", "Notes"])].into_iter().chain(metrics.iter().map(line));
    format!("Table {}\n\n{}", printable(table), aligned(&Vec::from_iter(rows)))
}

fn notes(metric: &VendorMetric) -> String {
    let description = Some(metric.description.clone()).filter(|text| !text.is_empty());
    let scope = match metric.scope {
        MetricScope::Thread => None,
        MetricScope::Core => Some("rests on counts of the whole core".into()),
        MetricScope::System => Some("is a figure of the whole machine".into()),
    };
    let absent = metric.absent.iter().map(|reason| format!("absent: {reason}"));
    let notes = description.into_iter().chain(scope).chain(metric.assumptions.iter().cloned()).chain(absent);
    Vec::from_iter(notes).join("; ")
}

fn csv_row(table: &str, metric: &VendorMetric) -> Vec<String> {
    row([
        table,
        &metric.name,
        &metric.level.map(|level| level.to_string()).unwrap_or_default(),
        metric.parent.as_deref().unwrap_or_default(),
        &metric.unit,
        &metric.groups.join(" "),
        &metric.expression.to_string(),
        &metric.threshold.clone().unwrap_or_default().to_string(),
        &notes(metric),
    ])
}

fn json_entry(metric: &VendorMetric) -> Value {
    json!({
        "name": metric.name,
        "level": metric.level,
        "parent": metric.parent,
        "groups": metric.groups,
        "scope": metric.scope,
        "unit": metric.unit,
        "scale": metric.scale,
        "formula": Some(&metric.expression).filter(|formula| !formula.is_malformed()),
        "threshold": metric.threshold,
        "events": metric.events,
        "assumptions": metric.assumptions,
        "unavailable": metric.absent,
        "description": metric.description,
    })
}
