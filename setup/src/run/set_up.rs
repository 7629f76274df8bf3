//! The set-up of `run -c`, for a child that reads the counters by itself.

use rawpmc_linux::options::Options;
use rawpmc_model::{Error, Formula};

use super::executor::clear_leftovers;
use super::options::RunOptions;
use super::passes::Kinds;
use super::plan::{Method, Plan};

/// CPUs that are programmed for one pass at a time. Dropping this puts them back.
pub(crate) struct SetUp(Plan);

impl SetUp {
    /// `options` name the CPUs.
    pub(crate) fn new(options: &RunOptions, wanted: &Options) -> Result<Self, Error> {
        clear_leftovers()?;
        Plan::new(options, wanted, Kinds::One).map(Self)
    }

    pub(crate) fn passes(&self) -> usize {
        self.0.passes
    }

    /// The metrics of all passes.
    pub(crate) fn formulas(&self) -> &[Formula] {
        &self.0.whole.formulas
    }

    /// Calls `measure` while the counters are programmed for `pass`, and this thread keeps off their CPUs.
    pub(crate) fn during<T>(&mut self, pass: usize, measure: impl FnOnce() -> T) -> Result<T, Error> {
        let _programmed = match &mut self.0.method {
            Method::Raw(passes) => Some(passes.open(pass)?),
            _ => None,
        };
        Ok(measure())
    }
}
