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
    /// The process that saved the result.
    pub pid: Option<u32>,
    /// Its MPI or Slurm rank.
    pub rank: Option<u32>,
    /// When, in seconds since 1970.
    pub unix_time: Option<u64>,
}

#[cfg(feature = "report")]
impl Machine {
    /// This machine and this process, now.
    pub fn current() -> Self {
        let cpuid = x86::cpuid::CpuId::new();
        let features = cpuid.get_feature_info();
        let model = cpuid.get_vendor_info().zip(features.as_ref()).map(|(vendor, leaf)| {
            format!("{vendor}-{}-{:X}-{:X}", leaf.family_id(), leaf.model_id(), leaf.stepping_id())
        });
        let read = |path: &str| std::fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
        let uname = nix::sys::utsname::uname().ok();
        Self {
            host: uname.map(|names| names.nodename().to_string_lossy().into_owned()),
            processor: cpuid.get_processor_brand_string().map(|brand| brand.as_str().trim().to_owned()),
            model,
            cpus: read("/sys/devices/system/cpu/online"),
            smt: read("/sys/devices/system/cpu/smt/active").map(|active| active == "1"),
            hypervisor: features.map(|leaf| leaf.has_hypervisor()),
            governor: read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
            kernel: uname.map(|names| names.release().to_string_lossy().into_owned()),
            rawpmc: Some(env!("CARGO_PKG_VERSION").into()),
            pid: Some(std::process::id()),
            rank: rank(),
            unix_time: std::time::UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs()),
        }
    }
}

/// Slurm comes last: under `mpirun` in a batch job, every process inherits one `SLURM_PROCID`.
#[cfg(feature = "report")]
fn rank() -> Option<u32> {
    ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID", "SLURM_PROCID"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok()?.trim().parse().ok())
}
