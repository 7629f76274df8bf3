//! Where, when and by which process a result was measured.

use serde::{Deserialize, Serialize};

/// Where a result was measured. `None` is unknown or, in a merged result, not the same throughout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    /// The host's name.
    pub host: Option<String>,
    /// The processor's brand string.
    pub processor: Option<String>,
    /// Vendor, family, model and stepping, as `--model` takes them: `GenuineIntel-6-55-7`.
    pub model: Option<String>,
    /// The CPUs that are online, as a list: `0-7`.
    pub cpus: Option<String>,
    /// Whether cores run two threads.
    pub smt: Option<bool>,
    /// Whether it is a virtual machine.
    pub hypervisor: Option<bool>,
    /// The frequency governor of CPU 0.
    pub governor: Option<String>,
    /// The kernel's release.
    pub kernel: Option<String>,
    /// The version of rawpmc.
    pub rawpmc: Option<String>,
    /// The file name of the program that saved the result.
    pub program: Option<String>,
    /// The process that saved the result.
    pub pid: Option<u32>,
    /// Its MPI or Slurm rank.
    pub rank: Option<u32>,
    /// When, in seconds since 1970.
    pub unix_time: Option<u64>,
    /// When its job began, if `RAWPMC_OUTPUT` saved it. Files beside it that are older are not of that job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_began: Option<u64>,
}

#[cfg(feature = "report")]
impl Machine {
    /// This machine and this process, now.
    pub fn current() -> Self {
        use crate::processor::{Cpuid, Identity, brand, identity};
        use crate::sysfs::read;

        let uname = nix::sys::utsname::uname().ok();
        Self {
            host: uname.map(|names| names.nodename().to_string_lossy().into_owned()),
            processor: Some(brand()).filter(|brand| !brand.is_empty()),
            // A thread on a hybrid may have run on both kinds of core.
            model: Some(crate::events::model_name(&Identity { kind: None, ..identity() })),
            cpus: read("/sys/devices/system/cpu/online"),
            smt: read("/sys/devices/system/cpu/smt/active").map(|active: u8| active == 1),
            hypervisor: Some(Cpuid::here().has_hypervisor()),
            governor: read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
            kernel: uname.map(|names| names.release().to_string_lossy().into_owned()),
            rawpmc: Some(env!("CARGO_PKG_VERSION").into()),
            program: std::env::current_exe()
                .ok()
                .and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned())),
            pid: Some(std::process::id()),
            rank: rank(),
            unix_time: std::time::UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs()),
            job_began: None,
        }
    }
}

/// Slurm comes last: under `mpirun` in a batch job, every process inherits one `SLURM_PROCID`.
#[cfg(feature = "report")]
pub(crate) const RANK_VARIABLES: [&str; 6] =
    ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID", "SLURM_PROCID"];

#[cfg(feature = "report")]
pub(crate) fn rank() -> Option<u32> {
    let number = |name| crate::sys::environment::variable(name)?.to_str()?.trim().parse().ok();
    RANK_VARIABLES.into_iter().find_map(number)
}
