//! `doctor --self-test`: every back end, counter, energy domain and memory controller, against work of a known size.

mod counting;
mod energy;
mod memory;
mod stream;

use rawpmc_linux::sysfs;
use rawpmc_model::events::model_name;
use rawpmc_model::processor::{brand, identity};
use rawpmc_model::{CpuList, Error, ErrorKind};

use super::{Finding, Level};
use crate::child::DeferredSignals;
use crate::control::Cpus;
use crate::machine::{Machine, kernel};

type Findings = Vec<(String, Finding)>;

/// What a bug report needs to say about the machine.
pub(crate) fn describe_machine() -> Findings {
    let release: String = sysfs::read("/proc/sys/kernel/osrelease").unwrap_or_default();
    [
        ("rawpmc", env!("CARGO_PKG_VERSION").into()),
        ("kernel", release),
        ("processor", format!("{} ({})", brand(), model_name(&identity()))),
    ]
    .map(|(name, text)| (name.into(), Finding::ok(text)))
    .into()
}

/// Tests `cpus`, or else one CPU of each kind. As root it sets each up for a moment, and restores it.
pub(crate) fn run(machine: &dyn Machine, cpus: Option<CpuList>) -> Result<Findings, Error> {
    let mut findings = vec![("clock".into(), judged(counting::clock()))];
    for cpu in cpus.map_or_else(|| one_of_each_kind(machine), Ok)?.iter() {
        findings.push((format!("perf/{cpu}"), judged(counting::perf(cpu))));
        let _deferred = DeferredSignals::new().map_err(|errno| Error::io("block signals", errno))?;
        findings.push((format!("raw/{cpu}"), judged(counting::raw(machine, cpu))));
        match counting::each_counter(machine, cpu) {
            Ok(counters) => findings.extend(counters),
            Err(error) => findings.push((format!("counters/{cpu}"), judged(Err(error)))),
        }
    }
    findings.extend(energy::each_domain());
    findings.extend(memory::each_socket(&Cpus::All.resolve(machine)?));
    Ok(findings)
}

fn one_of_each_kind(machine: &dyn Machine) -> Result<CpuList, Error> {
    let (view, usable) = (kernel::view(machine), Cpus::All.resolve(machine)?);
    let mut cpus: Vec<usize> = usable.iter().collect();
    // CPU 0 comes last, since it takes the most interrupts.
    cpus.sort_by_key(|&cpu| cpu == 0);
    let kind = |cpu| view.pmu_of(cpu).map(|pmu| pmu.perf_type);
    Ok(cpus
        .iter()
        .copied()
        .filter(|&cpu| cpus.iter().find(|&&first| kind(first) == kind(cpu)) == Some(&cpu))
        .collect())
}

/// A test is skipped if this machine or user cannot run it. Any other error is a failure.
fn judged(outcome: Result<Finding, Error>) -> Finding {
    outcome.unwrap_or_else(|error| {
        let level = if error.kind() == ErrorKind::Unavailable { Level::Skipped } else { Level::Failed };
        Finding { level, ..Finding::obstacle(&error) }
    })
}

fn passes_if(holds: bool, text: String) -> Finding {
    if holds { Finding::ok(text) } else { Level::Failed.because(text, "report this output as a bug") }
}
