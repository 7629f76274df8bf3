//! Reads the metrics of Intel's perfmon, and gives them the names that they have in perf.

use std::cmp::Reverse;

use anyhow::{Context, Result};
use rawpmc_model::events::MetricScope;
use rawpmc_model::events::format::{Lack, VendorDefinition};
use rawpmc_model::events::values::Expression;
use serde_json::Value;

use super::notation::{Operand, SECONDS, TSC_HERTZ, event, translate};
use super::vendor::Entry;

const ROOTS: [&str; 4] = ["Frontend_Bound", "Bad_Speculation", "Backend_Bound", "Retiring"];

/// Intel's words, each with what it is in a table.
const WORDS: [(&str, &str); 18] = [
    ("perf_metrics.frontend_bound", "topdown-fe-bound"),
    ("perf_metrics.bad_speculation", "topdown-bad-spec"),
    ("perf_metrics.retiring", "topdown-retiring"),
    ("perf_metrics.backend_bound", "topdown-be-bound"),
    ("perf_metrics.fetch_latency", "topdown-fetch-lat"),
    ("perf_metrics.branch_mispredicts", "topdown-br-mispredict"),
    ("perf_metrics.memory_bound", "topdown-mem-bound"),
    ("perf_metrics.heavy_operations", "topdown-heavy-ops"),
    ("smt_on", "#SMT_on"),
    ("hyperthreading_on", "#SMT_on"),
    ("threads_per_core", "(1 + #SMT_on)"),
    ("num_cpus", "#num_cpus_online"),
    ("tsc", "tsc"),
    ("system_tsc_freq", TSC_HERTZ),
    ("duration_time", SECONDS),
    ("durationtimeinseconds", SECONDS),
    ("durationtimeinmilliseconds", "(time / 1e6)"),
    ("#na", "(0 / 0)"),
];

/// The metric's name in perf.
pub(super) fn name(entry: &Entry) -> String {
    if entry.has("BaseFormula") { tma_name(entry.metric_name()) } else { entry.metric_name().into() }
}

fn tma_name(name: &str) -> String {
    format!("tma_{}", name.to_ascii_lowercase())
}

/// The definition of `entry`, which is one of `all`.
pub(super) fn definition(entry: &Entry, all: &[&Entry]) -> Result<VendorDefinition> {
    let mut metric = VendorDefinition { groups: entry.list("MetricGroup")?, ..VendorDefinition::default() };
    // `BaseFormula` names other metrics. `Formula` has them written out, over aliases.
    let translated = match entry.field("BaseFormula")? {
        Some(text) => translate(text, meaning),
        None => translate(entry.field("Formula")?.context("it has no Formula")?, |alias| {
            meaning(aliased(entry, alias))
        }),
    };
    match translated {
        Ok(translated) => (metric.formula, metric.assumes) = (Some(translated.formula), translated.assumes),
        Err(lack) => metric.needs = Some(lack),
    }
    metric.threshold = threshold(entry.value("Threshold"), all);
    metric.unit = entry
        .field("UnitOfMeasure")?
        .map(|unit| if unit.eq_ignore_ascii_case("percent") { "%" } else { unit }.into());
    metric.scope = match entry.field("ResolutionLevels")? {
        Some(levels) if levels.contains("THREAD") => None,
        Some(levels) if levels.contains("CORE") => Some(MetricScope::Core),
        levels => levels.map(|_| MetricScope::System),
    };
    if is_node(entry) {
        let level: u8 =
            serde_json::from_value(entry.value("Level").clone()).context("its Level is no level")?;
        metric.parent = entry.field("ParentCategory")?.map(tma_name);
        metric.groups.extend([format!("TopdownL{level}"), format!("tma_L{level}_group")]);
        metric.groups.extend(metric.parent.iter().map(|parent| format!("{parent}_group")));
        (metric.level, metric.scale) = (Some(level), Some(100.0));
    }
    Ok(metric)
}

fn is_node(entry: &Entry) -> bool {
    ROOTS.contains(&entry.metric_name()) || matches!(entry.field("ParentCategory"), Ok(Some(_)))
}

/// The event or constant that `alias` stands for in `entry`.
fn aliased<'a>(entry: &'a Entry, alias: &'a str) -> &'a str {
    let mut declared =
        ["Events", "Constants"].into_iter().filter_map(|key| entry.value(key).as_array()).flatten();
    declared.find(|it| it["Alias"] == alias).and_then(|it| it["Name"].as_str()).unwrap_or(alias)
}

fn meaning(word: &str) -> Result<Operand, Lack> {
    let word = word.to_ascii_lowercase();
    if let Some((_, ours)) = WORDS.iter().find(|(intels, _)| *intels == word) {
        return Ok(Operand::Text((*ours).into()));
    } else if word.starts_with("tma_") || word.parse::<f64>().is_ok() {
        return Ok(Operand::Text(word));
    } else if word.starts_with("unc_") || word.contains("socket") {
        return Err(Lack::Uncore);
    } else if word.ends_with("_energy_status") {
        return Err(Lack::Energy);
    }
    let mut parts = word.split(':');
    let (name, mut terms, mut ring) = (parts.next().unwrap_or_default(), Vec::new(), "");
    for suffix in parts {
        match suffix.split_at(suffix.find(|it: char| it.is_ascii_digit()).unwrap_or(suffix.len())) {
            ("sup", "") => ring = "k",
            ("user", "") => ring = "u",
            ("perf_metrics", "") => {}
            ("percore", "") => return Err(Lack::Sibling),
            ("retire_latency", "") => return Ok(Operand::Latency(None)),
            ("c", value) => terms.push(format!("cmask={value}")),
            ("e", value) => terms.push(format!("edge={value}")),
            ("i", value) => terms.push(format!("inv={value}")),
            ("eq", value) => terms.push(format!("eq={value}")),
            // With a number, `u` is a unit mask and not user mode.
            ("u", value) => terms.push(format!("umask={value}")),
            ("ocr_msr_val=", value) => terms.push(format!("offcore_rsp={value}")),
            _ => return Err(Lack::Notation),
        }
    }
    Ok(event(&name.to_ascii_uppercase(), &terms, ring))
}

/// A threshold calls each metric by its `LegacyName`.
fn threshold(threshold: &Value, all: &[&Entry]) -> Option<Expression> {
    // Files that have a `BaseFormula` give the limits of nodes in percent, and the others as fractions.
    let (text, percent) = match threshold["BaseFormula"].as_str() {
        Some(text) => (text, "100 * "),
        None => (threshold["Formula"].as_str()?, ""),
    };
    let legacy_name = |entry: &Entry| Some(entry.field("LegacyName").ok()??.to_owned());
    let mut named = Vec::from_iter(all.iter().filter_map(|&entry| Some((legacy_name(entry)?, entry))));
    named.sort_by_key(|(legacy, _)| Reverse(legacy.len()));
    let text = named.iter().fold(text.to_owned(), |text, (legacy, entry)| {
        text.replace(legacy, &format!("{}{}", if is_node(entry) { percent } else { "" }, name(entry)))
    });
    Some(translate(&text, |word| Ok(Operand::Text(word.into()))).ok()?.formula)
}
