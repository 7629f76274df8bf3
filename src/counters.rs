//! [`Counters`]: perf events that follow other threads and processes.

use std::fmt;
use std::time::Duration;

use rawpmc_linux::counters;
use rawpmc_model::report::{Backend, Verdict};

use crate::report::Report;

/// Counters that follow a [`Target`](crate::Target), opened by [`Builder::open_for`](crate::Builder::open_for).
///
/// Unlike [`Metrics`](crate::Metrics), they can be started and stopped from any thread. Each end
/// costs a system call per event, and that cost is not subtracted.
///
/// ```
/// use rawpmc::{Metrics, Target};
///
/// let mut counters = Metrics::builder().open_for(Target::ThreadAndChildren)?;
/// counters.start();
/// std::thread::scope(|scope| {
///     scope.spawn(|| (0..1_000_000).map(std::hint::black_box).max());
/// });
/// counters.stop();
/// println!("{counters}");
/// # Ok::<(), rawpmc::Error>(())
/// ```
#[derive(Debug)]
pub struct Counters(pub(crate) counters::Counters);

impl Counters {
    /// Begins a region, and discards the last one.
    pub fn start(&mut self) {
        self.0.start();
    }

    /// Ends the region. Threads that have finished meanwhile are included.
    pub fn stop(&mut self) {
        self.0.stop();
    }

    /// The last region's count of an event, as [`Metrics::get`](crate::Metrics::get) gives it.
    pub fn get(&self, name: &str) -> Option<u64> {
        self.0.get(name)
    }

    /// A derived metric of the group being counted, as [`Metrics::metric`](crate::Metrics::metric) gives it.
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.0.metric(name)
    }

    /// The last region's wall time.
    pub fn elapsed(&self) -> Option<Duration> {
        self.0.elapsed()
    }

    /// The last region's energy, as [`Metrics::joules`](crate::Metrics::joules) gives it.
    pub fn joules(&self, domain: &str) -> Option<f64> {
        self.0.joules(domain)
    }

    /// Why [`joules`](Self::joules) is absent or may be wrong for this domain.
    pub fn energy_caveat(&self, domain: &str) -> Option<String> {
        self.0.energy_caveat(domain)
    }

    /// As [`Metrics::uncore_caveat`](crate::Metrics::uncore_caveat).
    pub fn uncore_caveat(&self, name: &str) -> Option<String> {
        let report = self.0.report("region");
        report.uncore_caveat(&report.regions[0], name)
    }

    /// [`Clean`](Verdict::Clean) if every count is exact; switches do not disturb them.
    pub fn verdict(&self) -> Verdict {
        self.0.verdict()
    }

    /// Whether the last region's counts are all exact.
    pub fn is_clean(&self) -> bool {
        self.0.is_clean()
    }

    /// Why the last region is not clean, with the cure.
    pub fn reason(&self) -> Option<String> {
        self.0.reason().map(String::from)
    }

    /// `Perf` if a hardware event is counted, and otherwise `Clock`.
    pub fn backend(&self) -> Backend {
        self.0.backend()
    }

    /// The last region as a result named `name`, which can be printed or saved.
    pub fn report(&self, name: &str) -> Report {
        Report(self.0.report(name))
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
