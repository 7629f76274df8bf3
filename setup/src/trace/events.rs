//! The JSON of Chrome's Trace Event Format, which Perfetto opens. It is written as it is made, an event to a line.

use std::io::{self, Write};
use std::ops::Range;

use indexmap::IndexMap;
use rawpmc_model::Formula;
use rawpmc_model::names::{TSC, find_named};
use rawpmc_model::report::{Report, Verdict};
use rawpmc_model::trace::Batch;
use serde::Serialize;
use serde_json::{Value, json};

use super::Execution;

pub(super) struct Events<'a, W> {
    out: W,
    report: &'a Report,
    /// The report's formulas, and IPC.
    formulas: Vec<Formula>,
    origin: u64,
    separator: &'static str,
}

/// A complete event, which is drawn as a slice. The format's unit of time is the microsecond.
#[derive(Serialize)]
struct Slice<'a> {
    ph: char,
    name: &'a str,
    cat: &'static str,
    pid: u32,
    tid: u32,
    ts: f64,
    dur: f64,
    args: Arguments<'a>,
}

type Arguments<'a> = IndexMap<&'a str, Value>;

/// A value's name and count, and whether that is an estimate.
type Count<'a> = (&'a str, u64, bool);

impl<'a, W: Write> Events<'a, W> {
    /// Times are written as their distance from `origin`.
    pub fn begin(mut out: W, report: &'a Report, origin: u64) -> io::Result<Self> {
        let about = json!({"command": report.command, "backend": report.backend.name(),
            "ring": report.ring.to_string(), "monotonic_origin_ns": origin});
        write!(out, r#"{{"displayTimeUnit":"ns","otherData":{about},"traceEvents":["#)?;
        let mut formulas = report.formulas.clone();
        formulas.extend(report.headlines().into_iter().filter(|formula| formula.name == "ipc"));
        Ok(Self { out, report, formulas, origin, separator: "\n" })
    }

    /// The totals, on a track of the process `own`.
    pub fn executions(&mut self, own: u32, executions: &[Execution]) -> io::Result<()> {
        self.name_track(own, own, ("rawpmc run", "executions"))?;
        let formulas = self.formulas.clone();
        for Execution { time, command, total, .. } in executions {
            let values = total.values.iter().filter(|value| value.name != TSC);
            let counts = Vec::from_iter(values.map(|value| (&value.name[..], value.total, value.estimated)));
            let mut args = arguments(&counts, &formulas);
            args.extend(self.report.doubt(total).map(|_| ("verdict", total.verdict_counts().into())));
            // The points of a sweep differ only in their commands.
            args.extend((!self.report.sweep.is_empty()).then(|| ("command", command.as_str().into())));
            self.slice(&total.name, "command", (own, own), time.clone(), args)?;
        }
        Ok(())
    }

    /// The calls of `batch`. Those that began in one of the `spoiled` times are invalid.
    pub fn calls(&mut self, batch: &Batch, spoiled: &[Range<u64>]) -> io::Result<()> {
        if let Some((process, thread)) = &batch.names {
            self.name_track(batch.process, batch.thread, (process, thread))?;
        }
        let is_counted = |name: &str| find_named(&batch.values, name, |&own| (own, "")).is_some();
        let formulas =
            Vec::from_iter(self.formulas.iter().filter(|it| it.expression.names().all(is_counted)).cloned());
        let exact = if batch.counts_cpu { Verdict::Clean } else { Verdict::Switched };
        for (call, counts) in batch.calls.iter().zip(batch.counts.chunks(batch.values.len())) {
            let is_spoiled = spoiled.iter().any(|time| time.contains(&call.start));
            let verdict = if is_spoiled { Verdict::Invalid } else { call.verdict() };
            let known = (0..)
                .zip(batch.values.iter().zip(counts))
                .filter(|&(at, _)| verdict != Verdict::Invalid && call.has(at));
            let counts = known.map(|(at, (name, &count))| (&name[..], count, call.is_estimated(at)));
            let mut args = arguments(&Vec::from_iter(counts), &formulas);
            args.extend((verdict > exact).then(|| ("verdict", verdict.name().into())));
            let category = if call.is_process_wide { "process-wide" } else { "region" };
            let time = call.start..call.start.saturating_add(call.length);
            self.slice(&batch.regions[&call.region], category, (batch.process, batch.thread), time, args)?;
        }
        Ok(())
    }

    pub fn end(mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")?;
        self.out.flush()
    }

    fn name_track(&mut self, pid: u32, tid: u32, (process, thread): (&str, &str)) -> io::Result<()> {
        [("process_name", process), ("thread_name", thread)].into_iter().try_for_each(|(kind, name)| {
            self.write(&json!({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": name}}))
        })
    }

    fn slice(
        &mut self,
        name: &str,
        cat: &'static str,
        (pid, tid): (u32, u32),
        time: Range<u64>,
        args: Arguments<'_>,
    ) -> io::Result<()> {
        let [ts, dur] =
            [time.start.saturating_sub(self.origin), time.end - time.start].map(|it| it as f64 / 1e3);
        self.write(&Slice { ph: 'X', name, cat, pid, tid, ts, dur, args })
    }

    fn write(&mut self, event: &impl Serialize) -> io::Result<()> {
        self.out.write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
        Ok(serde_json::to_writer(&mut self.out, event)?)
    }
}

/// The counts, those of `formulas` that they give a value, and the names of the estimates.
fn arguments<'a>(counts: &[Count<'a>], formulas: &'a [Formula]) -> Arguments<'a> {
    let mut args = Arguments::from_iter(counts.iter().map(|&(name, count, _)| (name, count.into())));
    let count_of = |name: &str| Some(find_named(counts, name, |count| (count.0, ""))?.1 as f64);
    args.extend(
        formulas.iter().filter_map(|it| Some((&it.name[..], it.possible_value(formulas, &count_of)?.into()))),
    );
    let estimates = Vec::from_iter(counts.iter().filter(|count| count.2).map(|count| count.0));
    args.extend((!estimates.is_empty()).then(|| ("estimated", estimates.join(", ").into())));
    args
}
