//! Prints set-ups, for `setup`, its dry run and `status`.

use std::io::{self, Write};

use rawpmc_model::CpuList;
use rawpmc_model::report::text::{columns, printable};
use rawpmc_model::report::{json_text, spreadsheet_safe};
use serde_json::{Value, json};

use super::Blueprint;
use crate::registers::Msr;

const FORMAT: u32 = 1;
const COLUMNS: [&str; 6] = ["counter", "event", "ring", "config", "msr", "msr_value"];

/// One CPU of a listing.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub(crate) cpu: usize,
    /// The state of the CPU, in one word.
    pub(crate) state: &'static str,
    pub(crate) blueprint: Option<&'a Blueprint>,
}

impl Entry<'_> {
    pub(crate) fn json(self) -> Value {
        let Some(blueprint) = self.blueprint else {
            return json!({ "cpu": self.cpu, "state": self.state });
        };
        let Blueprint { table, ring, selection, energy, .. } = blueprint;
        let counters = counter_rows(blueprint).map(|row| COLUMNS.into_iter().zip(row).collect::<Value>());
        let software = selection.events.iter().filter(|event| !event.is_hardware());
        let writes = writes(blueprint)
            .into_iter()
            .map(|(msr, name, value)| json!({ "msr": msr.to_string(), "name": name, "value": hex(value) }));
        json!({
            "cpu": self.cpu,
            "state": self.state,
            "table": table,
            "ring": ring,
            "energy": energy,
            "counters": counters.collect::<Value>(),
            "software": software.map(|event| event.name.as_str()).collect::<Value>(),
            "metrics": selection.formulas.iter().map(|formula| formula.name.as_str()).collect::<Value>(),
            "unavailable": selection.absent.iter().map(|absent| (&absent.name, absent.reason.to_string())).collect::<Value>(),
            "notes": selection.notes,
            "writes": writes.collect::<Value>(),
        })
    }
}

/// Writes `document`, which is a JSON object, with the format's version added.
pub(crate) fn write_json(out: &mut dyn Write, mut document: Value) -> io::Result<()> {
    document["format"] = FORMAT.into();
    out.write_all(json_text(&document)?.as_bytes())
}

pub(crate) fn write_csv<const N: usize>(
    out: &mut dyn Write,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    // The CSV goes through a buffer, so that `main` sees a closed pipe as a plain I/O error.
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(header)?;
    rows.into_iter().try_for_each(|row| csv.write_record(row.iter().map(|cell| spreadsheet_safe(cell))))?;
    out.write_all(&csv.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

/// Writes a row for each counter. A CPU with no counters gets one row.
pub(crate) fn write_counters_csv(out: &mut dyn Write, entries: &[Entry<'_>]) -> io::Result<()> {
    let rows = entries.iter().flat_map(|entry| {
        let mut counters: Vec<_> = entry.blueprint.into_iter().flat_map(counter_rows).collect();
        counters.resize(counters.len().max(1), Default::default());
        counters.into_iter().map(|counter| {
            let table = entry.blueprint.map(|blueprint| blueprint.table.clone()).unwrap_or_default();
            let [counter, event, ring, config, msr, value] = counter.map(Option::unwrap_or_default);
            [entry.cpu.to_string(), entry.state.into(), table, counter, event, ring, config, msr, value]
        })
    });
    let [counter, event, ring, config, msr, value] = COLUMNS;
    write_csv(out, ["cpu", "state", "table", counter, event, ring, config, msr, value], rows)
}

/// Writes a paragraph for each group of CPUs that are set up alike.
pub(crate) fn write_table(out: &mut dyn Write, entries: &[Entry<'_>], with_writes: bool) -> io::Result<()> {
    let alike = |a: &Entry<'_>, b: &Entry<'_>| (a.state, a.blueprint) == (b.state, b.blueprint);
    for (index, entry) in entries.iter().enumerate() {
        if entries[..index].iter().any(|earlier| alike(earlier, entry)) {
            continue;
        }
        let cpus: CpuList =
            entries.iter().filter(|other| alike(entry, other)).map(|other| other.cpu).collect();
        write!(out, "{}CPU {cpus}: {}", if index == 0 { "" } else { "\n" }, entry.state.replace('-', " "))?;
        match entry.blueprint {
            Some(blueprint) => write_blueprint(out, blueprint, with_writes)?,
            None => writeln!(out)?,
        }
    }
    Ok(())
}

fn write_blueprint(out: &mut dyn Write, blueprint: &Blueprint, with_writes: bool) -> io::Result<()> {
    let Blueprint { table, ring, selection, energy, .. } = blueprint;
    writeln!(
        out,
        " (table {}, ring {ring}{})",
        printable(table),
        if *energy { ", with energy" } else { "" }
    )?;
    let mut rows = vec![["Counter", "Event", "Ring", "Encoding"].map(String::from).to_vec()];
    rows.extend(counter_rows(blueprint).map(|row| {
        let [counter, event, ring, config, msr, value] = row.map(Option::unwrap_or_default);
        vec![counter, event, ring, if msr.is_empty() { config } else { format!("{config}, {msr} = {value}") }]
    }));
    let software = selection.events.iter().filter(|event| !event.is_hardware());
    rows.extend(software.map(|event| vec!["software".into(), event.name.clone()]));
    let mut lines = columns(&rows, &[0, 1, 2, 3]);
    if !selection.formulas.is_empty() {
        let names: Vec<_> = selection.formulas.iter().map(|formula| formula.name.as_str()).collect();
        lines.push(format!("Metrics: {}", names.join(", ")));
    }
    lines.extend(selection.absent.iter().map(|absent| format!("No {}: {}", absent.name, absent.reason)));
    if with_writes {
        let mut rows = vec![["Register", "MSR", "Value"].map(String::from).to_vec()];
        rows.extend(
            writes(blueprint).into_iter().map(|(msr, name, value)| vec![name, msr.to_string(), hex(value)]),
        );
        lines.push(String::new());
        lines.extend(columns(&rows, &[0, 1, 2]));
    }
    lines.iter().try_for_each(|line| writeln!(out, "{}", format!("  {}", printable(line)).trim_end()))
}

/// Gives a row for each counter, with its cells in the order of [`COLUMNS`].
fn counter_rows(blueprint: &Blueprint) -> impl Iterator<Item = [Option<String>; 6]> {
    blueprint.counters.iter().map(|placed| {
        let event = &blueprint.selection.events[placed.programmed.event];
        [
            Some(placed.programmed.counter.to_string()),
            Some(event.name.clone()),
            Some(event.ring.to_string()),
            placed.config.map(hex),
            placed.extra.map(|(address, _)| Msr(address).to_string()),
            placed.extra.map(|(_, value)| hex(value)),
        ]
    })
}

/// Lists the final value of each control register, assuming that nobody else counts on the CPU.
fn writes(blueprint: &Blueprint) -> Vec<(Msr, String, u64)> {
    let mut writes: Vec<(Msr, String, u64)> = Vec::new();
    for (register, value) in blueprint.image.settled() {
        let msr = blueprint.layout.address(register);
        match writes.last_mut() {
            Some((last, _, whole)) if *last == msr => *whole |= value,
            _ => writes.push((msr, blueprint.layout.name(register), value)),
        }
    }
    writes
}

fn hex(value: u64) -> String {
    format!("{value:#x}")
}
