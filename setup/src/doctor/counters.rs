//! Finds counters that firmware or another tool has left running.

use rawpmc_model::{CpuList, Request};

use super::{Facts, Finding, Level};
use crate::control::for_this_machine;
use crate::machine::kernel;
use crate::registers::{Bank, LEFT_RUNNING_CURE};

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
        let controls = Bank { machine, cpu, layout: blueprint.layout }.running().ok()?;
        // perf's counters always interrupt on overflow.
        let running: Vec<_> = controls.iter().filter(|it| !it.interrupts()).map(|it| it.counter).collect();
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
