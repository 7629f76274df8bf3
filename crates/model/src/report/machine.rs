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
