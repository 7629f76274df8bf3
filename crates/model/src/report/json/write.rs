//! From a report to a document.

use serde::Serialize;

use super::schema::{Document, EnergyEntry, FORMAT, FormulaEntry, RegionEntry, ValueEntry};
use super::tolerant::{Count, Lenient};
use crate::formula::Formula;
use crate::reason::Reason;
use crate::report::{Energy, Region, Report, TopDown, Value};
use crate::text::is_unprintable;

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

impl Report {
    /// The results and the machine that they were measured on, as one JSON document.
    pub fn to_json(&self) -> String {
        let formula = |formula: &Formula| FormulaEntry { formula: formula.clone(), better: formula.better };
        let document = Document {
            format: FORMAT,
            backend: self.backend.to_string(),
            ring: self.ring.to_string(),
            command: self.command.clone(),
            machine: Some(Lenient(self.machine.clone().unwrap_or_default())),
            runs: Some(Count(self.runs)),
            executions: self.executions.map(Count),
            merged_from: Lenient(self.merged_from.clone()),
            notes: self.notes.clone(),
            formulas: self.formulas.iter().map(formula).collect(),
            regions: self.regions.iter().map(|region| self.region_entry(region)).collect(),
        };
        json_text(&document).expect("every key is a string")
    }

    fn region_entry(&self, region: &Region) -> RegionEntry {
        let (metrics, absent) = (self.metrics(region), self.absent(region));
        let estimated = metrics.iter().filter(|metric| metric.estimated);
        RegionEntry {
            name: region.name.clone(),
            parents: region.parents.clone(),
            thread: region.thread().map(String::from),
            cpu: region.cpu.map(Lenient),
            calls: Count(region.calls),
            verdicts: region.verdicts.iter().map(|(verdict, calls)| (verdict.name(), Count(calls))).collect(),
            reasons: region.reasons.iter().map(Reason::to_string).collect(),
            reason_codes: region.reasons.iter().map(|reason| reason.code).collect(),
            values: region.values.iter().map(|value| (&value.name[..], value_entry(value))).collect(),
            metrics: metrics.iter().map(|metric| (&metric.formula.name[..], metric.value)).collect(),
            estimated_metrics: estimated.map(|metric| metric.formula.name.clone()).collect(),
            bottleneck: TopDown::of(&metrics).map(|topdown| topdown.sentence),
            energy: region.energy.iter().map(|energy| (&energy.domain[..], energy_entry(energy))).collect(),
            unavailable: absent.iter().map(|absent| (&absent.name[..], absent.reason.to_string())).collect(),
            unavailable_codes: absent.iter().map(|absent| (&absent.name[..], absent.reason.code)).collect(),
            passes: Lenient(region.passes.clone()),
            run_totals: Lenient(region.runs.clone()),
        }
    }
}

fn value_entry(value: &Value) -> ValueEntry {
    let if_known = |count| value.has_range().then_some(Count(count));
    let pair = |(low, high)| (Count(low), Count(high));
    ValueEntry {
        label: Some(value.shown_name().into()),
        ring: value.ring,
        total: Count(value.total),
        median: (value.count > 0).then_some(Count(value.median)),
        uncorrected: Some(Count(value.uncorrected)),
        estimated: value.estimated,
        count: Some(Count(value.count)),
        min: if_known(value.min),
        p99: if_known(value.p99),
        max: if_known(value.max),
        percentiles: value.percentiles,
        quartiles: value.quartiles.map(pair),
        median_bounds: value.median_bounds.map(pair),
        outliers: value.outliers(),
        across: value.across.clone().map(Lenient),
        samples: value.samples.iter().copied().map(Count).collect(),
    }
}

fn energy_entry(energy: &Energy) -> EnergyEntry {
    EnergyEntry {
        joules: energy.joules,
        watts: energy.watts,
        idle_watts: energy.idle_watts,
        scope: energy.scope().into(),
        mark: energy.mark(),
        marks: energy.marks.iter().map(Reason::to_string).collect(),
        mark_codes: energy.marks.iter().map(|mark| mark.code).collect(),
    }
}
