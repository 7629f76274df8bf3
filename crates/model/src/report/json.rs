//! Results as JSON. `docs/results.md` describes each key, and every later release must read them.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use super::text::is_unprintable;
use super::{Across, Energy, Machine, Origin, Percentiles, Region, Report, Run, TopDown, Value};
use crate::event::Ring;
use crate::formula::{Better, Formula};
use crate::reason::{Code, Reason};

/// The version of the documents written.
pub const FORMAT: u32 = 1;

/// `document` as indented JSON with a final newline. JSON lets a string hold some characters that a
/// terminal obeys, and these are written as escapes too.
pub fn json_text(document: &impl Serialize) -> serde_json::Result<String> {
    let mut text = String::new();
    for c in serde_json::to_string_pretty(document)?.chars() {
        if is_unprintable(c) && c != '\n' {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    Ok(text + "\n")
}

/// A JSON object in the order of its entries. Of two with one key in any letter case, the first is written.
struct Object<K, V>(Vec<(K, V)>);

impl<K: AsRef<str>, V: Serialize> Serialize for Object<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut seen = BTreeSet::new();
        let entries = self.0.iter().map(|(key, value)| (key.as_ref(), value));
        serializer.collect_map(entries.filter(|(key, _)| seen.insert(key.to_ascii_lowercase())))
    }
}

impl<K, V> FromIterator<(K, V)> for Object<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    backend: &'static str,
    ring: Ring,
    command: Option<&'a str>,
    machine: &'a Machine,
    runs: u64,
    #[serde(skip_serializing_if = "<[Origin]>::is_empty")]
    merged_from: &'a [Origin],
    notes: &'a [String],
    formulas: Vec<FormulaEntry<'a>>,
    regions: Vec<RegionEntry<'a>>,
}

#[derive(Serialize)]
struct FormulaEntry<'a> {
    #[serde(flatten)]
    formula: &'a Formula,
    #[serde(skip_serializing_if = "Option::is_none")]
    better: Option<Better>,
}

#[derive(Serialize)]
struct RegionEntry<'a> {
    name: &'a str,
    parents: &'a [String],
    thread: Option<&'a str>,
    cpu: Option<usize>,
    calls: u64,
    verdicts: Object<&'static str, u64>,
    reasons: &'a [Reason],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reason_codes: Vec<Code>,
    values: Object<&'a str, ValueEntry<'a>>,
    metrics: Object<&'a str, f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    estimated_metrics: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bottleneck: Option<String>,
    energy: Object<&'a str, EnergyEntry>,
    unavailable: Object<String, Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unavailable_codes: Option<Object<String, Code>>,
    #[serde(rename = "run_totals", skip_serializing_if = "<[Run]>::is_empty")]
    runs: &'a [Run],
}

#[derive(Serialize)]
struct ValueEntry<'a> {
    label: &'a str,
    total: u64,
    median: Option<u64>,
    uncorrected: u64,
    estimated: bool,
    count: u64,
    min: Option<u64>,
    p99: Option<u64>,
    max: Option<u64>,
    percentiles: Percentiles,
    #[serde(skip_serializing_if = "Option::is_none")]
    quartiles: Option<(u64, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    median_bounds: Option<(u64, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outliers: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    across: Option<&'a Across>,
    #[serde(skip_serializing_if = "<[u64]>::is_empty")]
    samples: &'a [u64],
}

#[derive(Serialize)]
struct EnergyEntry {
    joules: f64,
    watts: f64,
    idle_watts: Option<f64>,
    scope: &'static str,
    mark: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mark_codes: Vec<Code>,
}

impl Report {
    /// The results and the machine that they were measured on, as one JSON document.
    pub fn to_json(&self) -> String {
        let document = Document {
            format: FORMAT,
            backend: self.backend.name(),
            ring: self.ring,
            command: self.command.as_deref(),
            machine: &self.machine.clone().unwrap_or_default(),
            runs: self.runs,
            merged_from: &self.merged_from,
            notes: &self.notes,
            formulas: self
                .formulas
                .iter()
                .map(|formula| FormulaEntry { formula, better: formula.better })
                .collect(),
            regions: self.regions.iter().map(|region| self.region_entry(region)).collect(),
        };
        json_text(&document).expect("every key is a string")
    }

    fn region_entry<'a>(&'a self, region: &'a Region) -> RegionEntry<'a> {
        let (metrics, absent) = (self.metrics(region), self.absent(region));
        let estimated = metrics.iter().filter(|metric| metric.estimated);
        RegionEntry {
            name: &region.name,
            parents: &region.parents,
            thread: region.thread.as_deref(),
            cpu: region.cpu,
            calls: region.calls,
            verdicts: region.verdicts.iter().map(|(verdict, calls)| (verdict.name(), calls)).collect(),
            reasons: &region.reasons,
            reason_codes: region.reasons.iter().map(|reason| reason.code).collect(),
            values: region.values.iter().map(|value| (&value.name[..], value_entry(value))).collect(),
            metrics: metrics.iter().map(|metric| (&metric.formula.name[..], metric.value)).collect(),
            estimated_metrics: estimated.map(|metric| &metric.formula.name[..]).collect(),
            bottleneck: TopDown::of(&metrics).map(|topdown| topdown.sentence),
            energy: region.energy.iter().map(|energy| (&energy.domain[..], energy_entry(energy))).collect(),
            unavailable_codes: (!absent.is_empty())
                .then(|| absent.iter().map(|absent| (absent.name.clone(), absent.reason.code)).collect()),
            unavailable: absent.into_iter().map(|absent| (absent.name, absent.reason)).collect(),
            runs: &region.runs,
        }
    }
}

fn value_entry(value: &Value) -> ValueEntry<'_> {
    let if_known = |count| value.has_range().then_some(count);
    ValueEntry {
        label: value.shown_name(),
        total: value.total,
        median: (value.count > 0).then_some(value.median),
        uncorrected: value.uncorrected,
        estimated: value.estimated,
        count: value.count,
        min: if_known(value.min),
        p99: if_known(value.p99),
        max: if_known(value.max),
        percentiles: value.percentiles,
        quartiles: value.quartiles,
        median_bounds: value.median_bounds,
        outliers: value.outliers(),
        across: value.across.as_ref(),
        samples: &value.samples,
    }
}

fn energy_entry(energy: &Energy) -> EnergyEntry {
    EnergyEntry {
        joules: energy.joules,
        watts: energy.watts,
        idle_watts: energy.idle_watts,
        scope: energy.scope(),
        mark: energy.mark(),
        mark_codes: energy.marks.iter().map(|mark| mark.code).collect(),
    }
}
