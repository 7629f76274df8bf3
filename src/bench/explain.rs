//! [`explain`]: why one iteration of a closure takes as long as it does.

use std::fmt;

use nix::unistd::gettid;
use rawpmc_linux::options::Options;
use rawpmc_linux::{affinity, constants};
use rawpmc_model::explain::Schedule;
use rawpmc_model::report::{self as model, Backend, Verdict};
use rawpmc_model::{Code, Error, Result};

use super::micro::Benchmark;
use super::passes::{core, kinds_of_core};
use super::sampling::{Sampler, sample};
use crate::builder::Builder;
use crate::metrics::Metrics;
use crate::report::Report;

/// Finds the bottleneck of `work` in the processor's top-down tree, as `rawpmc explain` does for a command.
///
/// ```no_run
/// let numbers = vec![1_u64; 1 << 24];
/// let summing = rawpmc::explain(|| numbers.iter().sum::<u64>())?;
/// println!("{summing}");
/// # Ok::<(), rawpmc::Error>(())
/// ```
///
/// # Errors
///
/// As [`Builder::explain`].
pub fn explain<T>(work: impl FnMut() -> T) -> Result<Explanation> {
    Metrics::builder().explain(None, work)
}

impl Builder {
    /// Benchmarks `work` once for each pass, and chooses each round of passes from the nodes that were over their
    /// thresholds. With a `level`, it measures the whole tree down to that level instead.
    ///
    /// It counts through `perf`, in the builder's ring and on its CPU. On a hybrid the thread is kept on one kind of
    /// core meanwhile. `work` should do the same each time.
    ///
    /// # Errors
    ///
    /// As [`benchmark`](Self::benchmark), and if there is no PMU or the processor has no tree. `work` is then not called.
    pub fn explain<T>(self, level: Option<u8>, mut work: impl FnMut() -> T) -> Result<Explanation> {
        Explanation::run(
            &self.options.with_environment()?,
            level,
            &mut |metrics, iterations| sample(metrics, iterations, &mut work),
            &mut |metrics, iterations| sample(metrics, iterations, &mut || ()),
        )
    }
}

/// A closure's shares of the top-down tree. `Display` gives the tree, the bottleneck and what to try.
#[derive(Clone, Debug)]
pub struct Explanation {
    benchmark: Benchmark,
    /// Its one region is the median sample.
    report: model::Report,
}

impl Explanation {
    /// The names of the nodes from level 1 down to the bottleneck. It is empty if nothing stands out.
    pub fn path(&self) -> Vec<&str> {
        self.report.explanation(&self.report.regions[0]).map(|it| it.path()).unwrap_or_default()
    }

    /// The share in per cent of a node such as `tma_dram_bound`, if it was measured and is possible.
    pub fn share(&self, node: &str) -> Option<f64> {
        Some(self.report.metric(&self.report.regions[0], node)?.value)
    }

    /// Whether the share of `node` has the mark `~`: it rests on a default, or on passes whose cycles differ.
    pub fn is_in_doubt(&self, node: &str) -> bool {
        let (report, region) = (&self.report, &self.report.regions[0]);
        report.metric(region, node).is_some_and(|share| report.is_in_doubt(&share))
    }

    /// The worst verdict among the samples of all passes.
    pub fn verdict(&self) -> Verdict {
        self.benchmark.verdict()
    }

    /// The counts of one iteration, and the number of passes.
    pub fn benchmark(&self) -> &Benchmark {
        &self.benchmark
    }

    /// The result to save, for `rawpmc report` and `rawpmc compare`. Its one region is called `benchmark`, and has
    /// a call for each iteration of the median sample.
    pub fn report(&self) -> Report {
        Report(self.report.clone())
    }

    fn run(options: &Options, level: Option<u8>, work: Sampler<'_>, nothing: Sampler<'_>) -> Result<Self> {
        let options =
            Options { backend: Some(Backend::Perf), constants: Some(constants::here()), ..options.clone() };
        let kinds = kinds_of_core(&options)?;
        let Some((kind, other_kinds)) = kinds.split_first().filter(|(kind, _)| kind.processor.pmu.is_some())
        else {
            let reason = Code::NoPmu.because("this machine has no PMU, so nothing can be explained");
            return Err(Error::from(reason.with_cure("rawpmc doctor")));
        };
        let others =
            other_kinds.iter().filter_map(|kind| kind.cpus.as_ref()).flat_map(|cpus| cpus.iter()).collect();
        let _confinement =
            (!other_kinds.is_empty()).then(|| affinity::avoid(gettid(), others)).transpose()?;

        let mut schedule = Schedule::new(&core(kind), &options.request(), level)?;
        let mut benchmark = Benchmark::new(&options)?;
        loop {
            let passes = schedule.next_round(benchmark.median_sample())?;
            if passes.is_empty() {
                break;
            }
            for pass in passes {
                benchmark.measure(options.with_request(pass), work, nothing)?;
            }
        }
        let mut report = benchmark.report_by_iteration();
        schedule.describe(&mut report)?;
        Ok(Self { benchmark, report })
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)
    }
}
