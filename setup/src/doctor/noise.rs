//! What makes correct counts vary from run to run.

use std::time::Duration;

use rawpmc_model::CpuList;

use super::{Facts, Finding, Level};
use crate::machine::kernel;

/// For how long a sibling is watched. It is twenty of the ticks that `/proc/stat` counts.
const WATCH: Duration = Duration::from_millis(200);
const BUSY_PERCENT: u64 = 20;

pub(super) fn busy_sibling(facts: &Facts<'_>) -> Option<Finding> {
    let Facts { machine, cpus, .. } = facts;
    let siblings = cpus.iter().flat_map(|cpu| kernel::siblings(*machine, cpu).iter().collect::<Vec<_>>());
    let siblings: CpuList = siblings.collect();
    if siblings.is_empty() {
        return Some(Finding::ok(format!("CPU {cpus} has no SMT sibling online")));
    }
    let before = kernel::ticks(*machine)?;
    machine.sleep(WATCH);
    let after = kernel::ticks(*machine)?;
    let is_busy = |cpu: &usize| {
        before.get(cpu).zip(after.get(cpu)).is_some_and(|(before, after)| {
            let (busy, idle) =
                (after.busy.saturating_sub(before.busy), after.idle.saturating_sub(before.idle));
            100 * busy > BUSY_PERCENT * (busy + idle)
        })
    };
    let busy: CpuList = siblings.iter().filter(is_busy).collect();
    Some(match busy.iter().next() {
        None => Finding::ok(format!("the SMT sibling of CPU {cpus}, CPU {siblings}, is idle")),
        Some(first) => Level::Warning.because(
            format!("the SMT sibling CPU {busy} is busy, which adds cycles and misses on its core"),
            format!("move that work, or echo 0 | sudo tee {}", kernel::online_switch(first)),
        ),
    })
}

pub(super) fn governor(facts: &Facts<'_>) -> Option<Finding> {
    let path = |cpu| format!("{}/cpu{cpu}/cpufreq/scaling_governor", kernel::CPUS);
    let governors =
        facts.cpus.iter().filter_map(|cpu| Some((cpu, kernel::setting(facts.machine, path(cpu))?)));
    let governors: Vec<_> = governors.collect();
    Some(match governors.iter().find(|(_, governor)| governor != "performance") {
        Some((cpu, governor)) => Level::Warning.because(
            format!("the frequency governor of CPU {cpu} is {governor}, so times vary with the load"),
            format!("echo performance | sudo tee {}", path(*cpu)),
        ),
        None if governors.is_empty() => Finding::ok("the kernel runs no frequency governor here"),
        None => Finding::ok("the frequency governor is performance"),
    })
}
