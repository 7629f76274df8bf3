//! Reports as rawpmc's own results, in which the records of one name are the calls of one region.

use indexmap::IndexMap;
use rawpmc_linux::source::{Sample, region_of};
use rawpmc_model::report::{Backend, Report};

use super::instrument::{Instrument, Record};

/// A note in every report. Stored reports are recognised by it, so it never changes.
const SIGNATURE: &str = "written by rawpmc sensor (which may replace this file)";

/// Whether `text` is a report of ours, in any of the forms.
pub(super) fn is_report(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| text.contains(SIGNATURE))
}

pub(super) fn report(records: &[&Record], instrument: &Instrument) -> Report {
    let Instrument { choice, columns, .. } = instrument;
    let mut calls: IndexMap<&str, Vec<&Sample>> = IndexMap::new();
    records.iter().for_each(|record| calls.entry(&record.name).or_default().push(&record.sample));
    let backend = if choice.has_hardware() { Backend::Perf } else { Backend::Clock };
    let mut report = Report::of_selection(backend, choice.ring, &choice.selection);
    report.notes.push(SIGNATURE.into());
    let absent = &choice.selection.absent;
    report.regions = calls.iter().map(|(name, samples)| region_of(name, columns, absent, samples)).collect();
    report
}
