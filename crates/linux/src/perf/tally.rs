//! Reading events with `read`, and what two readings say about the time between them.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use rawpmc_model::error::Error;
use rawpmc_model::reason::Code;

use super::event::{Event, Scheduling};
use crate::descriptor::Descriptor;
use crate::sys::perf;

/// One descriptor's totals so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Tally {
    count: u64,
    /// Nanoseconds for which its thread ran.
    enabled: u64,
    /// Of those, how many it had a counter for.
    running: u64,
}

impl Tally {
    /// `None` if the kernel has turned a pinned event off.
    fn read(mut file: &File) -> Option<Self> {
        let mut words = [[0; 8]; 3];
        let bytes = file.read(words.as_flattened_mut()).ok()?;
        let [count, enabled, running] = words.map(u64::from_ne_bytes);
        (bytes == size_of_val(&words)).then_some(Self { count, enabled, running })
    }

    fn since(self, earlier: Self) -> Self {
        Self {
            count: self.count.wrapping_sub(earlier.count),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }
}

/// For how many nanoseconds the threads that an event follows have run.
pub fn time_enabled(file: &File) -> Option<u64> {
    Tally::read(file).map(|tally| tally.enabled)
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

impl Event {
    /// At most how far the first descriptor's time is ahead of the last one's, since it was opened earlier.
    pub fn head_start(&self) -> u64 {
        let [first, .., last] = &self.files[..] else { return 0 };
        time_enabled(last).zip(time_enabled(first)).map_or(0, |(last, first)| first.saturating_sub(last))
    }

    /// Whether a pinned event has had a counter for all the time that its thread has run.
    pub fn has_missed_nothing(&self) -> bool {
        let is_whole =
            |tally: Tally| !self.is_partial || self.scope.cpu.is_some() || tally.enabled == tally.running;
        self.files.iter().all(|file| Tally::read(file).is_some_and(is_whole))
    }
}

/// An event with its readings at both ends of a region.
#[derive(Debug)]
pub struct Tallies {
    event: Event,
    /// For each descriptor: at the start, at the end.
    readings: Vec<[Option<Tally>; 2]>,
    head_start: u64,
    peer: Option<Peer>,
}

/// An event of the same threads that is not pinned. An inherited copy of a pinned event that loses its
/// counter stops without a sign, but its time then falls behind this one's.
#[derive(Clone, Debug)]
struct Peer {
    file: Arc<Descriptor>,
    times: [Option<u64>; 2],
}

impl Tallies {
    /// Until [`start`](Self::start) is called, the region begins when the event was opened.
    pub fn new(event: Event) -> Self {
        Self {
            readings: vec![[Some(Tally::default()), None]; event.files.len()],
            head_start: event.head_start(),
            peer: None,
            event,
        }
    }

    /// For a pinned event that other threads may inherit. `None` if it has got no counter.
    pub fn pinned(event: Event, peer: &Event) -> Option<Self> {
        let peer = Peer { file: Arc::clone(peer.files.first()?), times: [None; 2] };
        let has_counter = event.files.iter().all(|file| Tally::read(file).is_some());
        has_counter.then(|| Self { peer: Some(peer), ..Self::new(event) })
    }

    /// Readings of its own from the descriptors of `event`.
    pub fn sharing(event: &Event) -> Self {
        Self::new(Event { files: event.files.clone(), ..*event })
    }

    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Lets the copies of a pinned event that have lost their counters try again.
    pub fn revive(&self) {
        for file in self.event.files.iter().filter(|_| self.peer.is_some()) {
            let _ = perf::enable(file);
        }
    }

    /// The peer is read innermost, so that it never has the larger increase by itself.
    pub fn start(&mut self) {
        self.read(0);
        self.read_peer(0);
    }

    pub fn end(&mut self) {
        self.read_peer(1);
        self.read(1);
    }

    fn read(&mut self, end: usize) {
        for (file, readings) in self.event.files.iter().zip(&mut self.readings) {
            readings[end] = Tally::read(file);
        }
    }

    fn read_peer(&mut self, end: usize) {
        if let Some(peer) = &mut self.peer {
            peer.times[end] = time_enabled(&peer.file);
        }
    }

    pub fn count(&self) -> Count {
        if self.readings.iter().flatten().any(Option::is_none) {
            return Count::Missing;
        }
        let increases = self.readings.iter().filter_map(|&[start, end]| Some(end?.since(start?)));
        if let Some(Peer { times: [start, end], .. }) = self.peer {
            let passed = start.zip(end).map_or(u64::MAX, |(start, end)| end.saturating_sub(start));
            if increases.clone().any(|increase| increase.enabled < passed) {
                return Count::Missing;
            }
        }
        match (self.event.scope.scheduling, scale(increases.clone(), self.common_time())) {
            // Time that a pinned event misses is time on another CPU, so scaling would be wrong.
            (Scheduling::Pinned, Count::Exact(count)) => Count::Exact(count),
            (Scheduling::Pinned, _) if self.event.is_partial && self.event.scope.cpu.is_none() => {
                Count::Missing
            }
            (Scheduling::Pinned, _) => Count::Exact(increases.map(|increase| increase.count).sum()),
            (Scheduling::Shared, count) => count,
        }
    }

    /// The descriptors of the kinds of core are read one after the other. This is the threads' time from
    /// the last reading of the start to the first of the end, which all of them cover.
    fn common_time(&self) -> u64 {
        let start = self.readings.last().and_then(|readings| readings[0]).unwrap_or_default();
        let end = self.readings.first().and_then(|readings| readings[1]).unwrap_or_default();
        end.enabled.saturating_sub(start.enabled + self.head_start)
    }
}

/// Adds up one increase for each kind of core, and makes up for time that had no counter.
fn scale(increases: impl Iterator<Item = Tally> + Clone, common_time: u64) -> Count {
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
        let tallies = increases.iter().map(|&(count, enabled, running)| Tally { count, enabled, running });
        scale(tallies, increases[0].1 - 1000 * (increases.len() as u64 - 1))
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
