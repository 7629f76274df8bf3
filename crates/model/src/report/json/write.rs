//! From a report to a document.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::schema::{Document, EnergyEntry, FORMAT, FormulaEntry, RegionEntry, ValueEntry};
use super::tolerant::{Count, Lenient};
use crate::formula::Formula;
use crate::reason::Reason;
use crate::report::{Energy, Explanation, Region, Report, Scope, TopDown, Value};
use crate::text::is_unprintable;

/// `document` as indented JSON with a final newline.
pub fn json_text(document: &impl Serialize) -> serde_json::Result<String> {
    let mut text = Vec::new();
    write_document(document, &mut text).map_err(serde_json::Error::io)?;
    Ok(String::from_utf8(text).expect("JSON is UTF-8"))
}

/// `document` as JSON on one line, with its newline.
pub fn json_line(document: &impl Serialize) -> serde_json::Result<String> {
    let mut text = Vec::new();
    serde_json::to_writer(Escaping(&mut text), document)?;
    Ok(String::from_utf8(text).expect("JSON is UTF-8") + "\n")
}

fn write_document(document: &impl Serialize, mut out: impl Write) -> io::Result<()> {
    serde_json::to_writer_pretty(Escaping(&mut out), document)?;
    out.write_all(b"\n")
}

/// JSON lets a string hold some characters that a terminal obeys. This writes them as escapes too.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    /// The serializer writes whole characters, and has escaped the control characters below a space.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|&byte| byte <= b'~') {
            return self.0.write(bytes);
        }
        for c in String::from_utf8_lossy(bytes).chars() {
            match is_unprintable(c) {
                true => write!(self.0, "\\u{:04x}", u32::from(c))?,
                false => write!(self.0, "{c}")?,
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A list whose items are made as they are written.
struct Streamed<I>(RefCell<I>);

impl<I: Iterator<Item: Serialize>> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&mut *self.0.borrow_mut())
    }
}

impl Report {
    /// The results and the machine that they were measured on, as one JSON document.
    pub fn to_json(&self) -> String {
        json_text(&self.document(self.regions.iter())).expect("every key is a string")
    }

    /// Writes that document with `regions` in place of the report's own. It holds only one of them at a time.
    pub fn write_json(&self, regions: impl Iterator<Item = Region>, out: impl Write) -> io::Result<()> {
        write_document(&self.document(regions), out)
    }

    fn document(&self, regions: impl Iterator<Item = impl Borrow<Region>>) -> impl Serialize {
        let formula = |formula: &Formula| FormulaEntry {
            formula: formula.clone(),
            better: formula.better,
            share: formula.share.clone(),
        };
        Document {
            format: FORMAT,
            backend: self.backend.to_string(),
            ring: self.ring.to_string(),
            command: self.command.clone(),
            label: self.revision.label.clone(),
            commit: self.revision.commit.clone(),
            commit_time: self.revision.commit_time.map(Count),
            dirty: self.revision.is_dirty,
            machine: Some(Lenient(self.machine.clone().unwrap_or_default())),
            runs: Some(Count(self.runs)),
            executions: self.executions.map(Count),
            gated: self.is_gated,
            narrowed: self.is_narrowed,
            benchmark: self.is_benchmark,
            merged_from: Lenient(self.merged_from.clone()),
            notes: self.notes.clone(),
            named_events: self.named_events.clone(),
            formulas: self.formulas.iter().map(formula).collect(),
            tree: self.metric_tree.clone().map(Lenient),
            sweep: Lenient(self.sweep.clone()),
            regions: Streamed(RefCell::new(regions.map(|region| self.region_entry(region.borrow())))),
            timeline: Lenient(self.timeline.clone()),
        }
    }

    fn region_entry(&self, region: &Region) -> RegionEntry {
        let (metrics, absent) = (self.metrics(region), self.absent(region));
        let estimated = metrics.iter().filter(|metric| metric.estimated);
        let entry =
            |value: &Value| ValueEntry { modelled: self.is_modelled(&value.name), ..value_entry(value) };
        let explanation = self.explanation(region);
        let sentence = explanation.as_ref().map(Explanation::sentence);
        RegionEntry {
            name: region.name.clone(),
            parents: region.parents.clone(),
            thread: region.thread().map(String::from),
            parameters: self.point_of(region).map(|point| point.parameters.clone()),
            process_wide: region.scope == Scope::Process,
            cpu: region.cpu.map(Lenient),
            calls: Count(region.calls),
            verdicts: region.verdicts.iter().map(|(verdict, calls)| (verdict.name(), Count(calls))).collect(),
            reasons: region.reasons.iter().map(Reason::to_string).collect(),
            reason_codes: region.reasons.iter().map(|reason| reason.code).collect(),
            values: region.values.iter().map(|value| (&value.name[..], entry(value))).collect(),
            metrics: metrics.iter().map(|metric| (&metric.formula.name[..], metric.value)).collect(),
            estimated_metrics: estimated.map(|metric| metric.formula.name.clone()).collect(),
            bottleneck: sentence.or_else(|| Some(TopDown::of(&metrics)?.sentence)),
            path: explanation.as_ref().map(|it| it.path().into_iter().map(String::from).collect()),
            flagged: explanation.map(|it| it.flagged().map(|share| share.name.into()).collect()),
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
        scope: value.sharing.as_ref().map(|sharing| sharing.scope.clone()),
        marks: value.marks().iter().map(Reason::to_string).collect(),
        mark_codes: value.marks().iter().map(|mark| mark.code).collect(),
        total: Count(value.total),
        median: (value.count > 0).then_some(Count(value.median)),
        uncorrected: Some(Count(value.uncorrected)),
        estimated: value.estimated,
        counted_share: value.counted_share,
        modelled: false,
        count: Some(Count(value.count)),
        min: if_known(value.min),
        p99: if_known(value.p99),
        max: if_known(value.max),
        percentiles: value.percentiles,
        quartiles: value.quartiles.map(pair),
        median_bounds: value.median_bounds.map(pair),
        outliers: value.outliers(),
        across: value.across.clone().map(Lenient),
        across_threads: value.across_threads.as_deref().cloned().map(Lenient),
        imbalance: value.imbalance(),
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
