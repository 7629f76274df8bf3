//! Counters that run for someone other than perf and rawpmc.

use rawpmc::Error;
use rawpmc_model::cpu_list::CpuList;
use rawpmc_model::event::{Counter, Request};

use super::{Finding, Level, Patient};
use crate::control::for_this_machine;
use crate::machine::kernel;
use crate::registers::{Bank, Control, Image, LEFT_RUNNING_CURE, Register};

/// Only root can see them, and only once the msr module is loaded.
pub(super) fn left_running(patient: &Patient<'_>) -> Option<Finding> {
    let machine = patient.machine;
    if !machine.is_root() || !kernel::has_msr_driver(machine) {
        return None;
    }
    let is_ours = |cpu| patient.status.iter().flat_map(|status| &status.cpus).any(|status| status.cpu == cpu);
    let others: CpuList = patient.cpus.iter().filter(|&cpu| !is_ours(cpu)).collect();
    let request = Request { with_fixed: true, ..Request::default() };
    let blueprints =
        for_this_machine(machine, &others, &request, false).ok().filter(|all| !all.is_empty())?;
    for (&cpu, blueprint) in &blueprints {
        // The other checks name what keeps root from the registers.
        let running = not_perfs(Bank { machine, cpu, layout: blueprint.layout }).ok()?;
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

fn not_perfs(bank: Bank<'_>) -> Result<Vec<Counter>, Error> {
    let mut running = Vec::new();
    for counter in bank.used_by_others(&Image::default())? {
        if !(Control { counter, bits: bank.read(Register::Control(counter))? }).interrupts() {
            running.push(counter);
        }
    }
    Ok(running)
}
