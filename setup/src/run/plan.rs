//! What is counted in each pass, and by which of the two methods.

use rawpmc_linux::options::Options;
use rawpmc_model::report::Backend;
use rawpmc_model::{CpuList, Error, Selection};

use super::options::RunOptions;
use super::perf::PerfPasses;
use super::raw::RawPasses;
use crate::machine::{Host, kernel};

pub(super) struct Plan {
    pub(super) backend: Backend,
    /// The events, formulas and notes of all passes together.
    pub(super) whole: Selection,
    pub(super) passes: usize,
    /// With `-c`, the CPUs that the command is pinned to.
    pub(super) cpus: Option<CpuList>,
    pub(super) method: Method,
}

pub(super) enum Method {
    /// Events that follow the command.
    Perf(PerfPasses),
    /// The registers of the CPUs that the command is pinned to.
    Raw(RawPasses),
}

impl Plan {
    /// With `-c`, this sets the CPUs up. They are put back when the plan is dropped.
    pub(super) fn new(options: &RunOptions, wanted: &Options) -> Result<Self, Error> {
        let Some(cpus) = &options.cpus else {
            let (perf, whole) = PerfPasses::new(wanted)?;
            let (backend, passes) = (perf.backend, perf.passes.len());
            return Ok(Self { backend, whole, passes, cpus: None, method: Method::Perf(perf) });
        };
        kernel::require_root(&Host, "run -c")?;
        let cpus = cpus.resolve(&Host)?;
        let (raw, whole) = RawPasses::new(&cpus, &wanted.request(), options)?;
        Ok(Self {
            backend: Backend::Raw,
            whole,
            passes: raw.passes.len(),
            cpus: Some(cpus),
            method: Method::Raw(raw),
        })
    }
}
