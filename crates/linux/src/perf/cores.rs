//! The kinds of core as perf sees them.

use rawpmc_model::Counter;
use rawpmc_model::processor::{CoreGroup, Cpuid, Vendor, groups_of};

use crate::topology::Topology;
use crate::{probe, sysfs};

/// One entry for each kind of core, and none if the kernel found no PMU. It never moves the thread.
pub fn core_groups() -> Vec<CoreGroup> {
    groups_of(&Cpuid::here(), &Topology::HERE.pmus().with_probe(probe::advances))
}

/// The counter on which the NMI watchdog counts cycles, if the watchdog is on.
pub fn watchdog_counter(group: &CoreGroup) -> Option<Counter> {
    let is_intel = group.processor.identity.vendor == Vendor::Intel;
    let is_on = sysfs::read::<u8>(sysfs::NMI_WATCHDOG) == Some(1);
    is_on.then_some(if is_intel { Counter::Fixed(1) } else { Counter::General(0) })
}
