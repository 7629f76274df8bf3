//! The figures of one copy, and their forms for people and programs.

use std::fmt;

use rawpmc_model::report::combine::{Combine, Part, add_new, combine};
use rawpmc_model::report::text::{columns, figure, plural, printable, quantity};
use rawpmc_model::report::{
    CYCLES, Document, FORMAT, Region, Report, TIME, TSC, Verdict, absent_lines, json_text, spreadsheet_safe,
};
use rawpmc_model::{Absent, Code, CpuList, Error, Formula, joined};
use serde_json::{Value as Json, json};

use super::estimate::{Cycles, CyclesFrom};
use super::job::Pass;
use super::snippet::{Snippet, decode, text};

/// The table shows this many of a snippet's instructions.
const SHOWN_INSTRUCTIONS: usize = 4;

pub(crate) struct Outcome {
    snippet: Snippet,
    /// Its one region is the difference between the routines, with the events of all passes.
    report: Report,
    /// For one instance, as all figures are.
    cycles: Cycles,
    unroll: u32,
    loops: u32,
    passes: usize,
    samples: usize,
    cpus: CpuList,
}

/// An event or a metric for one copy.
struct Figure {
    name: String,
    label: String,
    value: f64,
    unit: String,
    is_doubtful: bool,
}

impl Outcome {
    pub(super) fn of(snippet: Snippet, passes: &[Pass], formulas: Vec<Formula>) -> Result<Self, Error> {
        let damaged = || Error::unavailable("the snippet has damaged the results of its process");
        let read = |pass: &Pass| {
            let report = serde_json::from_str::<Document>(&pass.report).ok()?.into_report().ok();
            report.filter(|report| report.regions.len() == 1)
        };
        let reports = passes.iter().map(read).collect::<Option<Vec<_>>>().ok_or_else(damaged)?;
        let parts = Vec::from_iter(reports.iter().map(|report| Part::new("a pass", &report.regions[0])));
        let regions = vec![combine(&parts, Combine::Passes(parts.len()))?];
        let mut report = Report { regions, ..Report::new(reports[0].backend, reports[0].ring) };
        for pass in reports {
            add_new(&mut report.formulas, pass.formulas);
            add_new(&mut report.notes, pass.notes);
        }
        for formula in formulas {
            if Formula::find(&report.formulas, &formula.name).is_none() {
                report.formulas.push(formula);
            }
        }
        report.notes.splice(..0, snippet.notes.iter().cloned());
        let Cycles { value, error, from } = passes.iter().find_map(|pass| pass.cycles).ok_or_else(damaged)?;
        let instances = f64::from(snippet.instances);
        Ok(Self {
            snippet,
            report,
            cycles: Cycles { value: value / instances, error: error / instances, from },
            unroll: passes[0].unroll,
            loops: passes[0].loops,
            passes: passes.len(),
            samples: passes.iter().map(|pass| pass.samples).sum(),
            cpus: passes.iter().flat_map(|pass| &pass.cpus).copied().collect(),
        })
    }

    fn region(&self) -> &Region {
        &self.report.regions[0]
    }

    /// The copies in one turn of the shorter routine.
    fn copies(&self) -> u64 {
        u64::from(self.unroll) * u64::from(self.snippet.instances)
    }

    fn instructions(&self) -> Vec<String> {
        decode(&self.snippet.code).iter().map(text).collect()
    }

    /// The cycles, the other events, the time and the metrics.
    fn figures(&self) -> Vec<Figure> {
        let (region, copies) = (self.region(), self.copies() as f64 * f64::from(self.loops));
        let is_about_time = |code| [Code::Noisy, Code::BelowResolution].contains(&code);
        let time_is_doubtful = region.reasons.iter().any(|reason| is_about_time(reason.code));
        let is_time = |name: &str| [TIME, TSC, "ref-cycles"].contains(&name) || CYCLES.contains(&name);
        let plain = |name: &str, label: &str, value, estimated| Figure {
            name: name.into(),
            label: label.into(),
            value,
            unit: String::new(),
            is_doubtful: estimated || time_is_doubtful && is_time(name),
        };
        let is_estimated = region.first_of(CYCLES).is_some_and(|cycles| cycles.estimated);
        let mut figures = vec![plain(CYCLES[0], "Core Cycles", self.cycles.value, is_estimated)];
        let is_cycles = |name: &str| name.eq_ignore_ascii_case(CYCLES[0]);
        let mut values = Vec::from_iter(region.values.iter().filter(|value| !is_cycles(&value.name)));
        values.sort_by_key(|value| [TIME, TSC].iter().position(|name| *name == value.name));
        for value in values {
            let label = if value.name == TIME { "Time (ns)" } else { value.shown_name() };
            figures.push(plain(&value.name, label, value.total as f64 / copies, value.estimated));
        }
        for formula in &self.report.formulas {
            let Some(metric) = self.report.metric_per(region, &formula.name, copies) else { continue };
            let is_doubtful = metric.estimated || time_is_doubtful && formula.expression.names().any(is_time);
            let figure = plain(&formula.name, &formula.label, metric.value, is_doubtful);
            figures.push(Figure { unit: formula.unit.clone(), ..figure });
        }
        figures
    }

