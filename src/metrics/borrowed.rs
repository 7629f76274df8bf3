//! Counting inside a command that `rawpmc run` measures through perf: see [`Loan`].

use std::fs::File;
use std::sync::Arc;

use rawpmc_linux::options::Options;
use rawpmc_linux::perf::{LentEvent, Loan, Scheduling, Scope, time_enabled};
use rawpmc_model::error::{Error, Result};
use rawpmc_model::event::{Event, Request};
use rawpmc_model::reason::Code;
use rawpmc_model::report::Backend;

use super::outside::cpu_time_so_far;
use super::parts::Parts;
use super::perf;
use super::reads::{Check, OpenEvents, Reads};

/// The loan, unless `options` ask for something else.
pub(super) fn loan_for(options: &Options) -> Option<Loan> {
    if options.names_events() || !matches!(options.backend, None | Some(Backend::Perf)) {
        return None;
    }
    Loan::from_environment().filter(|loan| {
        options.ring.is_none_or(|ring| ring == loan.ring) && (loan.events.is_some() || options.has_tables())
    })
}

pub(super) fn open(loan: &Loan, options: &Options) -> Result<Parts> {
    let Some(lent) = &loan.events else { return open_own(loan, options) };
    let mut parts = Parts::clock(loan.ring, loan.selection.clone())?;
    if !lent.is_empty() {
        let lent = lent.clone();
        parts.backend = Backend::Perf;
        parts.reads = Some(Reads::new(borrow(&lent)?, move || borrow(&lent)));
    }
    parts.hardware_slots = lent.len();
    parts.energy = loan.energy;
    Ok(parts)
}

fn borrow(lent: &[LentEvent]) -> Result<OpenEvents> {
    let missing = || unusable("its descriptors did not reach this process");
    let events = lent.iter().map(LentEvent::borrow).collect::<Option<Vec<_>>>().ok_or_else(missing)?;
    let first = events.iter().flat_map(|event| &event.files).next().ok_or_else(missing)?;
    let company = Company::new(Arc::clone(first));
    Ok(OpenEvents::new(events, Check::Company(company)))
}

fn open_own(loan: &Loan, options: &Options) -> Result<Parts> {
    let events = loan.selection.events.iter().map(|event| event.name.clone()).collect();
    let request = Request { events, tables: loan.tables.clone(), ..Request::default() };
    let (ring, lenient, resolver) = (Some(loan.ring), options.lenient, options.resolver);
    let mut parts = perf::open(&Options { request, ring, lenient, resolver, ..Options::default() })?;
    parts.energy = loan.energy;
    Ok(parts)
}

/// The loan's software events, with the others absent for `reason`.
pub(super) fn without_counters(loan: &Loan, reason: &Error) -> Result<Parts> {
    let mut parts = Parts::clock(loan.ring, loan.selection.clone())?;
    parts.selection.give_up(&Event::is_hardware, reason);
    parts.energy = loan.energy;
    Ok(parts)
}

pub(super) fn unusable(why: &str) -> Error {
    Error::unavailable(format_args!("`rawpmc run` has the counters, and {why}"))
        .with_code(Code::RunHasCounters)
        .with_cure("named regions, for which it makes passes of their own; or rawpmc run -c")
}

/// Tells whether other threads of the command ran during a region. A lent event sums them all, and
/// so does its time, which then grows by more than this thread's own.
#[derive(Debug)]
pub(super) struct Company {
    lent: Arc<File>,
    /// An event of this thread alone, which keeps time by the same clock as the lent one. Where
    /// perf is forbidden, the scheduler's account of the thread stands in.
    own: Option<File>,
    /// In nanoseconds, at the start and at the end.
    everyones_time: [Option<u64>; 2],
    own_time: [Option<u64>; 2],
}

impl Company {
    fn new(lent: Arc<File>) -> Self {
        Self {
            lent,
            own: Scope::this_thread(Scheduling::Shared).open_clock().ok(),
            everyones_time: [None; 2],
            own_time: [None; 2],
        }
    }

    /// The thread's own time is read outermost, so that alone it always has the larger increase.
    pub fn start(&mut self) {
        self.own_time[0] = self.read_own_time();
        self.everyones_time[0] = time_enabled(&self.lent);
    }

    pub fn end(&mut self) {
        self.everyones_time[1] = time_enabled(&self.lent);
        self.own_time[1] = self.read_own_time();
    }

    fn read_own_time(&self) -> Option<u64> {
        self.own.as_ref().map_or_else(cpu_time_so_far, time_enabled)
    }

    /// No time at all means that the event does not follow this thread.
    pub fn was_alone(&self) -> bool {
        let increase = |[start, end]: [Option<u64>; 2]| end?.checked_sub(start?);
        let increases = increase(self.everyones_time).zip(increase(self.own_time));
        increases.is_some_and(|(everyones, own)| (1..=own).contains(&everyones))
    }
}
