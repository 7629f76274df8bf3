//! From the JSON of Intel's perfmon or Linux's pmu-events, or from a group of LIKWID's, to a table.

mod convert;
mod intel_metrics;
mod likwid;
mod linux_metrics;
mod metrics;
mod notation;
mod render;
mod target;
mod vendor;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rawpmc_model::events::format::{Lack, check_event_name};
use target::Processors;
use vendor::Entry;

/// A kind of core in Linux's list for a hybrid processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Kind {
    Core,
    Atom,
    Lowpower,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Atom => "atom",
            Self::Lowpower => "lowpower",
        }
    }
}

pub(crate) struct ImportOptions<'a> {
    pub(crate) kind: Option<Kind>,
    pub(crate) models: &'a [String],
    pub(crate) source: Option<&'a str>,
    pub(crate) with_descriptions: bool,
}

pub(crate) struct Imported {
    pub(crate) text: String,
    pub(crate) notes: Vec<String>,
}

pub(crate) fn import(path: &Path, options: &ImportOptions<'_>) -> Result<Imported> {
    // A pipe can be read only once, so it is left to the reader of the vendors' lists, as is a faulty file.
    let text = path.is_file().then(|| vendor::text_of(path).ok()).flatten();
    if let Some(text) = text.filter(|text| likwid::is_group(text)) {
        return likwid::import(path, &text, options);
    }
    let list = vendor::read(path)?;
    let (core_events, metrics) = events_and_metrics(&list.entries, options.kind, path)?;
    let metrics = metrics::convert(&list.entries, &metrics, options.with_descriptions)?;
    let mut events = BTreeMap::new();
    for entry in core_events {
        let name = entry.name();
        let place = || format!("{}: event `{name}`", entry.file.display());
        check_event_name(name).map_err(anyhow::Error::msg).with_context(place)?;
        let event = convert::definition(entry, options.with_descriptions).with_context(place)?;
        let earlier = events.insert(name.to_ascii_lowercase(), (name, event));
        ensure!(earlier.is_none(), "{}: it is listed twice", place());
    }
    // AMD's lists have neither field.
    let is_intels = list.entries.iter().any(|entry| entry.has("Counter") || entry.has("LegacyName"));
    let target = Processors::of(path, options, is_intels)?;
    let file_name = target.file_name.clone();
    let source = options.source.map_or_else(|| file_name + &list.version, str::to_owned);
    let unread = metrics.values().filter(|(_, metric)| metric.needs == Some(Lack::Notation));
    let unread =
        unread.map(|(name, _)| format!("the metric {name} will be absent: its formula could not be read"));
    let notes = target.warning().into_iter().chain(unread).collect();
    let text =
        render::table(&target, &source, events.into_values()) + &render::metrics(metrics.into_values())?;
    Ok(Imported { text, notes })
}

/// The core events and the metrics, without those of other kinds of core.
fn events_and_metrics<'a>(
    entries: &'a [Entry],
    kind: Option<Kind>,
    path: &Path,
) -> Result<(Vec<&'a Entry>, Vec<&'a Entry>)> {
    if kind.is_none() && entries.iter().any(|entry| entry.unit().starts_with("cpu_")) {
        bail!("{} is for more than one kind of core\n  try: --kind core, then --kind atom", path.display());
    }
    let own_unit = kind.map(|kind| format!("cpu_{}", kind.name()));
    let ours =
        || entries.iter().filter(|entry| !entry.unit().starts_with("cpu_") || Some(entry.unit()) == own_unit);
    let events: Vec<_> = ours().filter(|entry| !entry.name().is_empty() && entry.is_of_a_core()).collect();
    let metrics: Vec<_> = ours().filter(|entry| !entry.metric_name().is_empty()).collect();
    ensure!(
        !events.is_empty() || !metrics.is_empty(),
        "{} has no core events or metrics\n  try: a file such as skylake_core.json, or a directory such as pmu-events/arch/x86/amdzen4",
        path.display()
    );
    Ok((events, metrics))
}
