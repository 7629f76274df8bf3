//! Setting CPUs up for each pass of `run -c`.

use rawpmc_model::events::select;
use rawpmc_model::plan::Core;
use rawpmc_model::{Absent, CpuList, Error, Request, Selection};

use super::isolation;
use super::msr_set::MsrSet;
use super::options::RunOptions;
use crate::control::lease::Lease;
use crate::control::{self, Blueprint, Blueprints};
use crate::machine::{Host, Machine, kernel};

pub(super) struct RawPasses {
    lease: Lease<'static>,
    passes: Vec<Blueprints>,
    /// The pass that the registers are known to hold.
    programmed: Option<usize>,
    with_energy: bool,
}

impl RawPasses {
    /// Sets `cpus` up for the first of `requests`. Each pass tells its readers why no pass has the `absent` events.
    pub(super) fn new(
        cpus: &CpuList,
        requests: &[Request],
        absent: &[Absent],
        options: &RunOptions,
    ) -> Result<Self, Error> {
        let mut passes = blueprints(cpus, requests, options.energy)?;
        for Blueprint { selection, .. } in passes.iter_mut().flat_map(Blueprints::values_mut) {
            let is_unknown = |it: &&Absent| {
                selection.position(&it.name).is_none()
                    && selection.absent.iter().all(|own| own.name != it.name)
            };
            let unknown = Vec::from_iter(absent.iter().filter(is_unknown).cloned());
            selection.absent.extend(unknown);
        }
        let changes = isolation::changes(&Host, &passes[0], options)?;
        let lease = Lease::take(&Host, passes[0].clone(), options.readers()?, options.force)?;
        changes.iter().try_for_each(|change| lease.change(change))?;
        Ok(Self { lease, passes, programmed: Some(0), with_energy: options.energy })
    }

    /// Makes a pass of each request.
    pub(super) fn replace(&mut self, requests: &[Request]) -> Result<(), Error> {
        let cpus = self.lease.blueprints().keys().copied().collect();
        (self.passes, self.programmed) = (blueprints(&cpus, requests, self.with_energy)?, None);
        Ok(())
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

fn blueprints(cpus: &CpuList, requests: &[Request], with_energy: bool) -> Result<Vec<Blueprints>, Error> {
    requests.iter().map(|request| control::for_this_machine(&Host, cpus, request, with_energy)).collect()
}

/// The kind of core of each of `cpus`.
pub(super) fn cores_of(cpus: &CpuList) -> Result<Vec<Core>, Error> {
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
pub(super) fn common_selection(request: &Request, cores: &[Core]) -> Result<Selection, Error> {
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
