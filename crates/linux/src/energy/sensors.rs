//! Every energy counter of the machine, open and ready to read.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rawpmc_model::Result;

use super::counter::{EnergyCounter, Point};
use super::discovery::{Catalog, SensorRequest, discover};
use super::domain::Interface;
use super::host::{Host, Linux};
use super::reading::Reading;
use super::totals::{RESOLUTION, Totals};

/// The open counters. Any number of regions, nested or overlapping, can share them.
pub struct Sensors {
    pub(super) host: Arc<dyn Host>,
    pub(super) counters: Vec<EnergyCounter>,
    catalog: Arc<Catalog>,
    cpu: Option<usize>,
    /// Whether the reading thread is the measured one, so that it matters on which CPU it runs.
    follows_thread: bool,
    /// The longest time of suspension that has been read, since any one reading of it may be too short.
    suspended: Duration,
}

impl Sensors {
    /// Opens the counters of this machine. A domain that cannot be had is absent, with the reason.
    pub fn open(request: &SensorRequest) -> Self {
        Self::on(Arc::new(Linux), request)
    }

    /// Opens the counters of `host`.
    pub fn on(host: Arc<dyn Host>, request: &SensorRequest) -> Self {
        let (counters, catalog) = discover(&*host, request);
        Self {
            counters,
            catalog: Arc::new(catalog),
            cpu: request.cpu,
            follows_thread: request.cpu.is_some() && host.current_cpu() == request.cpu,
            suspended: host.time_suspended(),
            host,
        }
    }

    /// Fails, with the package's reason, if no domain could be opened.
    pub fn required(self) -> Result<Self> {
        match self.catalog.absent.first() {
            Some((_, reason)) if self.counters.is_empty() => Err(reason.clone()),
            _ => Ok(self),
        }
    }

    /// Each domain's name with its source, or with the reason why it has none.
    pub fn availability(&self) -> Vec<(&str, Result<Interface>)> {
        let domains = self.catalog.labels.chunk_by(|a, b| a.name == b.name);
        let present = domains.map(|dies| (dies[0].name.as_str(), Ok(dies[0].source)));
        present
            .chain(self.catalog.absent.iter().map(|(name, why)| (name.as_str(), Err(why.clone()))))
            .collect()
    }

    /// Sleeps for `time`, or as long as RAPL needs. Totals made from now on show the power drawn meanwhile
    /// as the idle baseline.
    pub fn measure_idle(&mut self, time: Duration) {
        if self.counters.is_empty() {
            return;
        }
        let (mut before, mut after) = (self.slot(), self.slot());
        self.read(&mut before);
        self.host.sleep(time.max(RESOLUTION));
        self.read(&mut after);
        let totals = self.totals_between(&before, &after);
        for (index, label) in Arc::make_mut(&mut self.catalog).labels.iter_mut().enumerate() {
            label.idle_watts = totals.baseline_watts(index);
        }
    }

    /// Room for one reading.
    pub fn slot(&self) -> Reading {
        Reading { points: vec![Point::default(); self.counters.len()], ..Reading::default() }
    }

    /// The totals of a region that has not run yet.
    pub fn totals(&self) -> Totals {
        Totals::new(Arc::clone(&self.catalog))
    }

    /// The totals of one call.
    pub fn totals_between(&self, start: &Reading, end: &Reading) -> Totals {
        let mut totals = self.totals();
        totals.add(start, end);
        totals
    }

    /// Makes one system call for each counter. Allocates only the first time that it fills a
    /// `Reading::default()`, and never for a [`slot`](Self::slot).
    pub fn read(&mut self, slot: &mut Reading) {
        slot.points.resize(self.counters.len(), Point::default());
        self.read_cpu_and_suspension(slot);
        let mut time = self.host.now();
        for (counter, point) in self.counters.iter_mut().zip(&mut slot.points) {
            *point = counter.read(&*self.host, time);
            time = point.time;
        }
    }

    /// With a [`read`](Self::read) at least this often, regions of any length miss no wrap.
    pub fn poll_interval(&self) -> Duration {
        self.counters
            .iter()
            .map(|counter| counter.longest_gap / 2)
            .fold(Duration::from_secs(3600), Duration::min)
    }

    /// The first counter's own value, at the least cost: for watching when it changes.
    pub fn raw(&self) -> Option<u64> {
        self.counters.first()?.raw()
    }

    /// The clock of the readings.
    pub fn now(&self) -> Duration {
        self.host.now()
    }

    pub(super) fn read_cpu_and_suspension(&mut self, slot: &mut Reading) {
        slot.cpu = if self.follows_thread { self.host.current_cpu() } else { self.cpu };
        self.suspended = self.suspended.max(self.host.time_suspended());
        slot.suspended = self.suspended;
    }
}

impl fmt::Debug for Sensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sensors").field("cpu", &self.cpu).finish_non_exhaustive()
    }
}
