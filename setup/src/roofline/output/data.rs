//! The roofline as JSON and CSV. `docs/roofline.md` describes the keys and columns.

use std::collections::BTreeMap;

use rawpmc_model::report::{FORMAT, json_text, spreadsheet_safe};
use rawpmc_model::{Code, Reason, joined};
use serde::Serialize;

use crate::roofline::ceilings::Ceilings;
use crate::roofline::finding::{Finding, Position};
use crate::roofline::placement::{Placed, Roofline};
use crate::roofline::point::Origin;
use crate::roofline::roof::Roof;

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    #[serde(flatten)]
    ceilings: &'a Ceilings,
    command: Option<&'a str>,
    executions: Option<u64>,
    points: Vec<PointEntry<'a>>,
    unplaced: Vec<Unplaced<'a>>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct PointEntry<'a> {
    name: &'a str,
    seconds: f64,
    flops: f64,
    flops_from: Option<Origin>,
    gflops: f64,
    levels: BTreeMap<String, LevelEntry>,
    position: Position,
    /// Both are `None` above a roof.
    roof: Option<Roof>,
    share: Option<f64>,
    sentence: String,
    marks: &'a [Reason],
    mark_codes: Vec<Code>,
}

#[derive(Serialize)]
struct LevelEntry {
    bytes: f64,
    bytes_from: Origin,
    gb_per_s: f64,
    flops_per_byte: Option<f64>,
}

#[derive(Serialize)]
struct Unplaced<'a> {
    name: &'a str,
    reason: &'a Reason,
    code: Code,
}

#[derive(Default, Serialize)]
struct Row {
    kind: &'static str,
    name: String,
    level: String,
    gflops: Option<f64>,
    gb_per_s: Option<f64>,
    flops_per_byte: Option<f64>,
    seconds: Option<f64>,
    bytes_from: Option<Origin>,
    position: Option<Position>,
    roof: Option<Roof>,
    share: Option<f64>,
    note: String,
}

impl<'a> PointEntry<'a> {
    fn new((placed, finding): (&'a Placed, &'a Finding)) -> Self {
        let point = &finding.point;
        let levels = point.bytes.iter().map(|(&level, bytes)| {
            let (gb_per_s, flops_per_byte) = (bytes.total / point.nanoseconds, point.intensity(level));
            (
                level.prefix(),
                LevelEntry { bytes: bytes.total, bytes_from: bytes.origin, gb_per_s, flops_per_byte },
            )
        });
        let (roof, share) =
            (finding.position() != Position::Above).then_some((finding.roof, finding.share)).unzip();
        Self {
            name: &placed.name,
            seconds: point.nanoseconds / 1e9,
            flops: point.all_flops(),
            flops_from: point.flops.values().next().map(|flops| flops.origin),
            gflops: point.gflops(),
            levels: levels.collect(),
            position: finding.position(),
            roof,
            share,
            sentence: finding.sentence(&placed.name),
            marks: &point.marks,
            mark_codes: point.marks.iter().map(|mark| mark.code).collect(),
        }
    }

    fn rows(&self) -> impl Iterator<Item = Row> {
        self.levels.iter().map(|(level, entry)| Row {
            level: level.clone(),
            gflops: Some(self.gflops),
            gb_per_s: Some(entry.gb_per_s),
            flops_per_byte: entry.flops_per_byte,
            seconds: Some(self.seconds),
            bytes_from: Some(entry.bytes_from),
            position: Some(self.position),
            roof: self.roof,
            share: self.share,
            ..Row::new("point", self.name, &joined(self.marks))
        })
    }
}

impl Row {
    fn new(kind: &'static str, name: &str, note: &str) -> Self {
        Self { kind, name: spreadsheet_safe(name), note: spreadsheet_safe(note), ..Self::default() }
    }
}

impl Roofline {
    fn document(&self) -> Document<'_> {
        let unplaced = self.regions.iter().filter_map(|placed| {
            let reason = placed.finding.as_ref().err()?;
            Some(Unplaced { name: &placed.name, reason, code: reason.code })
        });
        Document {
            format: FORMAT,
            ceilings: &self.ceilings,
            command: self.report.as_ref().and_then(|report| report.command.as_deref()),
            executions: self.report.as_ref().and_then(|report| report.executions),
            points: self.findings().map(PointEntry::new).collect(),
            unplaced: unplaced.collect(),
            notes: &self.notes,
        }
    }

    pub(crate) fn to_json(&self) -> String {
        json_text(&self.document()).expect("all keys are text")
    }

    pub(crate) fn to_csv(&self) -> String {
        let (Document { points, unplaced, notes, .. }, measurement) =
            (self.document(), &self.ceilings.measurement);
        let ceilings = self.ceilings.rates.iter().map(|(&roof, &rate)| {
            let row = Row::new("ceiling", &roof.key(), &joined(measurement.disturbed.get(&roof)));
            match roof.level() {
                Some(level) => Row { level: level.prefix(), gb_per_s: Some(rate), ..row },
                None => Row { gflops: Some(rate), ..row },
            }
        });
        let absent = measurement
            .absent
            .iter()
            .map(|(roof, reason)| Row::new("absent", &roof.key(), &reason.to_string()));
        let unplaced = unplaced.iter().map(|it| Row::new("unplaced", it.name, &it.reason.to_string()));
        let notes = notes.iter().map(|note| Row::new("note", "", note));
        let mut rows = ceilings
            .chain(absent)
            .chain(points.iter().flat_map(PointEntry::rows))
            .chain(unplaced)
            .chain(notes);
        let mut writer = csv::Writer::from_writer(Vec::new());
        rows.try_for_each(|row| writer.serialize(row)).expect("a row is flat, and memory takes it");
        String::from_utf8_lossy(&writer.into_inner().expect("memory takes every row")).into_owned()
    }
}
