//! The keys of format 1, in the order in which they are written.
//!
//! Unknown keys are ignored. A key that is only written holds a figure that the reader computes anew.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::tolerant::{Count, Lenient, Object};
use crate::event::Ring;
use crate::formula::{Better, Formula, Share};
use crate::reason::Code;
use crate::report::{Across, Machine, MetricTree, Origin, Pass, Percentiles, Period, Point, Run};

/// The version of the documents that are written.
pub const FORMAT: u32 = 1;

/// A result in the form that a file has. For writing, its regions are a list that is made as it is written.
#[derive(Serialize, Deserialize)]
pub struct Document<Regions = RegionEntries> {
    #[serde(skip_deserializing)]
    pub(super) format: u32,
    pub(super) backend: String,
    pub(super) ring: String,
    pub(super) command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) commit_time: Option<Count>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) dirty: bool,
    pub(super) machine: Option<Lenient<Machine>>,
    pub(super) runs: Option<Count>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) executions: Option<Count>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) gated: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) narrowed: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) benchmark: bool,
    #[serde(default, skip_serializing_if = "Lenient::is_empty")]
    pub(super) merged_from: Lenient<Vec<Origin>>,
    #[serde(default)]
    pub(super) notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) named_events: Vec<String>,
    #[serde(default)]
    pub(super) formulas: Vec<FormulaEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tree: Option<Lenient<MetricTree>>,
    #[serde(default, skip_serializing_if = "Lenient::is_empty")]
    pub(super) sweep: Lenient<Vec<Point>>,
    pub(super) regions: Regions,
    #[serde(default, skip_serializing_if = "Lenient::is_empty")]
    pub(super) timeline: Lenient<Vec<Period>>,
}

/// The regions of a document that was read.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct RegionEntries(pub(super) Vec<RegionEntry>);

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a formula")]
pub(super) struct FormulaEntry {
    #[serde(flatten)]
    pub formula: Formula,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub better: Option<Better>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<Share>,
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a region")]
pub(super) struct RegionEntry {
    pub name: String,
    #[serde(default)]
    pub parents: Vec<String>,
    pub thread: Option<String>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub parameters: Option<BTreeMap<String, String>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub process_wide: bool,
    pub cpu: Option<Lenient<usize>>,
    pub calls: Count,
    #[serde(default)]
    pub verdicts: Object<Count>,
    #[serde(default)]
    pub reasons: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reason_codes: Vec<Code>,
    pub values: Object<ValueEntry>,
    #[serde(skip_deserializing)]
    pub metrics: Object<f64>,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub estimated_metrics: Vec<String>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub bottleneck: Option<String>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub path: Option<Vec<String>>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub flagged: Option<Vec<String>>,
    #[serde(default)]
    pub energy: Object<EnergyEntry>,
    #[serde(default)]
    pub unavailable: Object<String>,
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub unavailable_codes: Object<Code>,
    #[serde(default, skip_serializing_if = "Lenient::is_empty")]
    pub passes: Lenient<Vec<Pass>>,
    #[serde(default, skip_serializing_if = "Lenient::is_empty")]
    pub run_totals: Lenient<Vec<Run>>,
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "an object with \"total\" and \"median\"")]
pub(super) struct ValueEntry {
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ring: Option<Ring>,
    /// Only a count of the uncore has a scope and marks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mark_codes: Vec<Code>,
    pub total: Count,
    pub median: Option<Count>,
    pub uncorrected: Option<Count>,
    #[serde(default)]
    pub estimated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counted_share: Option<f64>,
    #[serde(skip_deserializing, skip_serializing_if = "std::ops::Not::not")]
    pub modelled: bool,
    pub count: Option<Count>,
    pub min: Option<Count>,
    pub p99: Option<Count>,
    pub max: Option<Count>,
    #[serde(default)]
    pub percentiles: Percentiles,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quartiles: Option<(Count, Count)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub median_bounds: Option<(Count, Count)>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub outliers: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub across: Option<Lenient<Across>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub across_threads: Option<Lenient<Across>>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub imbalance: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Count>,
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "an object with \"joules\" and \"watts\"")]
pub(super) struct EnergyEntry {
    pub joules: f64,
    pub watts: f64,
    pub idle_watts: Option<f64>,
    #[serde(skip_deserializing)]
    pub scope: String,
    /// All marks on one line.
    pub mark: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mark_codes: Vec<Code>,
}
