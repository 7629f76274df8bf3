//! Adding up the inherited events and the threads' own.
//!
//! The kernel says for how long each event had a counter. A sum is exact if those times add up to the time for
//! which the threads ran. Otherwise some moments were counted twice or not at all, and the count is an estimate.

use serde::{Deserialize, Serialize};

use crate::perf::{Count, Coverage, EventTotals};

/// A group that had the counters for less than one part in this many was kept off them, and did not take
/// turns. What it counted then says nothing of the rest.
const LEAST_SHARE: u64 = 20;

/// The state of all events at one moment. Times are nanoseconds, added up over the threads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub(super) events: Vec<EventSums>,
    /// For how long the threads have run.
    pub(super) time: u64,
    /// How much of that passed while these totals were read.
    pub(super) reading_time: u64,
    /// For how long threads have run with only a part of their own events open.
    pub(super) opening_time: u64,
    pub(super) is_grouped: bool,
    /// Whether the own events are known to displace the group on every kind of core.
    pub(super) is_displaced: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct EventSums {
    /// These have an entry for each kind of core.
    inherited: Vec<EventTotals>,
    own: Vec<EventTotals>,
    /// What the library's own work has counted, once each piece of it has ended.
    pub library: u64,
    /// What the pieces that are still going on have counted so far.
    pub unfinished: u64,
}

impl Totals {
    /// Zeros for this many events and kinds of core.
    pub(super) fn zero(events: usize, kinds: usize) -> Self {
        let zeros = vec![EventTotals::default(); kinds];
        Self {
            events: vec![EventSums { inherited: zeros.clone(), own: zeros, ..EventSums::default() }; events],
            ..Self::default()
        }
    }

    /// `events` has the totals of each event on each kind of core.
    pub(super) fn add_inherited(&mut self, events: impl Iterator<Item = impl Iterator<Item = EventTotals>>) {
        self.events.iter_mut().zip(events).for_each(|(sums, kinds)| add(&mut sums.inherited, kinds));
    }

    /// As [`add_inherited`](Self::add_inherited), for one thread's own events.
    pub(super) fn add_own(&mut self, events: impl Iterator<Item = impl Iterator<Item = EventTotals>>) {
        self.events.iter_mut().zip(events).for_each(|(sums, kinds)| add(&mut sums.own, kinds));
    }

    /// Adds the own events and the library's work of other threads.
    pub(super) fn add(&mut self, other: &Self) {
        self.add_own(other.events.iter().map(|sums| sums.own.iter().copied()));
        self.events.iter_mut().zip(&other.events).for_each(|(sums, more)| sums.library += more.library);
        self.opening_time += other.opening_time;
    }

    /// Whether any thread has run, with the events on, since `start`.
    pub fn is_later_than(&self, start: &Self) -> bool {
        self.time > start.time
    }

    /// Each event's count from `start` to now, less the library's own work.
    pub fn since(&self, start: &Self) -> Vec<Count> {
        let time = self.time.saturating_sub(start.time);
        let slack =
            start.reading_time + self.reading_time + self.opening_time.saturating_sub(start.opening_time);
        let count = |(end, start): (&EventSums, &EventSums)| {
            let (inherited, own) =
                (increases(&end.inherited, &start.inherited), increases(&end.own, &start.own));
            // Work that began before `start` is only partly in the count. Work that has not ended stays in it,
            // since a thread may have failed to announce the end.
            let library = end.library.saturating_sub(start.library + start.unfinished);
            match exact(&inherited, &own, time, slack, self.is_displaced) {
                Some(count) => Count::Exact(count.saturating_sub(library)),
                None => estimate(&inherited, &own, time, self.is_grouped)
                    .map_or(Count::Missing, |count| Count::Estimated(count.saturating_sub(library))),
            }
        };
        self.events.iter().zip(&start.events).map(count).collect()
    }

    /// How much of the time since `start` each event was counted.
    pub(super) fn coverage_since(&self, start: &Self) -> Vec<Coverage> {
        let enabled = self.time.saturating_sub(start.time);
        let running = |sums: &EventSums| sum(&sums.inherited).running + sum(&sums.own).running;
        let coverage =
            |(end, start)| Coverage { enabled, running: running(end).saturating_sub(running(start)) };
        self.events.iter().zip(&start.events).map(coverage).collect()
    }
}

fn add(sums: &mut [EventTotals], more: impl Iterator<Item = EventTotals>) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.plus(more));
}

fn increases(end: &[EventTotals], start: &[EventTotals]) -> Vec<EventTotals> {
    end.iter().zip(start).map(|(end, &start)| end.since(start)).collect()
}

fn sum(kinds: &[EventTotals]) -> EventTotals {
    kinds.iter().copied().fold(EventTotals::default(), EventTotals::plus)
}

