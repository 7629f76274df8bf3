//! Setting CPUs up for each pass of `run -c`.

use rawpmc_model::events::select;
use rawpmc_model::{CpuList, Error, Request, Selection};

use super::isolation;
use super::msr_set::MsrSet;
use super::options::RunOptions;
use super::passes::{Core, split};
use crate::control::lease::Lease;
use crate::control::{self, Blueprints};
use crate::machine::{Host, Machine, kernel};

pub(super) struct RawPasses {
    lease: Lease<'static>,
    pub(super) passes: Vec<Blueprints>,
    /// The pass that the registers are known to hold.
    programmed: Option<usize>,
}

impl RawPasses {
    /// Sets `cpus` up for the first pass. Gives the passes, and what they count together.
    pub(super) fn new(
        cpus: &CpuList,
        request: &Request,
        options: &RunOptions,
    ) -> Result<(Self, Selection), Error> {
        let cores = cores_of(cpus)?;
        let mut whole = common_selection(request, &cores)?;
        let plan = |request: &Request| control::for_this_machine(&Host, cpus, request, options.energy);
        let passes = split(request, &mut whole, &cores)?.iter().map(plan).collect::<Result<Vec<_>, _>>()?;
        let changes = isolation::changes(&Host, &passes[0], options)?;
        let lease = Lease::take(&Host, passes[0].clone(), options.readers()?, options.force)?;
        changes.iter().try_for_each(|change| lease.change(change))?;
        whole.notes.push(format!(
            "the total is all that CPU {cpus} did meanwhile. Clean means that the command never left it, \
             and that no other task was seen there"
        ));
        whole.notes.extend(isolation::notes(options));
        Ok((Self { lease, passes, programmed: Some(0) }, whole))
    }

    /// Programs the registers for `pass`, unless they hold it already.
    pub(super) fn open(&mut self, pass: usize) -> Result<MsrSet<'_>, Error> {
        if self.programmed != Some(pass) {
            self.lease.reprogram(self.passes[pass].clone())?;
            self.programmed = Some(pass);
        }
        Ok(MsrSet::new(&self.lease, &mut self.programmed))
    }
}

/// The kind of core of each of `cpus`.
fn cores_of(cpus: &CpuList) -> Result<Vec<Core>, Error> {
    kernel::require_online(&Host, cpus)?;
    let view = kernel::view(&Host);
    let core = |cpu| {
        let processor = Host.processor(cpu, &view)?;
        kernel::require_pmu(&Host, &processor, &view)?;
        Ok(Core { processor, taken: Vec::new() })
    };
    cpus.iter().map(core).collect()
}

/// What all of `cores` can count.
fn common_selection(request: &Request, cores: &[Core]) -> Result<Selection, Error> {
    let differs = Error::unavailable("the kinds of core among these CPUs count these events differently")
        .with_cure("-c with CPUs of one kind");
    let mut common = select(Some(&cores[0].processor), request)?;
    for pair in cores.windows(2).filter(|pair| pair[0].processor != pair[1].processor) {
        let other = select(Some(&pair[1].processor), request)?;
        if common.formulas != other.formulas {
            return Err(differs);
        }
        common.intersect(&other, &differs);
    }
    Ok(common)
}
