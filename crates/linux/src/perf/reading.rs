//! Reading events with `read`, and what two readings say about the time between them.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use rawpmc_model::{Code, Error};
use serde::{Deserialize, Serialize};

use super::event::{OpenEvent, Scheduling};
use crate::descriptor::Descriptor;
use crate::sys::perf;

/// One descriptor's totals so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct EventTotals {
    pub count: u64,
    /// Nanoseconds for which its thread ran.
    pub enabled: u64,
    /// Of those, how many it had a counter for.
    pub running: u64,
}

impl EventTotals {
    /// `None` if the kernel has turned a pinned event off.
    pub fn read(mut file: &File) -> Option<Self> {
        let mut words = [[0; 8]; 3];
        let bytes = file.read(words.as_flattened_mut()).ok()?;
        let [count, enabled, running] = words.map(u64::from_ne_bytes);
        (bytes == size_of_val(&words)).then_some(Self { count, enabled, running })
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            enabled: self.enabled + other.enabled,
            running: self.running + other.running,
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            count: self.count.saturating_sub(earlier.count),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }
}

/// For how many nanoseconds the threads that an event follows have run.
pub fn time_enabled(file: &File) -> Option<u64> {
    EventTotals::read(file).map(|reading| reading.enabled)
}

/// An event's increase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// It had a counter throughout.
    Exact(u64),
    /// Scaled up from the part of the time for which it had a counter.
    Estimated(u64),
    /// It had no counter.
    Missing,
}

impl Count {
    /// The number, whether exact or estimated.
    pub fn value(self) -> Option<u64> {
        match self {
            Self::Exact(count) | Self::Estimated(count) => Some(count),
            Self::Missing => None,
        }
    }

    /// The count of two threads together.
    pub fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Missing, _) | (_, Self::Missing) => Self::Missing,
            (Self::Exact(a), Self::Exact(b)) => Self::Exact(a.saturating_add(b)),
            (Self::Exact(a) | Self::Estimated(a), Self::Exact(b) | Self::Estimated(b)) => {
                Self::Estimated(a.saturating_add(b))
            }
        }
    }
}

/// How much of the time behind a [`Count`] was counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// The nanoseconds for which there was something to count. It is 0 if they are not known.
    pub enabled: u64,
    /// Of those, how many the event had a counter for.
    pub running: u64,
}

impl Coverage {
    /// That of two threads or intervals together.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            enabled: self.enabled.saturating_add(other.enabled),
            running: self.running.saturating_add(other.running),
        }
    }

    /// The share of the time that was counted, from 0 to 1.
    pub fn share(self) -> Option<f64> {
        (self.enabled > 0).then(|| self.running.min(self.enabled) as f64 / self.enabled as f64)
    }
}

impl OpenEvent {
    /// Its totals on each kind of core. They are zeros if the kernel has turned a pinned event off, or the program
    /// has closed the descriptor, whose number may now stand for a file of its own.
    pub(crate) fn totals(&self) -> impl Iterator<Item = EventTotals> {
        self.files
            .iter()
            .map(|file| file.is_open().then(|| EventTotals::read(file)).flatten().unwrap_or_default())
    }

    /// An upper bound on how far the first descriptor's time is ahead of the last one's, which was opened later.
    pub fn head_start(&self) -> u64 {
        let [first, .., last] = &self.files[..] else { return 0 };
        time_enabled(last).zip(time_enabled(first)).map_or(0, |(last, first)| first.saturating_sub(last))
    }

    /// Whether a pinned event has had a counter for all the time that its thread has run.
    pub fn has_missed_nothing(&self) -> bool {
        let is_whole = |reading: EventTotals| {
            !self.is_partial || self.scope.cpu.is_some() || reading.enabled == reading.running
        };
        self.files.iter().all(|file| EventTotals::read(file).is_some_and(is_whole))
    }
}