    fn absent(&self) -> Vec<Absent> {
        let mut absent = self.report.absent(self.region());
        absent.retain(|absent| absent.name != CYCLES[0]);
        absent
    }

    /// Why the figures cannot be trusted, if they cannot.
    pub(crate) fn warning(&self) -> Option<String> {
        (self.region().verdicts.worst() >= Verdict::Unchecked).then(|| joined(&self.region().reasons))
    }

    pub(crate) fn to_json(&self) -> String {
        let (figures, region, absent) = (self.figures(), self.region(), self.absent());
        let document = json!({
            "format": FORMAT,
            "machine": rawpmc_linux::machine::current(),
            "snippet": self.instructions(),
            "code": String::from_iter(self.snippet.code.iter().map(|byte| format!("{byte:02x}"))),
            "per_copy": Json::from_iter(figures.iter().map(|it| (&it.name, it.value))),
            "in_doubt": Vec::from_iter(figures.iter().filter(|it| it.is_doubtful).map(|it| &it.name)),
            "cycles_from": self.cycles.from,
            "cycles_error": self.cycles.error,
            "verdict": region.verdicts.worst().name(),
            "reasons": region.reasons,
            "reason_codes": Vec::from_iter(region.reasons.iter().map(|reason| reason.code)),
            "unavailable": Json::from_iter(absent.iter().map(|it| (&it.name, it.reason.to_string()))),
            "backend": self.report.backend.name(),
            "ring": self.report.ring,
            "cpus": self.cpus.to_string(),
            "unroll": self.copies(),
            "loop": self.loops,
            "passes": self.passes,
            "samples": self.samples,
            "notes": self.report.notes,
        });
        json_text(&document).expect("a JSON value can be written")
    }

    pub(crate) fn to_csv(&self) -> String {
        let (region, mut rows) = (self.region(), Vec::new());
        for (index, Figure { name, value, unit, is_doubtful, .. }) in self.figures().into_iter().enumerate() {
            let (error, from) = match index {
                0 if self.cycles.from == CyclesFrom::Clock => (self.cycles.error.to_string(), "clock"),
                0 => (self.cycles.error.to_string(), "counter"),
                _ => Default::default(),
            };
            let doubt = if is_doubtful { joined(&region.reasons) } else { String::new() };
            rows.push([name, value.to_string(), unit, error, from.into(), doubt]);
        }
        for Absent { name, reason } in self.absent() {
            rows.push([name, String::new(), String::new(), String::new(), String::new(), reason.to_string()]);
        }
        let mut writer = csv::Writer::from_writer(Vec::new());
        let heading = ["name", "per_copy", "unit", "error", "cycles_from", "reason"].map(String::from);
        for mut row in [heading].into_iter().chain(rows) {
            for text in [0, 2, 5] {
                row[text] = spreadsheet_safe(&row[text]);
            }
            writer.write_record(row).expect("memory can be written");
        }
        String::from_utf8_lossy(&writer.into_inner().expect("memory can be written")).into_owned()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut instructions = self.instructions();
        if instructions.len() > SHOWN_INSTRUCTIONS {
            let more = format!("and {} more", instructions.len() - SHOWN_INSTRUCTIONS);
            instructions.splice(SHOWN_INSTRUCTIONS.., [more]);
        }
        let heading = if self.snippet.notes.is_empty() { "Per Copy" } else { "Per Instruction" };
        let mut rows = vec![vec![heading.into(), "Median".into(), "Error".into()]];
        rows.extend(self.figures().into_iter().map(|Figure { label, value, unit, is_doubtful, .. }| {
            vec![label, format!("{}{}", if is_doubtful { "~" } else { "" }, quantity(value, &unit))]
        }));
        let Cycles { error, from, .. } = self.cycles;
        rows[1].push(format!(
            "±{}",
            if error < 100.0 { format!("{:.3}", (error * 1e3).ceil() / 1e3) } else { figure(error) }
        ));
        write!(f, "{}\n\n{}\n\n", instructions.join("; "), columns(&rows, &[0]).join("\n"))?;

        let Self { report, passes, samples, cpus, .. } = self;
        match from {
            CyclesFrom::Counter => writeln!(f, "Cycles are from the counter")?,
            CyclesFrom::Clock => {
                writeln!(f, "Cycles are from the clock: the TSC, against chains of known latency")?
            }
        }
        let (copies, turns) = (self.copies(), plural(self.loops.into(), "turn"));
        let suffix = if *passes == 1 { "" } else { "es" };
        writeln!(
            f,
            "{samples} samples of {copies} and {} copies in {turns}, in {passes} pass{suffix}",
            2 * copies
        )?;
        let verdict = printable(&report.verdict_line(self.region()));
        writeln!(f, "Back end {}, CPU {cpus}, ring {}, {verdict}", report.backend, report.ring)?;
        absent_lines(&self.absent()).iter().try_for_each(|line| writeln!(f, "{}", printable(line)))?;
        report.notes.iter().try_for_each(|note| writeln!(f, "Note: {}", printable(note)))
    }
}
