//! The ceilings of some CPUs, in the form in which they are printed, cached and loaded.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rawpmc_model::processor::brand;
use rawpmc_model::{CpuList, Error, Reason};
use serde::{Deserialize, Serialize};

use super::roof::Roof;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ceilings {
    /// Each is above 0.
    #[serde(rename = "ceilings")]
    pub(super) rates: BTreeMap<Roof, f64>,
    /// A file that was written by hand need not have it.
    #[serde(default)]
    pub(super) measurement: Measurement,
}

/// How ceilings were measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Measurement {
    pub(super) processor: Option<String>,
    /// A list such as `0-3`. Each of them ran one thread.
    pub(super) cpus: Option<String>,
    pub(super) unix_time: Option<u64>,
    /// The kernel that reached each ceiling.
    pub(super) kernels: BTreeMap<Roof, String>,
    /// The bytes that all threads together streamed through.
    pub(super) working_sets: BTreeMap<Roof, usize>,
    /// Why a ceiling may be below what the machine can do.
    pub(super) disturbed: BTreeMap<Roof, Reason>,
    pub(super) absent: BTreeMap<Roof, Reason>,
}

impl Ceilings {
    /// The ceilings that `rawpmc roofline` saved as JSON, unless they are known not to be those of `cpus`.
    pub(crate) fn load(path: &Path, cpus: &CpuList) -> Result<Self, Error> {
        let name = path.display();
        let text = fs::read_to_string(path).map_err(|cause| Error::io(format_args!("read {name}"), cause))?;
        let refuse = |cause| {
            Error::invalid(format_args!("cannot use the ceilings in {name}: {cause}"))
                .with_cure("a file from `rawpmc roofline -o FILE.json`, on the CPUs that the command gets")
        };
        let ceilings: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| refuse(cause.to_string()))?;
        ceilings.objection(cpus).map_or(Ok(ceilings), |cause| Err(refuse(cause)))
    }

    pub(super) fn objection(&self, cpus: &CpuList) -> Option<String> {
        if let Some((roof, _)) = self.rates.iter().find(|(_, rate)| !(1e-9..1e12).contains(*rate)) {
            return Some(format!("`{}` is no rate in {}", roof.key(), roof.unit()));
        }
        let has = |is_wanted: fn(&Roof) -> bool| self.rates.keys().any(is_wanted);
        if !has(|roof| matches!(roof, Roof::Peak(_))) || !has(|roof| matches!(roof, Roof::Bandwidth(_))) {
            return Some(
                "it needs a peak such as `dp-gflops`, and a bandwidth such as `dram-gb-per-s`".into(),
            );
        }
        let Measurement { processor, cpus: measured, .. } = &self.measurement;
        if let Some(other) = processor.as_ref().filter(|processor| **processor != brand()) {
            return Some(format!("they were measured on another processor, {other}"));
        }
        let other = measured.as_ref().filter(|measured| measured.parse().as_ref() != Ok(cpus));
        other.map(|other| format!("they are those of CPU {other}, and the command gets CPU {cpus}"))
    }
}
