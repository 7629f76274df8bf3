//! [`RegionsBuilder`]: choosing what named regions count.

use rawpmc_linux::affinity;
use rawpmc_linux::perf::Choice;
use rawpmc_model::{Error, ErrorKind};

use super::registry::{self, Settings};
use crate::builder::Builder;

/// Chooses what named regions count, on every thread. [`Builder::regions`] makes one.
///
/// ```
/// rawpmc::Metrics::builder().events("page-faults").regions().keep_samples(true).install()?;
/// # Ok::<(), rawpmc::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing changes before `install`"]
pub struct RegionsBuilder(Settings);

impl Builder {
    /// Goes on to apply these choices to named regions. [`pin`](Self::pin) is taken as
    /// [`cpus`](RegionsBuilder::cpus) with one CPU.
    pub fn regions(self) -> RegionsBuilder {
        RegionsBuilder(Settings::new(self.options))
    }
}

impl RegionsBuilder {
    /// Keeps the counts of every call, which takes memory and a lock for each.
    pub fn keep_samples(mut self, keep: bool) -> Self {
        self.0.keeps_samples = keep;
        self
    }

    /// Pins each thread, from its first region to its end, to one of `cpus` that no other thread has.
    pub fn cpus(mut self, cpus: impl IntoIterator<Item = usize>) -> Self {
        self.0.cpus = cpus.into_iter().collect();
        self
    }

    /// Makes these the choices of the whole process.
    ///
    /// # Errors
    ///
    /// If a region has been entered already, or a name is misspelt. If a thread later cannot open
    /// the events, it says so on standard error and in the report.
    pub fn install(self) -> Result<(), Error> {
        let (options, _) = self.0.options.clone().with_environment()?.plan_uncore()?;
        if options.energy_options.aligned {
            return Err(Error::invalid("named regions cannot wait for RAPL's updates")
                .with_cure("`energy(true)`, or a `Metrics` for the aligned region"));
        }
        // A set-up may know names that the tables do not.
        if options.names_events() && rawpmc_linux::set_up::set_up_cpus().is_empty() {
            let choice = Choice::new(&options, &affinity::allowed(nix::unistd::gettid())?);
            choice.err().filter(|error| error.kind() == ErrorKind::InvalidInput).map_or(Ok(()), Err)?;
        }
        let mut registry = registry::lock();
        if registry.process.is_some() {
            return Err(Error::invalid("what named regions count cannot change once one has been entered")
                .with_cure("make the choices before the first region"));
        }
        registry.settings = Some(self.0);
        Ok(())
    }
}
