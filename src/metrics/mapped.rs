//! Pinned perf events that are read with `rdpmc`, by way of the page that the kernel maps for each.

use std::cell::Cell;
use std::sync::{Arc, Mutex, PoisonError};

use rawpmc_linux::perf::{EnableWatch, OpenEvent, Scheduling};
use rawpmc_read::checks::longest_region;
use rawpmc_read::sys::{PageState, PerfPages, Reading};

use super::descriptors::Parkable;
use super::sample::{Condition, Sample};

/// The mapped events of one thread, shared by all its readers of those events. The mappings keep them
/// alive, so their descriptors may be closed.
pub(super) struct MappedEvents {
    pub pages: Arc<PerfPages>,
    /// Whether the thread can move to another kind of core, where each event needs another descriptor.
    is_hybrid: bool,
    /// For each event, at most how many nanoseconds apart its descriptors were opened.
    head_starts: Vec<u64>,
    /// `None` for events that this process did not open, and so cannot switch off.
    enable_watch: Option<Mutex<EnableWatch>>,
    /// While these stay open, a reader that wants only some of the events can share them too.
    _descriptors: Parkable<Vec<OpenEvent>>,
}

impl MappedEvents {
    /// Gives `events` back if `rdpmc` cannot read them, or the process may lock no more pages.
    pub fn map(events: Vec<OpenEvent>, watch: Option<EnableWatch>) -> Result<Self, Vec<OpenEvent>> {
        let Some(first) = events.first() else { return Err(events) };
        let (kinds, is_hybrid) = (first.files.len(), first.is_partial || first.files.len() > 1);
        let files_of = |kind: usize| events.iter().map(|event| &**event.files[kind]).collect();
        let sets: Vec<Vec<_>> = (0..kinds).map(files_of).collect();
        let is_pinned = events.iter().all(|event| event.scope.scheduling == Scheduling::Pinned);
        let Some(pages) = is_pinned.then(|| PerfPages::map(&sets, is_hybrid)).flatten() else {
            return Err(events);
        };
        let descriptors = kinds * events.len();
        Ok(Self {
            pages: Arc::new(pages),
            is_hybrid,
            head_starts: events.iter().map(OpenEvent::head_start).collect(),
            enable_watch: watch.map(Mutex::new),
            _descriptors: Parkable::new(events, descriptors),
        })
    }

    /// Whether each event has a counter now, and has had one on every core that the thread has run on.
    pub fn has_missed_nothing(&self) -> bool {
        (0..self.pages.events).all(|event| {
            let states = self.states(event);
            let running: u64 = states.iter().map(|state| state.running).sum();
            // The page for the thread's present kind of core has the times as of its arrival there.
            let is_whole =
                |now: &PageState| !self.is_hybrid || now.enabled <= running + self.head_starts[event];
            states.iter().find(|state| state.has_counter).is_some_and(is_whole)
        })
    }

    /// The state of the event's page for each kind of core. It retries until both are of the same moment.
    fn states(&self, event: usize) -> [PageState; 2] {
        let read = || [0, 1].map(|kind| self.pages.state(kind, event));
        loop {
            let states = read();
            if states == read() {
                return states;
            }
        }
    }

    fn enable_calls(&self) -> u64 {
        self.enable_watch
            .as_ref()
            .map_or(0, |watch| watch.lock().unwrap_or_else(PoisonError::into_inner).calls())
    }
}

/// Turns one reader's readings into counts, and checks them.
pub(crate) struct MappedChecks {
    events: Arc<MappedEvents>,
    /// A 1 for each bit that the counters have.
    mask: u64,
    enable_calls: Cell<u64>,
    /// The TSC readings and the condition of the last region that was not clean. Asking again about the same
    /// region must give the same answer.
    last: Cell<([u64; 2], Condition)>,
}

impl MappedChecks {
    pub(super) fn new(events: Arc<MappedEvents>) -> Self {
        Self {
            mask: u64::MAX >> (64 - events.pages.width),
            enable_calls: Cell::new(events.enable_calls()),
            last: Cell::new(([0; 2], Condition::CLEAN)),
            events,
        }
    }

    /// Fills in the hardware slots of `sample`, and returns its condition.
    #[inline]
    pub fn judge(&self, start: &Reading, end: &Reading, sample: &mut Sample) -> Condition {
        match start.refusal().or(end.refusal()) {
            Some(0) => return Condition::Reading(rawpmc_read::Condition::Unreadable),
            Some(_) => return Condition::Evicted,
            None => {}
        }
        // perf's header says to sign-extend the count, but this masks the difference. After a `read`, the
        // kernel computes `offset` from a value that it did not extend, so a total is right only modulo the width.
        let total = |reading: &Reading, slot: usize| reading.offsets[slot].wrapping_add(reading.counts[slot]);
        for slot in 0..self.events.pages.events {
            sample.counts[slot] = total(end, slot).wrapping_sub(total(start, slot)) & self.mask;
        }
        let is_unchanged = (start.token, start.place) == (end.token, end.place);
        match if is_unchanged { Condition::CLEAN } else { self.after_change([start.tsc, end.tsc]) } {
            condition if condition.is_valid() && sample.ticks > longest_region(self.mask) => {
                Condition::Reading(rawpmc_read::Condition::Overlong)
            }
            condition => condition,
        }
    }

    /// Finds out why the pages changed during a region, which the readings do not show. Every cause that
    /// loses counts leaves a lasting trace, so this can wait until a getter asks.
    #[cold]
    fn after_change(&self, region: [u64; 2]) -> Condition {
        if self.last.get().0 != region {
            let calls = self.events.enable_calls();
            let condition = if self.enable_calls.replace(calls) != calls {
                Condition::Disabled
            } else if self.events.is_hybrid && !self.events.has_missed_nothing() {
                Condition::Evicted
            } else {
                Condition::SWITCHED
            };
            self.last.set((region, condition));
        }
        self.last.get().1
    }
}
