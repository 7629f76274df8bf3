//! The kinds of core that this machine has, and their PMUs.

use rawpmc_model::event::Counter;
use rawpmc_model::processor::{CoreGroup, Cpuid, KernelView, Vendor, groups_of};

use crate::{probe, sysfs};

/// What this machine's kernel says about its PMUs.
pub fn kernel_view() -> KernelView {
    KernelView::read(&sysfs::text).with_probe(probe::advances)
}

/// One entry for each kind of core; none if the kernel found no PMU. It never moves the thread.
pub fn core_groups() -> Vec<CoreGroup> {
    groups_of(&Cpuid::here(), &kernel_view())
}

/// The counter on which the NMI watchdog counts cycles, if it is on.
pub fn watchdog_counter(group: &CoreGroup) -> Option<Counter> {
    let is_intel = group.processor.identity.vendor == Vendor::Intel;
    let is_on = sysfs::read::<u8>(sysfs::NMI_WATCHDOG) == Some(1);
    is_on.then_some(if is_intel { Counter::Fixed(1) } else { Counter::General(0) })
}
