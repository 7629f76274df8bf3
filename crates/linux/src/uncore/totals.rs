//! A region's counts over all its calls, and the reasons to doubt them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rawpmc_model::names::{UNCORE_TIME, find_named};
use rawpmc_model::report::{Region, Sharing, Value};
use rawpmc_model::uncore::{Counter, Figure, LINE_BYTES, Plan, WHOLE_MACHINE};
use rawpmc_model::{Absent, Code, Reason};

use crate::perf::EventTotals;

/// Boxes are read in turn, so calls that are shorter than this on average are marked.
const RESOLUTION: Duration = Duration::from_millis(1);
/// A figure that may be off by one part in this many is marked.
const TOLERANCE: u32 = 10;
/// No memory channel comes near this many GB/s. The fastest have about 70.
const MOST_BYTES_PER_NANOSECOND: u64 = 250;

/// All counters at one moment. It means something only to the [`Uncore`](super::Uncore) that filled it.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// One for each counter of the plan.
    pub(super) counters: Vec<Option<EventTotals>>,
    /// The time before the first of them was read, and after the last.
    pub(super) times: [Duration; 2],
}

/// The counts of any number of calls of one region.
#[derive(Clone, Debug)]
pub struct Totals {
    plan: Arc<Plan>,
    calls: u64,
    /// The time between the readings, and the time that they took.
    inner_time: Duration,
    reading_time: Duration,
    /// One for each counter of the plan, in its order.
    sums: Vec<Sum>,
}

/// What one counter measured over all calls.
#[derive(Clone, Copy, Debug)]
struct Sum {
    counter: Counter,
    totals: EventTotals,
    has_failed: bool,
    is_impossible: bool,
    has_ever_moved: bool,
}

impl Sum {
    fn new(counter: Counter) -> Self {
        let totals = EventTotals::default();
        Self { counter, totals, has_failed: false, is_impossible: false, has_ever_moved: false }
    }

    /// The count, scaled up from the part of the time for which the event had a counter.
    fn count(&self) -> u128 {
        let EventTotals { count, enabled, running } = self.totals;
        u128::from(count) * u128::from(enabled) / u128::from(running.max(1))
    }
}

impl Totals {
    pub(super) fn new(plan: Arc<Plan>) -> Self {
        let sums = plan.counters().into_iter().map(Sum::new).collect();
        Self { plan, calls: 0, inner_time: Duration::ZERO, reading_time: Duration::ZERO, sums }
    }

