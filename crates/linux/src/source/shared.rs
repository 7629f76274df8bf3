//! The counters that a whole socket or machine shares, as one [`Source`].
//!
//! They are read only on request, and outside the readings of the cores, because each takes a system call.

use std::time::Duration;

use rawpmc_model::report::Region;

use super::{Column, Interval, Sample, Source};
use crate::energy::{self, Sensors};
use crate::uncore::{self, Uncore};

/// A client's memory controller counts in 32 bits, which its driver reads too seldom for the fastest memory.
const UNCORE_GAP: Duration = Duration::from_secs(2);

/// RAPL and the uncore, each if it was asked for.
#[derive(Debug, Default)]
pub struct SharedCounters {
    /// The energy counters.
    pub energy: Option<Sensors>,
    /// The PMUs outside the cores.
    pub uncore: Option<Uncore>,
}

/// All shared counters at one moment.
#[derive(Clone, Debug)]
pub struct SharedReading {
    energy: energy::Reading,
    uncore: uncore::Reading,
}

/// What the shared counters measured in any number of calls. They have no columns, because the sum of many calls
/// may be resolved when none of the calls is.
#[derive(Clone, Debug, Default)]
pub struct SharedTotals {
    /// The energy.
    pub energy: Option<energy::Totals>,
    /// The counts of the PMUs outside the cores.
    pub uncore: Option<uncore::Totals>,
}

impl SharedCounters {
    /// Whether there is nothing to read.
    pub fn is_empty(&self) -> bool {
        self.energy.is_none() && self.uncore.is_none()
    }

    /// The totals of a region that has not run yet.
    pub fn totals(&self) -> SharedTotals {
        SharedTotals {
            energy: self.energy.as_ref().map(Sensors::totals),
            uncore: self.uncore.as_ref().map(Uncore::totals),
        }
    }
}

impl SharedTotals {
    /// Adds one call. Never allocates.
    pub fn add(&mut self, start: &SharedReading, end: &SharedReading) {
        self.energy.iter_mut().for_each(|totals| totals.add(&start.energy, &end.energy));
        self.uncore.iter_mut().for_each(|totals| totals.add(&start.uncore, &end.uncore));
    }

    /// Adds the call that `interval` encloses.
    pub fn add_interval(&mut self, interval: &Interval<SharedCounters>) {
        self.add(&interval.start, &interval.end);
    }

    /// The calls of all `parts`, which must come from the same counters.
    pub fn sum<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let mut uncores = parts.clone().filter_map(|part| part.uncore.as_ref());
        let mut uncore = uncores.next().cloned();
        uncores.for_each(|more| uncore.iter_mut().for_each(|sum| sum.merge(more)));
        Self { energy: energy::Totals::sum(parts.filter_map(|part| part.energy.as_ref())), uncore }
    }

    /// Forgets all calls.
    pub fn clear(&mut self) {
        self.energy.iter_mut().for_each(energy::Totals::clear);
        self.uncore.iter_mut().for_each(uncore::Totals::clear);
    }

    /// Gives `region` the figures, and the reason for each that is absent.
    pub fn add_to(&self, region: &mut Region) {
        self.uncore.iter().for_each(|totals| totals.add_to(region));
        if let Some((figures, absent)) = self.energy.as_ref().map(energy::Totals::figures) {
            region.energy = figures;
            region.unavailable.extend(absent);
        }
    }
}

impl Source for SharedCounters {
    type Snapshot = SharedReading;

    fn columns(&self) -> Vec<Column> {
        Vec::new()
    }

    fn empty_snapshot(&self) -> SharedReading {
        SharedReading {
            energy: self.energy.as_ref().map(Sensors::slot).unwrap_or_default(),
            uncore: self.uncore.as_ref().map(Uncore::slot).unwrap_or_default(),
        }
    }

    fn take_snapshot(&mut self, into: &mut SharedReading) {
        self.uncore.iter().for_each(|uncore| uncore.read(&mut into.uncore));
        self.energy.iter_mut().for_each(|sensors| sensors.read(&mut into.energy));
    }

    fn between(&self, start: &SharedReading, end: &SharedReading) -> Sample {
        let mut shared = self.totals();
        shared.add(start, end);
        Sample { shared, ..Sample::default() }
    }

    fn longest_gap(&self) -> Option<Duration> {
        let energy = self.energy.as_ref().map(Sensors::poll_interval);
        energy.into_iter().chain(self.uncore.as_ref().map(|_| UNCORE_GAP)).min()
    }
}
