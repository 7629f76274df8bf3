//! Opening the `perf` back end for the calling thread, and turning its pages' readings into counts.

use std::mem;
use std::sync::Arc;

use nix::unistd::gettid;

use super::parts::{Counters, Parts};
use super::sample::{Condition, Sample, longest_region};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::perf::{Choice, Event, Scheduling, Scope, Tallies, no_pmu};
use crate::report::Backend;
use crate::sys::boxed::Boxed;
use crate::sys::event_pages::EventPages;
use crate::sys::reader::{Program, Reading};
use crate::{affinity, record};

pub(super) fn open(options: &Options) -> Result<Boxed<Parts>> {
    let mut choice = Boxed::new(Choice::new(options, &affinity::allowed(gettid())?)?);
    if choice.kinds.is_empty() && !options.names_events() {
        return Err(no_pmu());
    }
    let set_up = choice.cpus_to_avoid();
    // `rdpmc` may be on only because of the set-up.
    let lock = set_up.is_some().then(record::lock_for_reading).transpose()?;
    let confinement = set_up.map(|set_up| affinity::avoid(gettid(), set_up)).transpose()?;
    let events = open_hardware(&mut choice)?;

    let mut parts = Parts::clock(choice.ring, Boxed::new(mem::take(&mut choice.selection)))?;
    parts.backend = Backend::Perf;
    parts.hardware_slots = events.len();
    parts.holds.keep((lock, confinement));
    let pinned = events.iter().all(|event| event.scope.scheduling == Scheduling::Pinned);
    let files_of = |kind: usize| events.iter().map(|event| &*event.files[kind]).collect();
    let sets: Vec<Vec<_>> = (0..choice.kinds.len()).map(files_of).collect();
    match pinned.then(|| EventPages::map(&sets, choice.is_partial || sets.len() > 1)).flatten() {
        Some(pages) => {
            let width = pages.width;
            parts.program = Program::perf(Arc::new(pages)).map_err(|errno| Error::os("map memory", errno))?;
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
    if !choice.insists {
        return open_what_fits(choice);
    }
    if choice.kinds.len() == 1 || choice.fits_every_kind() {
        let events = open_all(choice, Scheduling::Pinned)?;
        if events.iter().all(Event::has_missed_nothing) {
            return Ok(events);
        }
    }
    open_all(choice, Scheduling::Shared)
}

fn open_all(choice: &Choice, scheduling: Scheduling) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for wanted in choice.selection.events.iter().filter(|event| event.is_hardware()) {
        events.push(Event::open(choice, wanted, Scope::this_thread(scheduling))?);
    }
    Ok(events)
}

fn open_what_fits(choice: &mut Choice) -> Result<Vec<Event>> {
    let (mut events, mut refusals) = (Vec::new(), Vec::new());
    for wanted in choice.selection.events.iter().filter(|event| event.is_hardware()) {
        match Event::open(choice, wanted, Scope::this_thread(Scheduling::Pinned)) {
            Ok(event) if event.has_missed_nothing() => events.push(event),
            outcome => refusals.push((wanted.name.clone(), outcome.err().unwrap_or_else(no_counter_left))),
        }
    }
    for (name, error) in &refusals {
        if events.is_empty() {
            return Err(error.clone());
        }
        choice.selection.give_up(&|event| event.name == *name, error);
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
