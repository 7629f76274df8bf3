//! Where, when and by which process a result is being measured.

use std::borrow::Cow;

use rawpmc_model::processor::{Cpuid, Identity, brand, identity};
use rawpmc_model::report::{Machine, Report, Revision};

use crate::sysfs;
use crate::topology::{CPUS, Topology};

/// `report`, with this machine in it unless it names another.
pub fn measured_here(report: &Report) -> Cow<'_, Report> {
    let mut report = Cow::Borrowed(report);
    if report.machine.is_none() {
        report.to_mut().machine = Some(current());
        report.to_mut().revision = given_revision();
    }
    report
}

/// The label and the commit that the environment gives.
pub fn given_revision() -> Revision {
    let text = |name| Some(crate::sys::environment::variable(name)?.to_string_lossy().into_owned());
    Revision { label: text("RAWPMC_LABEL"), commit: text("RAWPMC_COMMIT"), ..Revision::default() }
}

/// This machine and this process, now.
pub fn current() -> Machine {
    let uname = nix::sys::utsname::uname().ok();
    Machine {
        host: uname.map(|names| names.nodename().to_string_lossy().into_owned()),
        processor: Some(brand()).filter(|brand| !brand.is_empty()),
        // A thread on a hybrid may have run on both kinds of core.
        model: Some(rawpmc_model::events::model_name(&Identity { kind: None, ..identity() })),
        cpus: Topology::HERE.online().ok().map(|cpus| cpus.to_string()),
        smt: Topology::HERE.is_smt_active(),
        hypervisor: Some(Cpuid::here().has_hypervisor()),
        governor: sysfs::read(format!("{CPUS}/cpu0/cpufreq/scaling_governor")),
        kernel: uname.map(|names| names.release().to_string_lossy().into_owned()),
        rawpmc: Some(env!("CARGO_PKG_VERSION").into()),
        program: std::env::current_exe()
            .ok()
            .and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned())),
        pid: Some(std::process::id()),
        rank: rank(),
        unix_time: std::time::UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs()),
        job: None,
    }
}

/// Slurm comes last: under `mpirun` in a batch job, every process inherits one `SLURM_PROCID`.
pub const RANK_VARIABLES: [&str; 6] =
    ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID", "SLURM_PROCID"];

/// The MPI or Slurm rank of this process.
pub fn rank() -> Option<u32> {
    let number = |name| crate::sys::environment::variable(name)?.to_str()?.trim().parse().ok();
    RANK_VARIABLES.into_iter().find_map(number)
}
