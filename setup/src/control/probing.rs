//! Tests for events that a hypervisor filters out, when every CPU is set up and so perf has no counter to
//! test them on.

use rawpmc_linux::probe;
use rawpmc_model::{CpuList, Request};

use super::lease::Lease;
use super::{Blueprints, Result, for_this_machine};
use crate::holder::Readers;
use crate::machine::Machine;

/// Plans as [`for_this_machine`] does. In a guest, it may program one of `cpus` for a moment to test the
/// events.
pub(crate) fn for_setting_up(
    machine: &dyn Machine,
    cpus: &CpuList,
    request: &Request,
    energy: bool,
    force: bool,
) -> Result<Blueprints> {
    let blueprints = for_this_machine(machine, cpus, request, energy)?;
    let untried = blueprints.iter().find(|(_, it)| it.selection.events.iter().any(probe::is_untried));
    let Some((&cpu, blueprint)) = untried else { return Ok(blueprints) };

    let lease = Lease::take(machine, [(cpu, blueprint.clone())].into(), Readers::ROOT, force)?;
    let before = lease.counts(cpu)?;
    let pinned = rawpmc_linux::affinity::pin(cpu)?;
    let worked = (0..probe::ROUNDS).all(|_| probe::provoke().is_ok());
    drop(pinned);
    for ((placed, before), after) in blueprint.counters.iter().zip(before).zip(lease.counts(cpu)?) {
        let event = &blueprint.selection.events[placed.programmed.event];
        if worked && event.ring.counts_user() {
            probe::conclude(event, after != before);
        }
    }
    lease.release()?;
    for_this_machine(machine, cpus, request, energy)
}