/// Reads one event of one thread with `read`.
#[derive(Debug)]
pub struct EventReader {
    event: OpenEvent,
    head_start: u64,
    /// For a pinned event, another event of the same threads that is not pinned. An inherited copy of a
    /// pinned event stops without a sign when it loses its counter, but its time then falls behind the peer's.
    peer: Option<Arc<Descriptor>>,
}

/// The state of one event at one moment.
#[derive(Clone, Debug)]
pub struct EventSnapshot {
    /// One for each kind of core.
    readings: Vec<Option<EventTotals>>,
    /// The peer's time, before and after the event was read.
    peer_times: [Option<u64>; 2],
}

impl EventReader {
    /// A reader of `event`.
    pub fn new(event: OpenEvent) -> Self {
        Self { head_start: event.head_start(), peer: None, event }
    }

    /// A reader of a pinned event that other threads may inherit. `None` if the event got no counter.
    pub fn pinned(event: OpenEvent, peer: &OpenEvent) -> Option<Self> {
        let peer = Some(Arc::clone(peer.files.first()?));
        let has_counter = event.files.iter().all(|file| EventTotals::read(file).is_some());
        has_counter.then(|| Self { peer, ..Self::new(event) })
    }

    /// The event that it reads.
    pub fn event(&self) -> &OpenEvent {
        &self.event
    }

    /// Lets the copies of a pinned event that have lost their counters try again.
    pub fn revive(&self) {
        for file in self.event.files.iter().filter(|_| self.peer.is_some()) {
            let _ = perf::enable(file);
        }
    }

    /// Room for a snapshot, so that [`read`](Self::read) allocates nothing.
    pub fn empty_snapshot(&self) -> EventSnapshot {
        EventSnapshot { readings: vec![None; self.event.files.len()], peer_times: [None; 2] }
    }

    /// Reads each descriptor.
    pub fn read(&self, into: &mut EventSnapshot) {
        let peer_time = || self.peer.as_ref().and_then(|peer| time_enabled(peer));
        into.peer_times[0] = peer_time();
        for (file, reading) in self.event.files.iter().zip(&mut into.readings) {
            *reading = EventTotals::read(file);
        }
        into.peer_times[1] = peer_time();
    }

    /// The event's increase from `start` to `end`.
    pub fn between(&self, start: &EventSnapshot, end: &EventSnapshot) -> Count {
        if start.readings.iter().chain(&end.readings).any(Option::is_none) {
            return Count::Missing;
        }
        let pairs = start.readings.iter().zip(&end.readings);
        let increases = pairs.filter_map(|(&start, &end)| Some(end?.since(start?)));
        if self.peer.is_some() {
            // These two readings of the peer lie between the event's own, so an event that kept its counter
            // has the larger increase.
            let inner = start.peer_times[1].zip(end.peer_times[0]);
            let passed = inner.map_or(u64::MAX, |(start, end)| end.saturating_sub(start));
            if increases.clone().any(|increase| increase.enabled < passed) {
                return Count::Missing;
            }
        }
        match (self.event.scope.scheduling, scale(increases.clone(), self.common_time(start, end))) {
            // Time that a pinned event misses is time on another CPU, so scaling would be wrong.
            (Scheduling::Pinned, Count::Exact(count)) => Count::Exact(count),
            (Scheduling::Pinned, _) if self.event.is_partial && self.event.scope.cpu.is_none() => {
                Count::Missing
            }
            (Scheduling::Pinned, _) => Count::Exact(increases.map(|increase| increase.count).sum()),
            (Scheduling::Shared, count) => count,
        }
    }

    /// How much of the time from `start` to `end` was counted.
    pub fn coverage(start: &EventSnapshot, end: &EventSnapshot) -> Coverage {
        let pairs = start.readings.iter().zip(&end.readings);
        let increases = pairs.filter_map(|(&start, &end)| Some(end?.since(start?)));
        Coverage {
            enabled: increases.clone().map(|increase| increase.enabled).min().unwrap_or(0),
            running: increases.map(|increase| increase.running).sum(),
        }
    }

