//! Counting inside a command that `rawpmc run` measures through perf.
//!
//! `run` opens the events of its pass for each thread that asks. The thread then reads them as it reads its own.

use std::sync::Arc;

use rawpmc_linux::all_threads::link::Link;
use rawpmc_linux::options::Options;
use rawpmc_linux::perf::RunSettings;
use rawpmc_linux::set_up::set_up_cpus;
use rawpmc_model::report::Backend;
use rawpmc_model::{Error, Event, Result};

use super::backend::Opened;
use super::mapped::MappedEvents;
use super::perf;
use super::reads::{OpenEvents, Reads};

/// Whether `options` leave the events and the back end to `run`.
pub(super) fn leaves_choice_to_run(options: &Options) -> bool {
    !options.names_events() && matches!(options.backend, None | Some(Backend::Perf))
}

/// What `run` passed down, unless `options` ask for other events, another ring or another back end.
pub(super) fn settings_for(options: &Options) -> Option<RunSettings> {
    let settings = leaves_choice_to_run(options).then(RunSettings::from_environment)??;
    options.ring.is_none_or(|ring| ring == settings.ring).then_some(settings)
}

/// Gets the events of `settings` from `run`. If it cannot be reached, this opens them by their names.
pub(super) fn open(settings: &RunSettings, options: &Options) -> Result<Opened> {
    let mut opened = match Link::from_environment() {
        _ if !settings.selection.events.iter().any(Event::is_hardware) => {
            Opened::new(Backend::Clock, settings.ring, settings.selection.clone())
        }
        Some(link) => from_run(link, settings).or_else(|error| by_name(settings, options).or(Err(error)))?,
        None => by_name(settings, options)?,
    };
    opened.counting.energy_by_default = settings.energy;
    Ok(opened)
}

fn from_run(link: Link, settings: &RunSettings) -> Result<Opened> {
    let events = link.events()?;
    let mut opened = Opened::new(Backend::Perf, settings.ring, settings.selection.clone());
    opened.counting.hardware_slots = events.len();
    if !set_up_cpus().is_empty() {
        opened.counting.guards.push(Box::new(perf::keep_rdpmc_allowed()?));
    }
    // `prctl` switches only the events that its caller has opened, so these need no watch.
    match MappedEvents::map(events, None) {
        Ok(mapped) => opened.read_with_rdpmc(Arc::new(mapped))?,
        Err(events) => {
            let reopen = move || Ok(OpenEvents::new(link.events()?, None));
            opened.reads = Some(Reads::new(OpenEvents::new(events, None), reopen));
        }
    }
    Ok(opened)
}

fn by_name(settings: &RunSettings, options: &Options) -> Result<Opened> {
    let events = settings.selection.events.iter().map(|event| event.name.clone()).collect();
    let (ring, lenient, resolver) = (Some(settings.ring), options.lenient, options.resolver);
    perf::open(&Options {
        events,
        tables: settings.tables.clone(),
        ring,
        lenient,
        resolver,
        ..Options::default()
    })
}

/// Opens the software events of `settings`, and makes the others absent for `reason`.
pub(super) fn without_counters(settings: &RunSettings, reason: &Error) -> Opened {
    let mut opened = Opened::new(Backend::Clock, settings.ring, settings.selection.clone());
    opened.counting.selection.give_up(&Event::is_hardware, reason);
    opened.counting.energy_by_default = settings.energy;
    opened
}
