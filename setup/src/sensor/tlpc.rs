//! Reports in TLPC-sensor's layout.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use rawpmc_linux::perf::{Count, took_turns};
use rawpmc_linux::probe;
use rawpmc_linux::source::Sample;
use rawpmc_model::report::text::plural;
use rawpmc_model::{Event, Reason};
use serde_json::json;

use super::instrument::{Instrument, Record};
use crate::results::TLPC_ENERGY_KEY as ENERGY_KEY;

const UNITS_PER_JOULE: f64 = (1_u64 << 32) as f64;

/// One line of a record, and what the layout has no room to say of it.
struct Entry<'a> {
    key: &'a str,
    value: Option<u64>,
    doubt: Option<String>,
}

/// Gives the text of `records`, and the warnings that go with them.
pub(super) fn render(records: &[&Record], instrument: &Instrument) -> (String, Vec<String>) {
    let mut doubts: IndexMap<(&str, String), u64> = IndexMap::new();
    let (mut text, mut comma) = (String::from("{"), "");
    for (record, name) in records.iter().zip(distinct(records.iter().map(|record| &record.name[..]))) {
        let lines = entries(&record.sample, instrument).map(|Entry { key, value, doubt }| {
            doubt.into_iter().for_each(|doubt| *doubts.entry((key, doubt)).or_default() += 1);
            format!("\n\t\t{}:{}", json!(key), json!(value))
        });
        text += &format!("{comma}\n\t{}: {{{}\n\t}}", json!(name), Vec::from_iter(lines).join(","));
        comma = ",";
    }
    let warning = |((key, doubt), count)| format!("{key} in {}: {doubt}", plural(count, "record"));
    (text + "\n}", doubts.into_iter().map(warning).collect())
}

/// Whether `text` begins as every report does.
pub(super) fn is_report(text: &[u8]) -> bool {
    let mut lines = text.split(|&byte| byte == b'\n');
    let first_key = format!("\t\t\"{ENERGY_KEY}\":");
    lines.next() == Some(b"{") && lines.nth(1).is_some_and(|line| line.starts_with(first_key.as_bytes()))
}

fn entries<'a>(sample: &'a Sample, instrument: &'a Instrument) -> impl Iterator<Item = Entry<'a>> {
    let events = instrument.keys.iter().map(|key| {
        let count = key
            .column
            .as_ref()
            .ok()
            .map(|&it| exact(&instrument.columns[it].event, sample.counts[it], sample));
        let doubt =
            count.as_ref().and_then(|count| count.as_ref().err()).map(|why| format!("null, since {why}"));
        Entry { key: &key.name, value: count.and_then(Result::ok), doubt }
    });
    [energy(sample, instrument)].into_iter().chain(events)
}

/// The layout cannot mark a count, so it gets only those that are exact and beyond doubt.
fn exact(event: &Event, count: Count, sample: &Sample) -> Result<u64, Reason> {
    match (&sample.withheld, count) {
        (Some(reason), _) => Err(reason.clone()),
        (None, Count::Exact(count)) => {
            probe::first_doubt([(event, count)]).map_or(Ok(count), |it| Err(it.into()))
        }
        (None, _) => Err(took_turns().into()),
    }
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the range is checked")]
fn energy(sample: &Sample, instrument: &Instrument) -> Entry<'static> {
    let units = |joules: f64| (joules * UNITS_PER_JOULE).round();
    let (totals, package) = (sample.shared.energy.as_ref(), &instrument.first_package);
    // `all_packages` is `None` if a counter may have wrapped unseen.
    let (value, doubt) = match totals.and_then(|totals| totals.all_packages().and(totals.get(package))) {
        Some(energy) if units(energy.joules) < u64::MAX as f64 => {
            (Some(units(energy.joules) as u64), energy.mark())
        }
        _ if instrument.why_no_energy().is_some() => (None, None),
        _ if totals.is_some_and(|totals| totals.below_resolution(package).is_some()) => {
            (None, Some("null, since RAPL needs 10 ms".into()))
        }
        _ => (None, Some("null, since its counter stood still, was reset or may have wrapped".into())),
    };
    Entry { key: ENERGY_KEY, value, doubt }
}

/// Parsers keep one member of each name, so a repeat becomes `name#2`, or the next number that is free.
fn distinct<'a>(names: impl Iterator<Item = &'a str> + Clone) -> impl Iterator<Item = String> {
    let given: HashSet<&str> = names.clone().collect();
    let mut last_numbers: HashMap<&str, u64> = HashMap::new();
    names.map(move |name| {
        let number = last_numbers.entry(name).or_default();
        loop {
            *number += 1;
            let key = if *number == 1 { name.into() } else { format!("{name}#{number}") };
            if *number == 1 || !given.contains(&key[..]) {
                return key;
            }
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_repeated_name_takes_no_key_that_a_client_chose() {
        let keys: Vec<_> = super::distinct(["a", "a", "a#2", "a#2", "a"].into_iter()).collect();
        assert_eq!(keys, ["a", "a#3", "a#2", "a#2#2", "a#4"]);
    }
}