    /// The time that the descriptors of all kinds of core cover. They are read one after the other, so it
    /// runs from the last reading of `start` to the first of `end`.
    fn common_time(&self, start: &EventSnapshot, end: &EventSnapshot) -> u64 {
        let enabled =
            |reading: Option<&Option<EventTotals>>| reading.copied().flatten().map_or(0, |it| it.enabled);
        enabled(end.readings.first()).saturating_sub(enabled(start.readings.last()) + self.head_start)
    }
}

/// Adds up one increase for each kind of core, and makes up for time that had no counter.
fn scale(increases: impl Iterator<Item = EventTotals> + Clone, common_time: u64) -> Count {
    let count: u64 = increases.clone().map(|increase| increase.count).sum();
    let running: u64 = increases.clone().map(|increase| increase.running).sum();
    let enabled = increases.map(|increase| increase.enabled).min().unwrap_or(0);
    if running == 0 && enabled > 0 {
        return Count::Missing;
    }
    if running >= common_time.min(enabled) {
        return Count::Exact(count);
    }
    let scaled = u128::from(count) * u128::from(enabled) / u128::from(running);
    Count::Estimated(u64::try_from(scaled).unwrap_or(u64::MAX))
}

/// Why a count is not exact.
pub fn took_turns() -> Error {
    const CAUSE: &str = "the events took turns at the counters";
    let error = match crate::set_up::set_up_cpus() {
        set_up if set_up.is_empty() => Error::unavailable(CAUSE)
            .with_cure("fewer events, sudo sysctl kernel.nmi_watchdog=0, or rawpmc run"),
        set_up => Error::unavailable(format_args!(
            "a thread ran on CPU {set_up}, which is set up and gives perf no counter, or {CAUSE}"
        ))
        .with_cure(format_args!(
            "sudo rawpmc run -c {set_up}, sudo rawpmc reset -c {set_up}, or fewer events"
        )),
    };
    error.with_code(Code::Multiplexed)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// With two kinds of core, reading one takes a microsecond.
    fn scaled(increases: &[(u64, u64, u64)]) -> Count {
        let readings =
            increases.iter().map(|&(count, enabled, running)| EventTotals { count, enabled, running });
        scale(readings, increases[0].1 - 1000 * (increases.len() as u64 - 1))
    }

    #[test]
    fn a_moment_without_a_counter_is_noticed_on_a_hybrid_too() {
        assert_eq!(scaled(&[(400, MS, MS / 2), (500, MS, 4 * MS / 10)]), Count::Estimated(1000));
    }

    #[test]
    fn an_event_that_ran_a_quarter_of_the_time_is_an_estimate_of_four_times_its_count() {
        assert_eq!(scaled(&[(100, 8 * MS, 8 * MS)]), Count::Exact(100));
        assert_eq!(scaled(&[(100, 8 * MS, 2 * MS)]), Count::Estimated(400));
    }

    #[test]
    fn an_event_that_never_ran_is_missing_unless_its_thread_never_did() {
        assert_eq!(scaled(&[(0, MS, 0)]), Count::Missing);
        assert_eq!(scaled(&[(0, 0, 0)]), Count::Exact(0));
    }

    #[test]
    fn time_on_the_other_kind_of_core_is_not_multiplexing() {
        assert_eq!(scaled(&[(30, 8 * MS, 3 * MS), (50, 8 * MS + 900, 5 * MS - 700)]), Count::Exact(80));
        assert_eq!(scaled(&[(0, 8 * MS + 900, 0), (50, 8 * MS, 8 * MS)]), Count::Exact(50));
        assert_eq!(scaled(&[(10, 8 * MS, MS), (30, 8 * MS, 3 * MS)]), Count::Estimated(80));
    }
}
