//! [`Builder`]: choosing what to count before opening the counters.

use std::time::Duration;

use rawpmc_linux::counters;
use rawpmc_linux::counters::Target;
use rawpmc_linux::options::Options;
use rawpmc_model::report::Backend;
use rawpmc_model::{Error, Ring};

use crate::counters::Counters;
use crate::metrics::{Metrics, empty_region};

/// Chooses events, ring, back end and energy. Whatever is asked for by name is had, or is an error. Only
/// energy and the uncore are absent instead, with the reason, so that the cores' events are still counted.
///
/// `RAWPMC_EVENTS`, `RAWPMC_GROUP`, `RAWPMC_METRICS`, `RAWPMC_RING` and `RAWPMC_BACKEND` override these
/// choices, so a program can count other things with no rebuild.
///
/// ```no_run
/// let metrics = rawpmc::Metrics::builder().events("cycles,L2_RQSTS.MISS").pin(1).open()?;
/// # Ok::<(), rawpmc::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(crate) options: Options,
}

impl Metrics {
    /// A way to choose what is counted. It links the event tables into the program.
    pub fn builder() -> Builder {
        Builder { options: Options::with_tables() }
    }
}

impl Builder {
    /// Counts these events, separated by commas, in place of the default ones. Calls add up.
    pub fn events(mut self, events: &str) -> Self {
        self.options.events.push(events.into());
        self
    }

    /// Counts the events of a group such as `cache`, and derives its metrics. Calls add up.
    ///
    /// `memory` is the DRAM traffic of the whole machine. It takes privilege, and system calls at each end.
    pub fn group(mut self, group: &str) -> Self {
        self.options.groups.push(group.into());
        self
    }

    /// Derives these metrics, separated by commas, and counts their events. Each is a name that `perf stat -M`
    /// takes, such as `tma_frontend_bound` or `TopdownL1`, or one of rawpmc's own. Calls add up.
    pub fn metrics(mut self, metrics: &str) -> Self {
        self.options.metrics.push(metrics.into());
        self
    }

    /// Counts in this ring. The default is the set-up's for `raw`, and otherwise user mode.
    pub fn ring(mut self, ring: Ring) -> Self {
        self.options.ring = Some(ring);
        self
    }

    /// Takes this back end or fails.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.options.backend = Some(backend);
        self
    }

    /// Keeps the thread on `cpu` until the counters are dropped. Threads that it starts meanwhile
    /// inherit that.
    pub fn pin(mut self, cpu: usize) -> Self {
        self.options.pin = Some(cpu);
        self
    }

    /// Also reads RAPL energy, at one system call per domain at each end. A domain that cannot be
    /// read is absent, with the reason.
    pub fn energy(mut self, energy: bool) -> Self {
        self.options.energy = Some(energy);
        self
    }

    /// Reads energy, and waits at both ends for RAPL's next update, which resolves regions of a few
    /// milliseconds.
    pub fn energy_aligned(mut self, aligned: bool) -> Self {
        self.options.energy_options.aligned = aligned;
        if aligned { self.energy(true) } else { self }
    }

    /// Reads energy, and on opening sleeps for `duration` to measure the idle power.
    pub fn idle_baseline(mut self, duration: Duration) -> Self {
        self.options.energy_options.idle_baseline = Some(duration);
        self.energy(true)
    }

    /// Keeps `RAWPMC_EVENTS` and the other variables from overriding these choices.
    pub fn ignore_environment(mut self) -> Self {
        self.options.ignores_environment = true;
        self
    }

    /// Opens counters for the calling thread.
    ///
    /// # Errors
    ///
    /// If an event, group, back end or CPU that was named cannot be had.
    #[inline]
    pub fn open(self) -> Result<Metrics, Error> {
        Metrics::open(&self.options.with_environment()?, &empty_region)
    }

    /// Opens counters that follow `target`, through `perf`.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open), and if the target does not exist or is another user's.
    pub fn open_for(self, target: Target) -> Result<Counters, Error> {
        counters::Counters::open(&self.options.with_environment()?, target).map(Counters)
    }
}
