//! Results as CSV: one row for each figure, so that the columns are the same for any events.

use std::borrow::Borrow;
use std::io::{self, Write};

use indexmap::IndexSet;
use serde::Serialize;

use super::text::printable_lines;
use super::value::counted_shares;
use super::{Energy, Percentiles, Region, Report, Scope, TIME, Value, Verdict};

/// `text` as a cell: with control characters other than line feeds and tabs written as escapes, and
/// with an apostrophe before it if a spreadsheet would run it as a formula.
pub fn spreadsheet_safe(text: &str) -> String {
    let text = printable_lines(text);
    let runs = text.starts_with('\t') || text.trim_start().starts_with(['=', '+', '-', '@']);
    if runs { format!("'{text}") } else { text }
}

/// Whose work the first count of the uncore among `values` includes, and the marks of them all.
fn scope_and_marks<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    let shared = Vec::from_iter(values.into_iter().filter_map(|value| value.sharing.as_deref()));
    let scope = shared.first().map(|sharing| sharing.scope.clone());
    let marks = shared.iter().flat_map(|sharing| &sharing.marks).map(ToString::to_string);
    Vec::from_iter(IndexSet::<_>::from_iter(scope.into_iter().chain(marks))).join("; ")
}

#[derive(Clone, Default, Serialize)]
struct CsvRow {
    region: String,
    parents: String,
    thread: String,
    kind: &'static str,
    name: String,
    value: Option<serde_json::Number>,
    unit: String,
    median: Option<u64>,
    min: Option<u64>,
    p99: Option<u64>,
    max: Option<u64>,
    percentiles: Option<Percentiles>,
    uncorrected: Option<u64>,
    estimated: Option<bool>,
    calls: Option<u64>,
    clean: Option<u64>,
    switched: Option<u64>,
    unchecked: Option<u64>,
    invalid: Option<u64>,
    backend: &'static str,
    ring: String,
    cpu: Option<usize>,
    host: String,
    rank: Option<u32>,
    result_min: Option<u64>,
    result_max: Option<u64>,
    note: String,
    scope: &'static str,
}

impl CsvRow {
    fn figure(&self, kind: &'static str, name: &str, value: f64, unit: &str) -> Self {
        let (name, unit) = (spreadsheet_safe(name), spreadsheet_safe(unit));
        Self { kind, name, value: serde_json::Number::from_f64(value), unit, ..self.clone() }
    }

    fn remark(&self, kind: &'static str, name: &str, note: &str) -> Self {
        Self { kind, name: spreadsheet_safe(name), note: spreadsheet_safe(note), ..self.clone() }
    }

    fn in_region(&self, region: &Region) -> Self {
        Self {
            region: spreadsheet_safe(&region.name),
            parents: spreadsheet_safe(&region.parents.join(" > ")),
            thread: spreadsheet_safe(region.thread().unwrap_or_default()),
            calls: Some(region.calls),
            clean: Some(region.calls_with(Verdict::Clean)),
            switched: Some(region.calls_with(Verdict::Switched)),
            unchecked: Some(region.calls_with(Verdict::Unchecked)),
            invalid: Some(region.calls_with(Verdict::Invalid)),
            cpu: region.cpu,
            scope: match region.scope {
                Scope::Whole => "whole",
                Scope::SumOfThreads => "sum",
                Scope::Thread(_) => "part",
                Scope::Process => "process",
            },
            ..self.clone()
        }
    }

    fn count(&self, value: &Value) -> Self {
        let if_known = |count| value.has_range().then_some(count);
        let share = counted_shares([value]).map(|share| format!("counted for {share} of the time"));
        Self {
            value: Some(value.total.into()),
            unit: if value.name == TIME { "ns".into() } else { String::new() },
            median: (value.count > 0).then_some(value.median),
            min: if_known(value.min),
            p99: if_known(value.p99),
            max: if_known(value.max),
            percentiles: Some(value.percentiles),
            uncorrected: Some(value.uncorrected),
            estimated: Some(value.estimated),
            result_min: value.across.as_ref().map(|across| across.min),
            result_max: value.across.as_ref().map(|across| across.max),
            ..self.remark("count", &value.name, &share.unwrap_or_else(|| scope_and_marks([value])))
        }
    }