/// The count of the parts whose times add up to `time`, if there are such parts.
fn exact(
    inherited: &[EventTotals],
    own: &[EventTotals],
    time: u64,
    slack: u64,
    is_displaced: bool,
) -> Option<u64> {
    // The own events may have displaced the inherited ones on one kind of core, and run beside them on another.
    // So each set of kinds is tried, with a bit for each kind.
    let with_own_of = |kinds: usize| {
        let displacing = own.iter().enumerate().filter(|(kind, _)| kinds >> kind & 1 == 1);
        displacing.fold(sum(inherited), |sum, (_, &own)| sum.plus(own))
    };
    // A delay in the readings can bring a sum that lacks a short thread nearest to `time`. So sums that are known
    // to lack something are not tried.
    let all_kinds = (1 << own.len()) - 1;
    let candidates = (if is_displaced { all_kinds } else { 0 }..=all_kinds).map(with_own_of);
    // In an interval as short as its readings, a part that never ran would pass for the whole.
    let fits = |sum: &EventTotals| (sum.running > 0 || time == 0) && sum.running.abs_diff(time) <= slack;
    let best = candidates.filter(fits).min_by_key(|sum| sum.running.abs_diff(time));
    // The own events alone are enough if every thread had them, whatever other processes did.
    best.or(Some(sum(own)).filter(fits)).map(|sum| sum.count)
}

/// Scales all that was counted to the whole `time`.
fn estimate(inherited: &[EventTotals], own: &[EventTotals], time: u64, is_grouped: bool) -> Option<u64> {
    // Own events that take turns sample all of the time for which they are open.
    let sampled = sum(inherited).running + own.first()?.enabled;
    if is_grouped && sampled < time / LEAST_SHARE {
        return None;
    }
    let both = sum(inherited).plus(sum(own));
    (u128::from(both.count) * u128::from(time)).checked_div(both.running.into())?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A count and the time for which it ran, on each kind of core.
    type Kinds<'a> = &'a [(u64, u64)];

    fn after(time: u64, inherited: Kinds<'_>, own: Kinds<'_>) -> Totals {
        let totals = |kinds: Kinds<'_>| {
            let each = kinds.iter().map(|&(count, running)| EventTotals { count, enabled: running, running });
            [Vec::from_iter(each).into_iter()].into_iter()
        };
        let mut end = Totals { time, is_grouped: true, ..Totals::zero(1, own.len()) };
        end.add_inherited(totals(inherited));
        end.add_own(totals(own));
        end
    }

    fn count(end: &Totals) -> Count {
        end.since(&Totals::zero(1, end.events[0].own.len()))[0]
    }

    #[test]
    fn own_events_are_added_only_where_they_displaced_the_inherited_ones() {
        assert_eq!(count(&after(100, &[(30, 40)], &[(70, 60)])), Count::Exact(100));
        assert_eq!(count(&after(100, &[(95, 100)], &[(70, 60)])), Count::Exact(95));
        // They displaced the group on the second kind of core, and ran beside it on the first.
        assert_eq!(count(&after(100, &[(50, 55), (5, 10)], &[(40, 45), (30, 35)])), Count::Exact(85));
    }

    #[test]
    fn an_interval_as_short_as_its_readings_does_not_count_zero() {
        assert_eq!(
            count(&Totals { reading_time: 30, ..after(10, &[(0, 0)], &[(70, 25)]) }),
            Count::Exact(70)
        );
        assert_eq!(
            count(&Totals { reading_time: 30, ..after(10, &[(70, 25)], &[(0, 0)]) }),
            Count::Exact(70)
        );
    }

    #[test]
    fn a_delay_in_the_readings_loses_no_short_thread() {
        let delayed = |end| Totals { reading_time: 30, is_displaced: true, ..end };
        assert_eq!(count(&delayed(after(100, &[(10, 10)], &[(90, 105)]))), Count::Exact(100));
        assert_eq!(count(&delayed(after(100, &[(0, 0); 2], &[(90, 105), (10, 10)]))), Count::Exact(100));
    }

    #[test]
    fn other_processes_spoil_only_a_count_that_needs_the_inherited_events() {
        assert_eq!(count(&after(100, &[(900, 500)], &[(70, 100)])), Count::Exact(70));
        assert_eq!(count(&after(100, &[(500, 500)], &[(60, 60)])), Count::Estimated(100));
    }

    #[test]
    fn time_that_nothing_counted_makes_an_estimate_or_no_count() {
        assert_eq!(count(&after(100, &[(30, 39)], &[(69, 60)])), Count::Estimated(100));
        assert_eq!(count(&after(1000, &[(30, 40)], &[(0, 0)])), Count::Missing);
        let taking_turns = Totals { is_grouped: false, ..after(1000, &[(30, 40)], &[(0, 0)]) };
        assert_eq!(count(&taking_turns), Count::Estimated(750));
    }

    #[test]
    fn of_work_that_began_before_the_start_only_the_rest_is_left_out() {
        let (mut start, mut end) = (after(40, &[(0, 0)], &[(40, 40)]), after(100, &[(0, 0)], &[(100, 100)]));
        (start.events[0].unfinished, end.events[0].library) = (40, 50);
        assert_eq!(end.since(&start), [Count::Exact(50)]);
    }

    #[test]
    fn the_time_of_reading_and_opening_is_allowed_for_and_the_librarys_work_is_left_out() {
        let mut end = Totals { reading_time: 2, opening_time: 1, ..after(100, &[(30, 37)], &[(70, 60)]) };
        end.events[0].library = 25;
        assert_eq!(count(&end), Count::Exact(75));
        assert!(matches!(count(&Totals { opening_time: 0, ..end }), Count::Estimated(_)));
    }
}
