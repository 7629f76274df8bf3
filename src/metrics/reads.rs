//! Hardware events that `rdpmc` cannot read, and that take a `read` system call at each end of a region.

use rawpmc_linux::perf::{Count, EventReader, EventSnapshot, OpenEvent, PrctlWatch};
use rawpmc_model::Result;

use super::descriptors::Parkable;
use super::sample::{Condition, Sample};

/// The events, and the check that tells whether their counts are valid.
pub(super) struct OpenEvents {
    /// Each event with its snapshots at both ends of the region.
    events: Vec<(EventReader, [EventSnapshot; 2])>,
    /// `None` for events that this process did not open, and so cannot switch off.
    watch: Option<PrctlWatch>,
}

/// The descriptors that a [`PrctlWatch`] has.
const WATCH_DESCRIPTORS: usize = 2;

impl OpenEvents {
    pub fn new(events: Vec<OpenEvent>, watch: Option<PrctlWatch>) -> Self {
        let with_room = |reader: EventReader| {
            let snapshots = [reader.empty_snapshot(), reader.empty_snapshot()];
            (reader, snapshots)
        };
        Self { events: events.into_iter().map(EventReader::new).map(with_room).collect(), watch }
    }

    /// A program that closes descriptors which it does not know closes a range, so the ends stand for all.
    fn is_open(&self) -> bool {
        let mut files = self.events.iter().flat_map(|(reader, _)| &reader.event().files);
        [files.next(), files.next_back()].into_iter().flatten().all(|file| file.is_open())
    }
}

pub(super) struct Reads {
    events: Parkable<OpenEvents>,
    reopen: Box<dyn Fn() -> Result<OpenEvents>>,
    /// Whether the events that took the readings at the start are still open.
    has_start: bool,
    /// The counts of the last region.
    counts: Vec<Count>,
    fault: Option<Condition>,
}

impl Reads {
    /// `reopen` gives the same events again, if these had to be closed between two regions.
    pub fn new(open: OpenEvents, reopen: impl Fn() -> Result<OpenEvents> + 'static) -> Self {
        let descriptors: usize = open.events.iter().map(|(reader, _)| reader.event().files.len()).sum();
        Self {
            counts: vec![Count::Missing; open.events.len()],
            events: Parkable::new(open, descriptors + WATCH_DESCRIPTORS),
            reopen: Box::new(reopen),
            has_start: false,
            fault: None,
        }
    }

    pub fn start(&mut self) {
        if self.events.take(|| None).is_some_and(|open| !open.is_open()) {
            self.events.discard();
        }
        let open = self.events.take(|| (self.reopen)().ok());
        self.has_start = open.is_some();
        let Some(OpenEvents { events, watch }) = open else { return };
        watch.iter_mut().for_each(PrctlWatch::start);
        events.iter_mut().for_each(|(reader, [start, _])| reader.read(start));
    }

    pub fn end(&mut self) {
        // The events are still in use here, unless the program ends the same region a second time.
        let open = if self.has_start { self.events.take(|| None) } else { None };
        let Some(OpenEvents { events, watch }) = open else {
            self.fault = Some(Condition::NoDescriptors);
            return;
        };
        events.iter_mut().for_each(|(reader, [_, end])| reader.read(end));
        self.fault = watch.as_ref().is_some_and(PrctlWatch::was_called).then_some(Condition::Disabled);
        for (count, (reader, [start, end])) in self.counts.iter_mut().zip(events) {
            *count = reader.between(start, end);
        }
        self.events.park();
    }

    /// Fills in the slots of `sample` from `first` on. Returns what made the counts invalid, if anything did.
    pub fn complete(&self, sample: &mut Sample, first: usize) -> Option<Condition> {
        for (slot, &count) in (first..).zip(&self.counts) {
            match count {
                Count::Exact(count) => sample.counts[slot] = count,
                Count::Estimated(count) => {
                    sample.counts[slot] = count;
                    sample.estimated |= 1 << slot;
                }
                Count::Missing => sample.missing |= 1 << slot,
            }
        }
        self.fault
    }
}