    fn energy(&self, energy: &Energy) -> impl Iterator<Item = Self> {
        let note = [energy.scope().into()].into_iter().chain(energy.mark()).collect::<Vec<_>>().join("; ");
        let base = Self { note: spreadsheet_safe(&note), ..self.clone() };
        let idle = energy.idle_watts.map(|watts| ("idle-power", watts, "W"));
        let figures = [("energy", energy.joules, "J"), ("power", energy.watts, "W")].into_iter().chain(idle);
        figures.map(move |(kind, value, unit)| base.figure(kind, &energy.domain, value, unit))
    }
}

impl Report {
    /// The results as CSV with a heading: one row for each count, metric, energy and absent value.
    pub fn to_csv(&self) -> String {
        let mut text = Vec::new();
        self.write_csv(self.regions.iter(), &mut text).expect("a row is flat, and memory takes it");
        String::from_utf8_lossy(&text).into_owned()
    }

    /// Writes that text with `regions` in place of the report's own. It holds only one of them at a time.
    pub fn write_csv(
        &self,
        regions: impl Iterator<Item = impl Borrow<Region>>,
        out: impl Write,
    ) -> io::Result<()> {
        let machine = self.machine.clone().unwrap_or_default();
        let base = CsvRow {
            backend: self.backend.name(),
            ring: self.ring.to_string(),
            host: spreadsheet_safe(&machine.host.unwrap_or_default()),
            rank: machine.rank,
            ..CsvRow::default()
        };
        let mut rows = regions.flat_map(|region| self.rows(&base, region.borrow())).peekable();
        let is_empty = rows.peek().is_none();
        let notes = is_empty
            .then_some("no region was measured")
            .into_iter()
            .chain(self.notes.iter().map(|it| &it[..]));

        let mut writer = csv::Writer::from_writer(out);
        let revision = [("label", &self.revision.label), ("commit", &self.revision.commit)];
        let revision =
            revision.into_iter().filter_map(|(kind, text)| Some(base.remark(kind, "", text.as_ref()?)));
        rows.chain(notes.map(|note| base.remark("note", "", note)))
            .chain(revision)
            .try_for_each(|row| writer.serialize(row))?;
        writer.flush()
    }

    fn rows(&self, base: &CsvRow, region: &Region) -> Vec<CsvRow> {
        let base = base.in_region(region);
        let mut rows: Vec<CsvRow> = region.values.iter().map(|value| base.count(value)).collect();
        let imbalance = |value: &Value| Some(base.figure("imbalance", &value.name, value.imbalance()?, ""));
        rows.extend(region.values.iter().filter_map(imbalance));
        rows.extend(self.metrics(region).iter().map(|metric| CsvRow {
            estimated: Some(metric.estimated),
            note: spreadsheet_safe(&scope_and_marks(
                metric.formula.expression.names().filter_map(|name| region.value(name)),
            )),
            ..base.figure("metric", &metric.formula.name, metric.value, &metric.formula.unit)
        }));
        for it in self.explanation(region).iter().flat_map(|explanation| &explanation.shares) {
            let (kind, Some(share)) = (if it.is_on_path { "path" } else { "flagged" }, it.share) else {
                continue;
            };
            let row = |kind, note: &str| CsvRow {
                estimated: Some(share.estimated),
                note: spreadsheet_safe(note),
                ..base.figure(kind, it.name, share.value, "%")
            };
            rows.push(row("node", it.node.parent.as_deref().unwrap_or_default()));
            if it.is_flagged == Some(true) {
                rows.push(row(kind, &format!("{} {}", it.node.meaning, it.node.advice)));
            }
        }
        rows.iter_mut()
            .filter(|row| self.is_modelled(&row.name))
            .for_each(|row| row.note = "modelled".into());
        let parameters = self.point_of(region).into_iter().flat_map(|point| &point.parameters);
        rows.extend(parameters.map(|(name, value)| base.remark("parameter", name, value)));
        rows.extend(region.energy.iter().flat_map(|energy| base.energy(energy)));
        rows.extend(
            self.absent(region)
                .iter()
                .map(|absent| base.remark("absent", &absent.name, &absent.reason.to_string())),
        );
        rows.extend(region.reasons.iter().map(|reason| base.remark("note", "", &reason.to_string())));
        rows
    }
}
