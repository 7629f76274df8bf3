//! What makes right counts vary from run to run.

use std::collections::BTreeMap;
use std::time::Duration;

use rawpmc::internal::CpuList;

use super::{Finding, Level, Patient};
use crate::machine::{Machine, kernel};

/// Twenty of the ticks in which `/proc/stat` counts.
const WATCH: Duration = Duration::from_millis(200);
const BUSY_PERCENT: u64 = 20;

pub(super) fn busy_sibling(patient: &Patient<'_>) -> Option<Finding> {
    let Patient { machine, cpus, .. } = patient;
    let siblings = cpus.iter().flat_map(|cpu| kernel::siblings(*machine, cpu).iter().collect::<Vec<_>>());
    let siblings: CpuList = siblings.collect();
    if siblings.is_empty() {
        return Some(Finding::ok(format!("CPU {cpus} has no SMT sibling online")));
    }
    let before = ticks(*machine)?;
    machine.sleep(WATCH);
    let after = ticks(*machine)?;
    let is_busy = |cpu: &usize| {
        before.get(cpu).zip(after.get(cpu)).is_some_and(|(before, after)| {
            100 * after.busy.saturating_sub(before.busy) > BUSY_PERCENT * after.all.saturating_sub(before.all)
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

pub(super) fn governor(patient: &Patient<'_>) -> Option<Finding> {
    let path = |cpu| format!("{}/cpu{cpu}/cpufreq/scaling_governor", kernel::CPUS);
    let governors =
        patient.cpus.iter().filter_map(|cpu| Some((cpu, kernel::setting(patient.machine, path(cpu))?)));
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

struct Ticks {
    busy: u64,
    all: u64,
}

/// By CPU. A line has user, nice, system, idle, iowait, irq, softirq and steal time.
fn ticks(machine: &dyn Machine) -> Option<BTreeMap<usize, Ticks>> {
    let of_line = |line: &str| {
        let (cpu, times) = line.strip_prefix("cpu")?.split_once(' ')?;
        let times: Vec<u64> = times.split_whitespace().take(8).filter_map(|time| time.parse().ok()).collect();
        let (all, idle) = (times.iter().sum::<u64>(), times.get(3..5)?.iter().sum::<u64>());
        Some((cpu.parse().ok()?, Ticks { busy: all - idle, all }))
    };
    Some(kernel::setting(machine, "/proc/stat")?.lines().filter_map(of_line).collect())
}
