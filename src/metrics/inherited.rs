//! Counting inside a command that `rawpmc run` measures through perf.
//!
//! The command inherits `run`'s events, which a [`Loan`] describes.

use std::sync::Arc;

use rawpmc_linux::options::Options;
use rawpmc_linux::perf::{LentEvent, Loan};
use rawpmc_model::error::{Error, Result};
use rawpmc_model::event::Event;
use rawpmc_model::reason::Code;
use rawpmc_model::report::Backend;

use super::backend::Opened;
use super::other_threads::OtherThreadsCheck;
use super::perf;
use super::reads::{Check, OpenEvents, Reads};

/// What `run` passed down, unless `options` ask for other events, another ring or another back end.
pub(super) fn loan_for(options: &Options) -> Option<Loan> {
    if options.names_events() || !matches!(options.backend, None | Some(Backend::Perf)) {
        return None;
    }
    Loan::from_environment().filter(|loan| {
        options.ring.is_none_or(|ring| ring == loan.ring) && (loan.events.is_some() || options.has_tables())
    })
}

/// Reads the events that `run` passed down. If it passed only their names, this opens them anew.
pub(super) fn open(loan: &Loan, options: &Options) -> Result<Opened> {
    let mut opened = match loan.events.clone() {
        None => open_by_name(loan, options)?,
        Some(events) if events.is_empty() => Opened::new(Backend::Clock, loan.ring, loan.selection.clone()),
        Some(events) => {
            let mut opened = Opened::new(Backend::Perf, loan.ring, loan.selection.clone());
            opened.counting.hardware_slots = events.len();
            opened.reads = Some(Reads::new(borrow(&events)?, move || borrow(&events)));
            opened
        }
    };
    opened.counting.energy_by_default = loan.energy;
    Ok(opened)
}

fn borrow(lent: &[LentEvent]) -> Result<OpenEvents> {
    let missing = || unusable("its descriptors did not reach this process");
    let events = lent.iter().map(LentEvent::borrow).collect::<Option<Vec<_>>>().ok_or_else(missing)?;
    let first = events.iter().flat_map(|event| &event.files).next().ok_or_else(missing)?;
    let check = OtherThreadsCheck::new(Arc::clone(first));
    Ok(OpenEvents::new(events, Check::OtherThreads(check)))
}

fn open_by_name(loan: &Loan, options: &Options) -> Result<Opened> {
    let events = loan.selection.events.iter().map(|event| event.name.clone()).collect();
    let (ring, lenient, resolver) = (Some(loan.ring), options.lenient, options.resolver);
    perf::open(&Options {
        events,
        tables: loan.tables.clone(),
        ring,
        lenient,
        resolver,
        ..Options::default()
    })
}

/// Opens the loan's software events, and makes the others absent for `reason`.
pub(super) fn without_counters(loan: &Loan, reason: &Error) -> Opened {
    let mut opened = Opened::new(Backend::Clock, loan.ring, loan.selection.clone());
    opened.counting.selection.give_up(&Event::is_hardware, reason);
    opened.counting.energy_by_default = loan.energy;
    opened
}

pub(super) fn unusable(why: &str) -> Error {
    Error::from(Code::RunHasCounters.because(format_args!("`rawpmc run` has the counters, and {why}")))
        .with_cure("named regions, for which it makes passes of their own; or rawpmc run -c")
}
