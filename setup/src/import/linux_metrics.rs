//! Reads the metrics of Linux's pmu-events, which are in perf's notation.

use std::collections::HashMap;

use anyhow::{Context, Result};
use rawpmc_model::events::MetricScope;
use rawpmc_model::events::format::{Lack, VendorDefinition};

use super::notation::{Operand, SECONDS, TSC_HERTZ, event, translate};
use super::vendor::Entry;

const CORE_PMUS: [&str; 4] = ["cpu", "cpu_core", "cpu_atom", "cpu_lowpower"];
const CONSTANTS: [&str; 4] = ["#smt_on", "#core_wide", "#has_pmem", "#num_cpus_online"];
const TSX_EVENTS: [&str; 4] = ["cycles-t", "cycles-ct", "tx-start", "el-start"];

/// The names that one list defines, in lower case.
pub(super) struct Names<'a> {
    events: HashMap<String, &'a Entry>,
    metrics: HashMap<String, &'a str>,
}

impl<'a> Names<'a> {
    pub(super) fn new(entries: &'a [Entry], metrics: &[&'a Entry]) -> Self {
        Self {
            events: entries.iter().map(|entry| (entry.name().to_ascii_lowercase(), entry)).collect(),
            metrics: metrics
                .iter()
                .map(|it| (it.metric_name().to_ascii_lowercase(), it.metric_name()))
                .collect(),
        }
    }

    pub(super) fn definition(&self, entry: &Entry) -> Result<VendorDefinition> {
        let text = entry.field("MetricExpr")?.context("it has no MetricExpr")?;
        let groups = entry.list("MetricGroup")?;
        let mut metric = VendorDefinition::default();
        match translate(text, |word| self.meaning(word)) {
            Ok(translated) => {
                (metric.formula, metric.assumes) = (Some(translated.formula), translated.assumes)
            }
            Err(lack) => metric.needs = Some(lack),
        }
        let threshold =
            entry.field("MetricThreshold")?.and_then(|text| translate(text, |word| self.meaning(word)).ok());
        metric.threshold = threshold.map(|translated| translated.formula);
        metric.scope = text.contains("#num_").then_some(MetricScope::System);
        if let Some(text) = entry.field("ScaleUnit")? {
            let (scale, unit) = scale_and_unit(text).with_context(|| format!("ScaleUnit is `{text}`"))?;
            (metric.scale, metric.unit) =
                (Some(scale).filter(|&it| it != 1.0), Some(unit).filter(|it| !it.is_empty()));
        }
        // A node is in a group for its level, and in one that is named after its parent.
        let level =
            |group: &String| group.strip_prefix("TopdownL").or(group.strip_prefix("PipelineL"))?.parse().ok();
        let parent = |group: &String| self.metrics.get(&group.strip_suffix("_group")?.to_ascii_lowercase());
        if let Some(level) = groups.iter().find_map(level) {
            metric.parent = groups.iter().find_map(parent).filter(|_| level > 1).map(|&name| name.into());
            metric.level = Some(level).filter(|&level| level == 1 || metric.parent.is_some());
        }
        Ok(VendorDefinition { groups, ..metric })
    }

    /// A word is `NAME`, `NAME:MODIFIER`, `NAME@TERMS@` or `PMU@NAME,TERMS@MODIFIER`.
    fn meaning(&self, word: &str) -> Result<Operand, Lack> {
        let parts: Vec<_> = word.split('@').collect();
        let (terms, modifier) = match parts[..] {
            [word] => {
                word.split_once(':').map_or((word.into(), ""), |(name, modifier)| (name.into(), modifier))
            }
            [pmu, terms, modifier] if CORE_PMUS.contains(&pmu) => (terms.into(), modifier),
            ["msr", terms, _] if terms.split(',').next() == Some("tsc") => {
                return Ok(Operand::Text("tsc".into()));
            }
            ["msr" | "cstate_core" | "cstate_pkg", ..] => return Err(Lack::Registers),
            ["power", ..] => return Err(Lack::Energy),
            [name, terms, modifier] if self.events.contains_key(&name.to_ascii_lowercase()) => {
                (format!("{name},{terms}"), modifier)
            }
            _ => return Err(Lack::Uncore),
        };
        let terms: Vec<String> = terms.split(',').map(String::from).collect();
        let (name, lower) = (&terms[0], terms[0].to_ascii_lowercase());
        let listed = self.events.get(&lower);
        match &lower[..] {
            "duration_time" => Ok(Operand::Text(SECONDS.into())),
            "#system_tsc_freq" => Ok(Operand::Text(TSC_HERTZ.into())),
            "source_count" | "aggr_nr" => Err(Lack::Uncore),
            lower if TSX_EVENTS.contains(&lower) => Err(Lack::Tsx),
            lower if lower.starts_with("unc_") || listed.is_some_and(|it| !it.is_of_a_core()) => {
                Err(Lack::Uncore)
            }
            lower if CONSTANTS.contains(&lower) || self.metrics.contains_key(lower) => {
                Ok(Operand::Text(name.clone()))
            }
            // The other constants count the dies or packages that have uncore counters.
            lower if lower.starts_with('#') => Err(Lack::Uncore),
            _ if modifier == "R" => {
                Ok(Operand::Latency(listed.and_then(|it| it.value("RetirementLatencyMean").as_f64())))
            }
            _ => Ok(event(name, &terms[1..], modifier)),
        }
    }
}

/// Splits `1e3per_1k_instr` or `100%slots`.
fn scale_and_unit(text: &str) -> Option<(f64, String)> {
    let split = |at| text.split_at_checked(at).and_then(|(scale, unit)| Some((scale.parse().ok()?, unit)));
    let (scale, unit) = (1..=text.len()).rev().find_map(split)?;
    Some((scale, if unit.starts_with('%') { "%" } else { unit.trim() }.into()))
}
