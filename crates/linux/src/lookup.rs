//! Looking up the events that a program asks for by name. A program that names none does not link this.

#[cfg(feature = "tables")]
use rawpmc_model::Request;
#[cfg(feature = "tables")]
use rawpmc_model::events::{self, syntax, syntax::Entry};
use rawpmc_model::names::{is_perfs_spelling, is_same_request};
use rawpmc_model::processor::{Cpuid, Processor};
use rawpmc_model::record::Record;
#[cfg(feature = "tables")]
use rawpmc_model::uncore::{self, Plan, Wanted};
use rawpmc_model::{Event, Result, Ring, Selection};

use crate::options::{Options, Where};
#[cfg(feature = "tables")]
use crate::perf::matching_tracepoints;
use crate::topology::Topology;
#[cfg(feature = "tables")]
use crate::uncore::Pmus;

impl Options {
    /// The default options, with the event tables linked if the crate has them.
    pub fn with_tables() -> Self {
        Self {
            resolver: Some(look_up),
            #[cfg(feature = "tables")]
            uncore_planner: Some(plan_uncore),
            ..Self::default()
        }
    }

    /// The part of these options that is left to the cores, and what they ask of the other PMUs.
    #[cfg(feature = "tables")]
    pub fn split_uncore(&self) -> Result<(Self, Wanted)> {
        if !self.names_events() {
            return Ok((self.clone(), Wanted::default()));
        }
        // A lenient caller lists a thread's usual events, and would take the machine's count for the thread's.
        let (cores, wanted) =
            uncore::split(&rawpmc_model::processor::identity(), &self.expanded_request()?, !self.lenient)?;
        Ok((Self { ring: self.ring, ..self.with_request(cores) }, wanted))
    }

    /// The request, with the tracepoints that its wildcards match written out.
    #[cfg(feature = "tables")]
    fn expanded_request(&self) -> Result<Request> {
        let mut request = self.request();
        for list in request.events.iter_mut().filter(|list| list.contains(['*', '?', '['])) {
            let mut entries = syntax::split(list).map(Entry::parse).collect::<Result<Vec<_>>>()?;
            for entry in &mut entries {
                for event in std::mem::take(&mut entry.events) {
                    entry.events.extend(matching_tracepoints(&event)?.unwrap_or(vec![event]));
                }
            }
            *list = Vec::from_iter(entries.iter().map(Entry::text)).join(",");
        }
        Ok(request)
    }
}

#[cfg(feature = "tables")]
fn plan_uncore(options: &Options) -> Result<(Options, Plan)> {
    let (cores, wanted) = options.split_uncore()?;
    Ok((cores, if wanted.is_empty() { Plan::default() } else { Pmus::here().plan(&wanted)? }))
}

fn look_up(options: &Options, place: Where<'_>, ring: Ring) -> Result<Selection> {
    match place {
        Where::SetUp { cpu, record } => match in_record(options, record).filter(|_| ring == record.ring) {
            Some(selection) => Ok(selection),
            // This processor has no probe: `setup` has probed the events, and perf must keep off the CPU.
            None => in_tables(options, Some(&Cpuid::here().processor(cpu, &Topology::HERE.pmus())), ring),
        },
        Where::Core(processor) => in_tables(options, Some(processor), ring),
        Where::NoPmu => in_tables(options, None, ring),
    }
}

#[cfg(feature = "tables")]
fn in_tables(options: &Options, processor: Option<&Processor>, ring: Ring) -> Result<Selection> {
    let select = if options.lenient { events::select_countable } else { events::select };
    select(processor, &Request { ring, ..options.expanded_request()? })
}

#[cfg(not(feature = "tables"))]
fn in_tables(_: &Options, _: Option<&Processor>, _: Ring) -> Result<Selection> {
    Err(crate::options::no_tables())
}

/// The record's own events, if it has every name asked for. This needs no table, and finds events
/// from a table that only `setup` was given.
fn in_record(options: &Options, record: &Record) -> Option<Selection> {
    let find = |name: &str| {
        let event = record.selection.events.iter().find(|event| {
            event.is_called(name) && is_perfs_spelling(&event.name) == is_perfs_spelling(name)
        })?;
        let label = if event.label == event.name { name } else { &event.label };
        Some(Event::new(name, label, event.ring, event.source))
    };
    let mut events: Vec<Event> = Vec::new();
    for name in options.events.iter().flat_map(|list| list.split(',')).map(str::trim) {
        if !events.iter().any(|event| is_same_request(&event.name, name)) {
            events.push(find(name)?);
        }
    }
    let is_plain = options.groups.is_empty() && options.metrics.is_empty() && !options.with_fixed;
    is_plain.then(|| Selection { events, notes: record.selection.notes.clone(), ..Selection::default() })
}
