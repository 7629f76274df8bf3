//! Opening the `perf` back end for the calling thread, and turning its pages' readings into counts.

use nix::unistd::gettid;

use super::parts::{Counters, Parts};
use super::sample::{Condition, Sample, longest_region};
use crate::error::{Error, Result};
use crate::event::Absent;
use crate::options::Options;
use crate::perf::{Choice, Event, Scheduling, Scope, Tallies, no_pmu};
use crate::report::Backend;
use crate::sys::reader::{Program, Reading};
use crate::{affinity, record};

pub(super) fn open(options: &Options) -> Result<Parts> {
    let mut choice = Choice::new(options, &affinity::allowed(gettid())?)?;
    if choice.kinds.is_empty() && !options.names_events() {
        return Err(no_pmu());
    }
    let set_up = choice.cpus_to_avoid();
    // `rdpmc` may be on only because of the set-up.
    let lock = set_up.is_some().then(record::lock_for_reading).transpose()?;
    let confinement = set_up.map(|set_up| affinity::avoid(gettid(), set_up)).transpose()?;
    let events = open_hardware(&mut choice)?;

    let mut parts = Parts::clock(choice.ring, choice.selection)?;
    parts.backend = Backend::Perf;
    parts.slots = (0..events.len()).collect();
    parts.hardware_slots = events.len();
    parts.holds.confinements.extend(confinement);
    parts.holds.files.extend(lock);
    let pinned = events.iter().all(|event| event.scope.scheduling == Scheduling::Pinned);
    let files_of = |kind: usize| events.iter().map(|event| &*event.files[kind]).collect();
    let sets: Vec<Vec<_>> = (0..choice.kinds.len()).map(files_of).collect();
    match pinned.then(|| Program::perf(&sets, choice.is_partial || sets.len() > 1)).flatten() {
        Some((program, width)) => {
            parts.program = program;
            parts.sees_switches = true;
            parts.counters = Counters::Mapped(MappedEvents { events, mask: u64::MAX >> (64 - width) });
        }
        None => parts.reads = events.into_iter().map(Tallies::new).collect(),
    }
    Ok(parts)
}

/// Pinned events are exact, and need no times from their pages. If there are too few counters for
/// that, events that were asked for take turns, and default ones give way.
fn open_hardware(choice: &mut Choice) -> Result<Vec<Event>> {
    let hardware = || choice.selection.events.iter().filter(|event| event.is_hardware());
    let open_all = |scheduling| hardware().map(move |event| (event, Scope::this_thread(scheduling)));
    let open = |(event, scope)| Event::open(choice, event, scope);
    if choice.insists {
        if choice.kinds.len() == 1 || choice.fits_every_kind() {
            let events = open_all(Scheduling::Pinned).map(open).collect::<Result<Vec<_>>>()?;
            if events.iter().all(Event::has_missed_nothing) {
                return Ok(events);
            }
        }
        return open_all(Scheduling::Shared).map(open).collect();
    }
    let (mut events, mut refusals) = (Vec::new(), Vec::new());
    for (wanted, scope) in open_all(Scheduling::Pinned) {
        match open((wanted, scope)) {
            Ok(event) if event.has_missed_nothing() => events.push(event),
            Ok(_) => refusals.push((wanted.name.clone(), no_counter_left())),
            Err(error) => refusals.push((wanted.name.clone(), error)),
        }
    }
    if events.is_empty() && !refusals.is_empty() {
        return Err(refusals.swap_remove(0).1);
    }
    for (name, error) in refusals {
        choice.selection.events.retain(|event| event.name != name);
        choice.selection.absent.push(Absent { name, reason: error.one_line() });
    }
    Ok(events)
}

pub(super) fn no_counter_left() -> Error {
    Error::unavailable("perf had no counter to spare")
        .with_cure("fewer events, stopping other users of perf, or sudo sysctl kernel.nmi_watchdog=0")
}

/// Pinned events that the routine reads through their pages.
#[derive(Debug)]
pub(super) struct MappedEvents {
    events: Vec<Event>,
    /// The counters' width.
    mask: u64,
}

impl MappedEvents {
    /// Fills in the hardware slots.
    #[inline]
    pub fn judge(&self, start: &Reading, end: &Reading, sample: &mut Sample) -> Condition {
        match start.refusal().or(end.refusal()) {
            Some(0) => return Condition::Unreadable,
            Some(_) => return Condition::Evicted,
            None => {}
        }
        // Not sign extension, as the header has it: after a `read`, the kernel computes `offset` from
        // a value that it did not extend, so a total is right only modulo the width.
        let total = |reading: &Reading, slot: usize| reading.offsets[slot].wrapping_add(reading.counts[slot]);
        for slot in 0..self.events.len() {
            sample.counts[slot] = total(end, slot).wrapping_sub(total(start, slot)) & self.mask;
        }
        if sample.ticks > longest_region(self.mask) {
            return Condition::Overlong;
        }
        if (start.token, start.place) == (end.token, end.place) {
            Condition::Clean
        } else {
            self.after_switch()
        }
    }

    /// The pages do not show what happened on another kind of core in between. What could have gone
    /// wrong there leaves a lasting trace, so asking now is soon enough.
    #[cold]
    fn after_switch(&self) -> Condition {
        let is_whole =
            |event: &Event| (event.files.len() == 1 && !event.is_partial) || event.has_missed_nothing();
        if self.events.iter().all(is_whole) { Condition::Switched } else { Condition::Evicted }
    }
}
