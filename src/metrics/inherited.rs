//! Counting inside a command that `rawpmc run` measures through perf.
//!
//! The command inherits `run`'s events, which the [`RunSettings`] describe.

use std::sync::Arc;

use rawpmc_linux::options::Options;
use rawpmc_linux::perf::{InheritedEvent, RunSettings};
use rawpmc_model::report::Backend;
use rawpmc_model::{Code, Error, Event, Result};

use super::backend::Opened;
use super::other_threads::OtherThreadsCheck;
use super::perf;
use super::reads::{Check, OpenEvents, Reads};

/// What `run` passed down, unless `options` ask for other events, another ring or another back end.
pub(super) fn settings_for(options: &Options) -> Option<RunSettings> {
    if options.names_events() || !matches!(options.backend, None | Some(Backend::Perf)) {
        return None;
    }
    RunSettings::from_environment().filter(|settings| {
        options.ring.is_none_or(|ring| ring == settings.ring)
            && (settings.events.is_some() || options.has_tables())
    })
}

/// Reads the events that `run` passed down. If it passed only their names, this opens them anew.
pub(super) fn open(settings: &RunSettings, options: &Options) -> Result<Opened> {
    let mut opened = match settings.events.clone() {
        None => open_by_name(settings, options)?,
        Some(events) if events.is_empty() => {
            Opened::new(Backend::Clock, settings.ring, settings.selection.clone())
        }
        Some(events) => {
            let mut opened = Opened::new(Backend::Perf, settings.ring, settings.selection.clone());
            opened.counting.hardware_slots = events.len();
            opened.reads = Some(Reads::new(duplicate(&events)?, move || duplicate(&events)));
            opened
        }
    };
    opened.counting.energy_by_default = settings.energy;
    Ok(opened)
}

fn duplicate(inherited: &[InheritedEvent]) -> Result<OpenEvents> {
    let missing = || unusable("its descriptors did not reach this process");
    let events =
        inherited.iter().map(InheritedEvent::duplicate).collect::<Option<Vec<_>>>().ok_or_else(missing)?;
    let first = events.iter().flat_map(|event| &event.files).next().ok_or_else(missing)?;
    let check = OtherThreadsCheck::new(Arc::clone(first));
    Ok(OpenEvents::new(events, Check::OtherThreads(check)))
}

fn open_by_name(settings: &RunSettings, options: &Options) -> Result<Opened> {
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

pub(super) fn unusable(why: &str) -> Error {
    Error::from(Code::RunHasCounters.because(format_args!("`rawpmc run` has the counters, and {why}")))
        .with_cure("named regions, for which it makes passes of their own; or rawpmc run -c")
}
