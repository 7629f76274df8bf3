//! From the metrics in a vendor's list to those of a table.

use std::collections::BTreeMap;

use anyhow::{Context, Error, Result, ensure};
use rawpmc_model::Better;
use rawpmc_model::events::format::VendorDefinition;
use rawpmc_model::events::syntax::is_valid_name;

use super::intel_metrics;
use super::linux_metrics::Names;
use super::vendor::Entry;

/// Converts `metrics`, which are some of `entries`. The keys are their names in lower case.
pub(super) fn convert(
    entries: &[Entry],
    metrics: &[&Entry],
    with_descriptions: bool,
) -> Result<BTreeMap<String, (String, VendorDefinition)>> {
    let (names, mut converted) = (Names::new(entries, metrics), BTreeMap::new());
    for entry in metrics {
        let place = || format!("{}: metric `{}`", entry.file.display(), entry.metric_name());
        let (name, metric) = match entry.has("MetricExpr") {
            true => (entry.metric_name().into(), names.definition(entry)),
            false => (intel_metrics::name(entry), intel_metrics::definition(entry, metrics)),
        };
        let mut metric = metric.with_context(place)?;
        metric.check().map_err(Error::msg).with_context(place)?;
        ensure!(is_valid_name(&name), "{}: its name holds more than letters, digits and _.%-", place());
        metric.description = entry.description().with_context(place)?.filter(|_| with_descriptions);
        metric.better = direction(&name, &metric);
        // Linux's list for Zen 4 repeats a metric.
        let formula = metric.formula.clone();
        let earlier = converted.insert(name.to_ascii_lowercase(), (name, metric));
        ensure!(
            earlier.is_none_or(|(_, it)| it.formula == formula),
            "{}: it is listed twice, with two formulas",
            place()
        );
    }
    Ok(converted)
}

/// Which way a metric is better. Slots that retire are the goal, and the vendor's limit shows the rest.
fn direction(name: &str, metric: &VendorDefinition) -> Option<Better> {
    let threshold = metric.threshold.as_ref().map(|threshold| &threshold.0);
    let holds_at =
        |value| threshold?.holds(|other| Some(if other.eq_ignore_ascii_case(name) { value } else { 1e9 }));
    match (holds_at(0.0), holds_at(1e12)) {
        _ if ["retiring", "useful_work"].iter().any(|goal| name.ends_with(goal)) => Some(Better::Higher),
        // A large share of these nodes is flagged to be looked at, and need not be a loss.
        _ if threshold.is_some_and(|it| it.names().any(|name| name == "tma_light_operations")) => None,
        _ if metric.level.is_some() && !name.ends_with("fastpath") => Some(Better::Lower),
        (Some(false), Some(true)) => Some(Better::Lower),
        (Some(true), Some(false)) if name != "tma_info_system_time" => Some(Better::Higher),
        _ => None,
    }
}
