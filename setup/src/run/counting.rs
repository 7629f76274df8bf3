//! What the two ways of counting a command have in common.

use rawpmc::{Backend, Error};
use rawpmc_linux::perf::Loan;
use rawpmc_model::cpu_list::CpuList;
use rawpmc_model::event::Selection;
use rawpmc_model::report::Region;

use crate::child::Usage;

/// Counts the hardware events of a whole command. For each execution the calls are `prepare`, `start`,
/// `poll` about once a second, and `stop`.
pub(super) trait Counting {
    fn backend(&self) -> Backend;
    /// The events, formulas and notes of all passes together.
    fn whole(&self) -> &Selection;
    fn passes(&self) -> usize;
    /// The CPUs that the command must be pinned to.
    fn cpus(&self) -> Option<&CpuList>;
    /// Gets ready for `pass`, and gives what the command's regions need in order to count it too.
    fn prepare(&mut self, pass: usize) -> Result<Option<Loan>, Error>;
    /// Keeps the descriptors of the prepared pass from the command. Its regions then need passes of their own.
    fn withhold_descriptors(&mut self) {}
    /// What the regions need in order to count `pass` alone, if they ever have to.
    fn for_regions_alone(&self, pass: usize) -> Option<Loan>;
    fn start(&mut self) -> Result<(), Error>;
    fn poll(&mut self) -> Result<(), Error>;
    /// The region [`TOTAL`] with its hardware events and verdict. `last_cpus` is where the command
    /// was allowed to run when it ended.
    fn stop(&mut self, usage: &Usage, last_cpus: Option<&CpuList>) -> Result<Region, Error>;
    /// Puts the machine back.
    fn release(self: Box<Self>) -> Result<(), Error>;
}
