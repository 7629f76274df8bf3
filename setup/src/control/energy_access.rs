//! Shares the energy counters with a group. Only powercap's files are shared, and never the MSR device.

use std::path::Path;

use rawpmc_model::Error;

use super::Result;
use super::journal::Value;
use crate::machine::{Access, Machine};

const POWERCAP: &str = "/sys/class/powercap";
const GROUP_READS: u32 = 0o040;

/// The changes that let one group read every energy domain.
pub(crate) struct Grant(pub(super) Vec<Value>);

impl Grant {
    pub(crate) fn to_group(machine: &dyn Machine, group: u32) -> Result<Self> {
        // The zones of AMD's processors are named `intel-rapl` too.
        let is_rapl = |zone: &Path| {
            zone.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"intel-rapl:"))
        };
        let zones = machine.list(Path::new(POWERCAP)).into_iter().filter(|zone| is_rapl(zone));
        let values = zones.filter_map(|zone| {
            let path = zone.join("energy_uj");
            let mode = machine.access(&path).ok()?.mode | GROUP_READS;
            Some(Value::Access { path, access: Access { group, mode } })
        });
        let values: Vec<Value> = values.collect();
        if values.is_empty() {
            return Err(Error::unavailable(format!("there is no energy counter to share in {POWERCAP}"))
                .with_cure(
                    "sudo modprobe intel_rapl_msr, which serves AMD too; a virtual machine has none",
                ));
        }
        Ok(Self(values))
    }
}
