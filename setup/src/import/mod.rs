//! From the JSON of Intel's perfmon or Linux's pmu-events to a table.

mod convert;
mod render;
mod target;
mod vendor;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rawpmc_model::events::format::check_event_name;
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
    let list = vendor::read(path)?;
    let mut events = BTreeMap::new();
    for entry in core_events(&list.entries, options.kind, path)? {
        let name = entry.name();
        let place = || format!("{}: event `{name}`", entry.file.display());
        check_event_name(name).map_err(anyhow::Error::msg).with_context(place)?;
        let event = convert::definition(entry, options.with_descriptions).with_context(place)?;
        let earlier = events.insert(name.to_ascii_lowercase(), (name, event));
        ensure!(earlier.is_none(), "{}: it is listed twice", place());
    }
    // AMD's lists name no counters.
    let target = Processors::of(path, options, list.entries.iter().any(|entry| entry.has("Counter")))?;
    let file_name = target.file_name.clone();
    let source = options.source.map_or_else(|| file_name + &list.version, str::to_owned);
    let notes = target.warning().into_iter().collect();
    Ok(Imported { text: render::table(&target, &source, events.into_values()), notes })
}

/// Leaves out metrics, uncore events, and the events of other kinds of core.
fn core_events<'a>(entries: &'a [Entry], kind: Option<Kind>, path: &Path) -> Result<Vec<&'a Entry>> {
    let events = || entries.iter().filter(|entry| !entry.name().is_empty());
    let is_hybrid = events().any(|event| event.unit().starts_with("cpu_"));
    if is_hybrid && kind.is_none() {
        bail!("{} is for more than one kind of core\n  try: --kind core, then --kind atom", path.display());
    }
    let own_unit = kind.map(|kind| format!("cpu_{}", kind.name()));
    let is_core =
        |event: &&Entry| matches!(event.unit().as_str(), "" | "cpu") || Some(event.unit()) == own_unit;
    let events: Vec<_> = events().filter(is_core).collect();
    ensure!(
        !events.is_empty(),
        "{} has no core events\n  try: a file such as skylake_core.json, or a directory such as pmu-events/arch/x86/amdzen4",
        path.display()
    );
    Ok(events)
}
