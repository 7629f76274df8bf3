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
    /// Its place in a job, if `RAWPMC_OUTPUT` saved it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
}

/// What a result says of the job that it is a part of. Times are in microseconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// The file name that the job was given. The names of its other files are made from it.
    pub output: String,
    /// When the job began. A file that was saved earlier belongs to another job.
    pub began: u64,
    /// When this part was saved. Other parts refer to it by this time.
    pub saved: u64,
    /// Whether a forked child saved it under a name with its process id.
    pub forked: bool,
    /// How many ranks were given this output, if that is known.
    pub ranks: Option<u32>,
    /// The `saved` times of other parts that this process found: its predecessor's and its children's.
    pub other_parts: Vec<u64>,
}
