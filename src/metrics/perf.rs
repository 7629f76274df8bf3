//! Opening the `perf` back end for the calling thread.

use std::any::Any;
use std::cell::RefCell;
use std::sync::{Arc, Weak};

use nix::unistd::gettid;
use rawpmc_linux::affinity;
use rawpmc_linux::all_threads::link::{Link, Question};
use rawpmc_linux::options::Options;
use rawpmc_linux::perf::{Choice, EnableWatch, OpenEvent, PrctlWatch, Scheduling, Scope, no_pmu};
use rawpmc_model::report::Backend;
use rawpmc_model::{Code, Encoding, Error, Event, Result, Ring};
use rawpmc_read::set_up::lock_for_reading;

use super::backend::Opened;
use super::mapped::MappedEvents;
use super::reads::{OpenEvents, Reads};

/// For each hardware event and each kind of core, what perf is asked to count.
type Wanted = Vec<(u32, Option<Encoding>, Ring)>;
/// The hardware events that got no counter, by their place among the hardware events, and why.
type Refusals = Vec<(usize, Error)>;

thread_local! {
    /// The thread's mapped events. Readers of the same events share them, or nested readers would soon
    /// use up the counters.
    static MAPPED: RefCell<Vec<(Wanted, Refusals, Weak<MappedEvents>)>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn open(options: &Options) -> Result<Opened> {
    open_choice(choose(options)?)
}

/// Resolves `options` for the calling thread.
pub(super) fn choose(options: &Options) -> Result<Choice> {
    let choice = Choice::new(options, &affinity::allowed(gettid())?)?;
    if choice.kinds.is_empty() && !options.names_events() { Err(no_pmu()) } else { Ok(choice) }
}

pub(super) fn open_choice(mut choice: Choice) -> Result<Opened> {
    let set_up = choice.cpus_to_avoid();
    let lock = set_up.is_some().then(keep_rdpmc_allowed).transpose()?;
    let confinement = set_up.map(|set_up| affinity::avoid(gettid(), set_up)).transpose()?;
    let (access, refusals) = open_or_share(&choice)?;
    let names: Vec<String> = hardware(&choice).map(|event| event.name.clone()).collect();
    for (index, error) in &refusals {
        choice.selection.give_up(&|event| event.name == names[*index], error);
    }

    let mut opened = Opened::new(Backend::Perf, choice.ring, choice.selection.clone());
    opened.counting.hardware_slots = hardware(&choice).count();
    opened.counting.guards.push(Box::new((lock, confinement)));
    match access {
        Access::Rdpmc(mapped) => opened.read_with_rdpmc(mapped)?,
        Access::SystemCall(events) => opened.reads = reads(events, choice)?,
    }
    Ok(opened)
}

/// A set-up may be all that allows `rdpmc`. This lock keeps `rawpmc reset` from forbidding it.
pub(super) fn keep_rdpmc_allowed() -> Result<impl Any> {
    lock_for_reading().map_err(|refusal| rawpmc_read::Error { cpu: 0, refusal }.into())
}

fn hardware(choice: &Choice) -> impl Iterator<Item = &Event> {
    choice.selection.events.iter().filter(|event| event.is_hardware())
}

/// How the hardware events are read.
enum Access {
    Rdpmc(Arc<MappedEvents>),
    SystemCall(Vec<OpenEvent>),
}

fn open_or_share(choice: &Choice) -> Result<(Access, Refusals)> {
    let on_each_kind = |event: &'_ Event| {
        let kinds = choice.kinds.iter();
        kinds.map(|kind| (kind.group.perf_type, kind.encoding(&event.name), event.ring)).collect::<Wanted>()
    };
    let wanted: Wanted = hardware(choice).flat_map(on_each_kind).collect();
    let find = |mapped: &RefCell<Vec<(Wanted, Refusals, Weak<MappedEvents>)>>| {
        mapped.borrow_mut().retain(|(.., events)| events.strong_count() > 0);
        mapped.borrow().iter().find_map(|(known, refusals, events)| {
            let will_do = *known == wanted && (refusals.is_empty() || !choice.insists);
            let events = events.upgrade().filter(|events| will_do && events.has_missed_nothing())?;
            Some((Access::Rdpmc(events), refusals.clone()))
        })
    };
    // The list may be destroyed already, if the thread is ending.
    if let Ok(Some(found)) = MAPPED.try_with(find) {
        return Ok(found);
    }
    let (events, refusals) = open_hardware(choice)?;
    let pinned = events.iter().filter(|event| event.scope.scheduling == Scheduling::Pinned).count();
    if let Some(run) = Link::from_environment().filter(|_| pinned > 0) {
        // If `run` cannot be told, it notices that its events were displaced, and marks its total.
        let _ = run.ask::<()>(Question::HasPinned(pinned));
    }
    let Some(watch) = EnableWatch::open() else { return Ok((Access::SystemCall(events), refusals)) };
    let events = match MappedEvents::map(events, Some(watch)) {
        Ok(mapped) => Arc::new(mapped),
        Err(events) => return Ok((Access::SystemCall(events), refusals)),
    };
    let entry = (wanted, refusals.clone(), Arc::downgrade(&events));
    let _ = MAPPED.try_with(|mapped| mapped.borrow_mut().push(entry));
    Ok((Access::Rdpmc(events), refusals))
}

fn reads(events: Vec<OpenEvent>, choice: Choice) -> Result<Option<Reads>> {
    let Some(scheduling) = events.first().map(|event| event.scope.scheduling) else { return Ok(None) };
    let watched = |events| Ok(OpenEvents::new(events, Some(PrctlWatch::open()?)));
    Ok(Some(Reads::new(watched(events)?, move || watched(open_all(&choice, scheduling)?))))
}

/// Pins the events to counters where it can, which makes their counts exact. If there are too few counters,
/// events that were asked for by name are multiplexed, and default events are left out.
fn open_hardware(choice: &Choice) -> Result<(Vec<OpenEvent>, Refusals)> {
    if !choice.insists {
        return open_what_fits(choice);
    }
    if choice.kinds.len() == 1 || choice.leaves_free(0) {
        let events = open_all(choice, Scheduling::Pinned)?;
        if events.iter().all(OpenEvent::has_missed_nothing) {
            return Ok((events, Vec::new()));
        }
    }
    Ok((open_all(choice, Scheduling::Shared)?, Vec::new()))
}

fn open_all(choice: &Choice, scheduling: Scheduling) -> Result<Vec<OpenEvent>> {
    hardware(choice).map(|wanted| OpenEvent::open(choice, wanted, Scope::this_thread(scheduling))).collect()
}

fn open_what_fits(choice: &Choice) -> Result<(Vec<OpenEvent>, Refusals)> {
    let (mut events, mut refusals) = (Vec::new(), Refusals::new());
    for (index, wanted) in hardware(choice).enumerate() {
        match OpenEvent::open(choice, wanted, Scope::this_thread(Scheduling::Pinned)) {
            Ok(event) if event.has_missed_nothing() => events.push(event),
            outcome => refusals.push((index, outcome.err().unwrap_or_else(no_counter_left))),
        }
    }
    match refusals.first() {
        Some((_, error)) if events.is_empty() => Err(error.clone()),
        _ => Ok((events, refusals)),
    }
}

pub(super) fn no_counter_left() -> Error {
    Error::unavailable("perf had no counter to spare")
        .with_code(Code::NoCounter)
        .with_cure("fewer events, stopping other users of perf, or sudo sysctl kernel.nmi_watchdog=0")
}
