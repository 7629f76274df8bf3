//! Finds counters that firmware or another tool has left running.

use rawpmc_model::{Counter, CpuList, Error, Request};

use super::{Facts, Finding, Level};
use crate::control::for_this_machine;
use crate::machine::kernel;
use crate::registers::{Bank, Control, Image, LEFT_RUNNING_CURE, Register};

/// Only root can read the counters' controls, and only once the msr module is loaded.
pub(super) fn left_running(facts: &Facts<'_>) -> Option<Finding> {
    let machine = facts.machine;
    if !machine.is_root() || !kernel::has_msr_driver(machine) {
        return None;
    }
    let is_ours = |cpu| facts.status.iter().flat_map(|status| &status.cpus).any(|status| status.cpu == cpu);
    let others: CpuList = facts.cpus.iter().filter(|&cpu| !is_ours(cpu)).collect();
    let request = Request { with_fixed: true, ..Request::default() };
    let blueprints =
        for_this_machine(machine, &others, &request, false).ok().filter(|all| !all.is_empty())?;
    for (&cpu, blueprint) in &blueprints {
        // If the registers cannot be read, another check says why.
        let running = running_without_perf(Bank { machine, cpu, layout: blueprint.layout }).ok()?;
        if !running.is_empty() {
            let names = running.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let is_needed = blueprint.image.counters().any(|counter| running.contains(&counter));
            return Some((if is_needed { Level::Obstacle } else { Level::Warning }).because(
                format!("firmware or another tool, but not perf, has left {names} of CPU {cpu} running"),
                LEFT_RUNNING_CURE,
            ));
        }
    }
    Some(Finding::ok(format!("no counter of CPU {others} has been left running")))
}

/// perf's counters always interrupt on overflow, so these are the running ones that do not.
fn running_without_perf(bank: Bank<'_>) -> Result<Vec<Counter>, Error> {
    let mut running = Vec::new();
    for counter in bank.used_by_others(&Image::default())? {
        if !(Control { counter, bits: bank.read(Register::Control(counter))? }).interrupts() {
            running.push(counter);
        }
    }
    Ok(running)
}
