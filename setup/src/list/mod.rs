//! What a table offers, as plain data for each output format.

mod metrics;
mod render;
mod uncore;

use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexSet;
pub(crate) use metrics::metrics;
use rawpmc_model::events::format::{Definition, Group};
use rawpmc_model::events::values::CounterSet;
use rawpmc_model::events::{
    Expanded, Needs, Table, description_of, model_name, processor_named, software_events,
};
use rawpmc_model::processor;
use rawpmc_model::processor::Processor;
use rawpmc_model::{Event, Formula, Request};
pub(crate) use render::{models, render};
use serde::Serialize;
pub(crate) use uncore::uncore;

use crate::output::tell;

/// The table of `model`, or those of this machine's kinds of core.
pub(crate) fn tables(model: Option<&str>, files: &[PathBuf]) -> Result<Vec<Table>> {
    let processors = match (model, rawpmc_linux::perf::core_groups()) {
        (Some(model), _) => vec![Some(processor_named(model, files)?)],
        (None, groups) if groups.is_empty() => {
            tell(
                "note: this machine shows no performance counters, so only its software events can be counted",
            );
            vec![processor_named(&model_name(&processor::identity()), files).ok()]
        }
        (None, groups) => groups.into_iter().map(|group| Some(on_any_back_end(group.processor))).collect(),
    };
    processors.iter().map(|processor| Ok(Table::load(processor.as_ref(), files)?)).collect()
}

fn on_any_back_end(mut processor: Processor) -> Processor {
    processor.pmu.iter_mut().for_each(|pmu| pmu.is_through_perf = false);
    processor
}

/// Words to look for. A `*` separates them too, so that a shell-style pattern finds what it means.
pub(crate) struct Pattern(Vec<String>);

impl Pattern {
    pub(crate) fn new(words: &[String]) -> Self {
        Self(words.join(" ").to_lowercase().replace('*', " ").split_whitespace().map(Into::into).collect())
    }

    fn matches<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> bool {
        let text = texts.into_iter().collect::<Vec<_>>().join(" ").to_lowercase();
        self.0.iter().all(|word| text.contains(word))
    }
}

#[derive(Serialize)]
pub(crate) struct Listing {
    table: String,
    events: Vec<EventRow>,
    groups: Vec<GroupRow>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum EventKind {
    Portable,
    Perf,
    Software,
    #[default]
    Native,
}

#[derive(Default, Serialize)]
struct EventRow {
    name: String,
    kind: EventKind,
    aliases: Vec<String>,
    config: Option<String>,
    /// The second registers, of which it needs one.
    msr: Vec<String>,
    msr_value: Option<String>,
    counters: String,
    constraints: Vec<String>,
    /// Why it cannot be counted.
    unavailable: Option<String>,
    description: String,
}

#[derive(Serialize)]
struct GroupRow {
    name: String,
    description: String,
    events: IndexSet<String>,
    metrics: Vec<Formula>,
}

impl Listing {
    pub(crate) fn of(table: &Table, pattern: &Pattern) -> Self {
        let origin =
            |name| if table.portable(name).is_some() { EventKind::Portable } else { EventKind::Native };
        let own = table.events().map(|(name, event)| (origin(name), name, event));
        let hardware = own.chain(table.generic_events().map(|(name, event)| (EventKind::Perf, name, event)));
        let hardware =
            hardware.filter_map(|(kind, name, event)| EventRow::hardware(table, kind, name, event));
        let mut events: Vec<_> = hardware.chain(software_events().map(EventRow::software)).collect();
        for event in &mut events {
            event.aliases = table.aliases_of(&event.name).map(Into::into).collect();
        }
        events.retain(|it| {
            pattern.matches([&it.name, &it.description].into_iter().chain(&it.aliases).map(|s| &**s))
        });
        events.sort_by_key(|event| event.kind);
        let groups = table.groups().filter_map(|(name, group)| GroupRow::of(table, name, group));
        let groups = groups.filter(|group| {
            let metrics = group.metrics.iter().map(|metric| metric.name.as_str());
            pattern.matches([&*group.name, &group.description].into_iter().chain(metrics))
        });
        Self { table: table.name().into(), events, groups: groups.collect() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.events.is_empty() && self.groups.is_empty()
    }
}

impl EventRow {
    fn software(Event { name, label: description, .. }: Event) -> Self {
        Self { name, description, kind: EventKind::Software, ..Self::default() }
    }

    /// `None` for one of our own names that means nothing on this core.
    fn hardware(table: &Table, kind: EventKind, name: &str, event: &Definition) -> Option<Self> {
        let portable = table.portable(name).filter(|_| kind == EventKind::Portable);
        let description =
            event.description.as_ref().or(portable.map(|it| &it.description)).or(event.label.as_ref());
        let mut row = Self {
            name: name.into(),
            kind,
            description: description.map(String::as_str).or(description_of(name)).unwrap_or_default().into(),
            constraints: event.deprecated.then(|| "deprecated".into()).into_iter().collect(),
            ..Self::default()
        };
        match table.availability(name) {
            Ok(resolved) => row.add_needs(&resolved.needs?, resolved.errata),
            Err(_) if portable.is_some() || event.only_as.is_some() => return None,
            Err(reason) => row.unavailable = Some(reason),
        }
        Some(row)
    }

    fn add_needs(&mut self, needs: &Needs, errata: Option<String>) {
        let encoding = needs.encoding();
        self.config = (needs.general != 0).then(|| format!("{:#x}", encoding.config));
        self.msr =
            needs.choices.iter().filter_map(|choice| Some(format!("{:#x}", choice.extra?.0))).collect();
        self.msr_value = encoding.extra.map(|value| format!("{value:#x}"));
        let fixed = needs.fixed.map(|index| format!("fixed{index}"));
        let general = (needs.general != 0).then(|| format!("gp{}", CounterSet(needs.general)));
        self.counters = fixed.into_iter().chain(general).collect::<Vec<_>>().join(" ");
        let flags = [
            (needs.alone, "alone"),
            (needs.merged, "even and next counter"),
            (needs.leaks, "leaks across SMT"),
        ];
        self.constraints.extend(flags.iter().filter(|(set, _)| *set).map(|&(_, words)| words.into()));
        self.constraints.extend(errata.map(|errata| format!("errata {errata}")));
    }
}

impl GroupRow {
    /// `None` if this core has none of its events.
    fn of(table: &Table, name: &str, group: &Group) -> Option<Self> {
        let expanded = table.group(name, &Request::default()).inspect_err(|error| {
            if error.kind() == rawpmc::ErrorKind::InvalidInput {
                tell(format_args!("note: {error}"));
            }
        });
        let Expanded { events, metrics, .. } = expanded.ok()?;
        let (metrics, needed): (Vec<_>, Vec<_>) =
            metrics.into_iter().map(|it| (it.formula, it.events)).unzip();
        let names = events.into_iter().chain(needed.concat()).map(|resolved| resolved.event.name);
        let events = names.collect();
        Some(Self { name: name.into(), description: group.description.clone(), events, metrics })
    }
}
