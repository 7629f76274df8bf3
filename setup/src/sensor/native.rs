//! Reports as rawpmc's own results, in which the records of one name are the calls of one region.

use indexmap::IndexMap;
use rawpmc::{Backend, Verdict};
use rawpmc_linux::perf::took_turns;
use rawpmc_linux::probe;
use rawpmc_linux::shared_counters::Count;
use rawpmc_model::event::{Absent, Event};
use rawpmc_model::reason::Code;
use rawpmc_model::report::{Region, Report, TIME, TSC, Value};
use rawpmc_read::sys::tsc;

use super::instrument::{DETACHED, Figures, Instrument, Record};

/// A note in every report. Stored reports are recognised by it, so it never changes.
const SIGNATURE: &str = "written by rawpmc sensor (which may replace this file)";

/// Whether `text` is a report of ours, in any of the forms.
pub(super) fn is_report(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| text.contains(SIGNATURE))
}

pub(super) fn report(records: &[&Record], instrument: &Instrument) -> Report {
    let choice = &instrument.choice;
    let mut calls: IndexMap<&str, Vec<&Figures>> = IndexMap::new();
    records.iter().for_each(|record| calls.entry(&record.name).or_default().push(&record.figures));
    let mut report =
        Report::new(if choice.has_hardware() { Backend::Perf } else { Backend::Clock }, choice.ring);
    report.notes.clone_from(&choice.selection.notes);
    report.notes.push(SIGNATURE.into());
    report.formulas.clone_from(&choice.selection.formulas);
    report.regions = calls.iter().map(|(name, calls)| region(name, calls, instrument)).collect();
    report
}

fn region(name: &str, calls: &[&Figures], instrument: &Instrument) -> Region {
    let selection = &instrument.choice.selection;
    let mut region = Region { name: name.into(), calls: calls.len() as u64, ..Region::default() };
    for call in calls {
        let is_exact = call.counts.iter().all(|count| matches!(count, Count::Exact(_)));
        region.verdicts[if is_exact { Verdict::Clean } else { Verdict::Unchecked }] += 1;
    }
    if region.disturbed() > 0 {
        region.reasons.push(took_turns().into());
    }
    region.unavailable.clone_from(&selection.absent);
    for (index, event) in selection.events.iter().enumerate() {
        match value(event, calls.iter().map(|call| call.counts[index])) {
            _ if calls.iter().any(|call| call.is_detached) => {
                region
                    .unavailable
                    .push(Absent { name: event.name.clone(), reason: Code::Detached.because(DETACHED) });
            }
            Ok(value) => region.values.push(value),
            Err(absent) => region.unavailable.push(absent),
        }
    }
    let ticks: Vec<_> = calls.iter().map(|call| call.ticks).collect();
    let times: Vec<_> = ticks.iter().copied().map(tsc::nanoseconds).collect();
    region.values.push(Value::from_samples(TIME, "Time (ns)", &times));
    region.values.push(Value::from_samples(TSC, "TSC Ticks", &ticks));
    let totals = selection.events.iter().filter_map(|event| Some((event, region.value(&event.name)?.total)));
    if let Some(doubt) = probe::first_doubt(totals) {
        region.verdicts = [(Verdict::Unchecked, region.calls)].into();
        region.reasons.push(doubt.into());
    }
    instrument.meter.totals(calls.iter().copied()).describe(&mut region);
    region
}

/// A total without one of its calls would pass for a whole one, so then there is none.
fn value(event: &Event, counts: impl Iterator<Item = Count>) -> Result<Value, Absent> {
    let (mut samples, mut estimated) = (Vec::new(), false);
    for count in counts {
        let (Count::Exact(sample) | Count::Estimated(sample)) = count else {
            let reason =
                Code::NoCounter.because("in some call it never had a counter").with_cure("fewer events");
            return Err(Absent { name: event.name.clone(), reason });
        };
        samples.push(sample);
        estimated |= matches!(count, Count::Estimated(_));
    }
    Ok(Value { estimated, ..Value::from_samples(&event.name, &event.label, &samples) })
}