    /// Adds the calls of `other`, which must come from the same counters.
    pub fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        self.inner_time += other.inner_time;
        self.reading_time += other.reading_time;
        for (sum, more) in self.sums.iter_mut().zip(&other.sums) {
            sum.totals = sum.totals.plus(more.totals);
            sum.has_failed |= more.has_failed;
            sum.is_impossible |= more.is_impossible;
            sum.has_ever_moved |= more.has_ever_moved;
        }
    }

    /// Forgets all calls.
    pub fn clear(&mut self) {
        (self.calls, self.inner_time, self.reading_time) = Default::default();
        self.sums.iter_mut().for_each(|sum| *sum = Sum::new(sum.counter));
    }

    /// Adds one call. Never allocates.
    pub fn add(&mut self, start: &Reading, end: &Reading) {
        self.calls += 1;
        self.inner_time += end.times[0].saturating_sub(start.times[1]);
        self.reading_time += (start.times[1] - start.times[0]) + (end.times[1] - end.times[0]);
        for (sum, ends) in self.sums.iter_mut().zip(start.counters.iter().zip(&end.counters)) {
            let (&Some(first), &Some(last)) = ends else {
                sum.has_failed = true;
                continue;
            };
            let increase = last.since(first);
            // The microseconds that a reading takes must not make a short call look too fast.
            let most = increase.enabled.max(1_000_000).saturating_mul(MOST_BYTES_PER_NANOSECOND) / LINE_BYTES;
            if last.count < first.count || sum.counter.channel.is_some() && increase.count > most {
                sum.is_impossible = true;
                continue;
            }
            sum.totals = sum.totals.plus(increase);
            sum.has_ever_moved |= last.count > 0;
        }
    }

    /// The count that `name` stands for, even if it is marked.
    pub fn get(&self, name: &str) -> Option<u64> {
        Some(find_named(&self.figures().0, name, |&value| (&value.name, &value.label))?.total)
    }

    /// Gives `region` the figures, and the reason for each that is absent.
    pub fn add_to(&self, region: &mut Region) {
        let (values, absent) = self.figures();
        region.add_events(values);
        region.unavailable.extend(absent);
    }

    fn figures(&self) -> (Vec<Value>, Vec<Absent>) {
        let (mut values, mut absent) = (Vec::new(), self.plan.selection.absent.clone());
        for figure in &self.plan.figures {
            match self.judge(figure) {
                Ok(value) => values.push(value),
                Err(reason) => absent.push(Absent::new(&figure.name, reason)),
            }
        }
        if !values.is_empty() {
            // Each counter is read at its own moment, so rates are taken over the mean of their times.
            let times = self.sums.iter().filter(|sum| self.is_whole(sum)).map(|sum| sum.totals.enabled);
            let mean = times.clone().map(u128::from).sum::<u128>() / times.count() as u128;
            values.push(self.value(UNCORE_TIME, "Uncore Time in ns", WHOLE_MACHINE, mean, Vec::new()));
        }
        (values, absent)
    }

    fn value(&self, name: &str, label: &str, scope: &str, total: u128, marks: Vec<Reason>) -> Value {
        let (label, total) = (format!("{label} ({scope})"), u64::try_from(total).unwrap_or(u64::MAX));
        let mut value = Value::single(name, &label, total, total);
        if self.calls > 1 {
            // The counts of single calls are not kept.
            value.summarise(0, |_| 0);
        }
        Value { sharing: Some(Box::new(Sharing { scope: scope.into(), marks })), ..value }
    }

    /// Whether the counter was on for all of the time. `prctl` switches it off, and so does a CPU that goes offline.
    fn is_whole(&self, sum: &Sum) -> bool {
        let least = self.inner_time - self.inner_time / TOLERANCE;
        !sum.has_failed && Duration::from_nanos(sum.totals.enabled) >= least
    }

    fn judge(&self, figure: &Figure) -> Result<Value, Reason> {
        let sum_of =
            |counter| self.sums.binary_search_by_key(counter, |sum| sum.counter).map(|at| &self.sums[at]);
        let sums = Vec::from_iter(figure.counters.iter().flat_map(sum_of));
        if self.calls == 0 {
            return Err(Code::NotMeasured.because("no region has been measured yet"));
        } else if sums.iter().any(|sum| sum.is_impossible) {
            return Err(Code::Unreadable.because("a counter ran backwards, or faster than its hardware can"));
        } else if !sums.iter().all(|sum| self.is_whole(sum)) {
            return Err(Code::Unreadable.because("a counter was closed or switched off during the region"));
        } else if sums.iter().any(|sum| sum.totals.running == 0) {
            return Err(Code::NoCounter
                .because("other events had the counters of its PMU")
                .with_cure("fewer events, a longer region, or ending other programs that count"));
        }
        let marks = self.resolution_mark().into_iter().chain(self.check_channels(&sums)?).collect();
        let total = sums.iter().map(|sum| sum.count()).sum();
        let estimated = sums.iter().any(|sum| sum.totals.running < sum.totals.enabled);
        Ok(Value { estimated, ..self.value(&figure.name, &figure.label, &figure.scope, total, marks) })
    }

    fn resolution_mark(&self) -> Option<Reason> {
        let too_short = |why| Code::BelowResolution.because(why).with_cure("a longer region");
        if self.inner_time.as_nanos() < RESOLUTION.as_nanos() * u128::from(self.calls) {
            return Some(too_short(
                "below resolution: uncore counters are read in turn, so a call needs 1 ms",
            ));
        }
        (self.reading_time > self.inner_time / TOLERANCE)
            .then(|| too_short("below resolution: reading the uncore took over a tenth of the time"))
    }

    /// Fails if memory channels of `sums` should have counted and have not. Gives a mark if they may be empty.
    fn check_channels(&self, sums: &[&Sum]) -> Result<Option<Reason>, Reason> {
        let channels = BTreeSet::from_iter(sums.iter().filter_map(|sum| sum.counter.channel));
        // A channel may well have no writes, so its reads and writes are judged together.
        let without = |sign: fn(&Sum) -> bool| {
            let shows =
                |channel| self.sums.iter().any(|sum| sum.counter.channel == Some(channel) && sign(sum));
            channels.iter().filter(|&&channel| !shows(channel)).count()
        };
        if !channels.is_empty() && without(|sum| sum.totals.count > 0) == channels.len() {
            return Err(self.resolution_mark().unwrap_or_else(|| {
                Code::Unreadable
                    .because(
                        "the memory controllers counted nothing, so the firmware or the driver hides them",
                    )
                    .with_cure("rawpmc doctor --self-test")
            }));
        }
        let silent = without(|sum| sum.has_ever_moved);
        let cause = format!("{silent} of {} memory channels counted nothing", channels.len());
        match silent {
            0 => Ok(None),
            _ if self.plan.all_populated => {
                Err(Code::Incomplete.because(cause + ", although they have memory"))
            }
            _ => Ok(Some(Code::Unconfirmed.because(cause + ", which is right only if they have no memory"))),
        }
    }
}
