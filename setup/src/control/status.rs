//! Compares the machine with what the journal says was set up.

use std::path::Path;

use rawpmc_model::CpuList;
use rawpmc_model::record::{DIRECTORY, HOLDER_DIED, Record, record_path};

use super::journal::{Claim, Journal, Owner};
use super::release::recorded_cpus;
use super::session::Session;
use super::{Blueprint, Result, rdpmc};
use crate::holder::Readers;
use crate::machine::{Machine, kernel};
use crate::registers::{Bank, Difference};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum State {
    NotSetUp,
    /// The registers hold what was written.
    Intact,
    /// The registers were not compared, because only root can read them.
    Unchecked,
    Changed(Vec<Difference>),
    /// The registers are right, but no program may read them.
    RdpmcOff,
    /// The holder is gone, so perf can take the counters and no program may read them.
    HolderDied,
    /// The CPU's record is damaged, or does not match its generation.
    Damaged,
    Offline,
    /// A `setup` or `reset` did not finish.
    Interrupted,
    /// A `run -c` was killed before it could release the CPU.
    Abandoned,
}

pub(crate) struct CpuStatus {
    pub(crate) cpu: usize,
    pub(crate) state: State,
    pub(crate) blueprint: Option<Blueprint>,
    pub(crate) owner: Option<Owner>,
    pub(crate) readers: Option<Readers>,
}

pub(crate) struct Status {
    pub(crate) cpus: Vec<CpuStatus>,
    /// The machine-wide settings that `reset` would restore.
    pub(crate) settings: Vec<String>,
}

/// Examines `cpus`, or each CPU that was changed.
pub(crate) fn status(machine: &dyn Machine, cpus: Option<&CpuList>) -> Result<Status> {
    // Without the lock, a `setup` that is still running would look like one that was killed.
    let can_lock = machine.is_root() && !machine.list(Path::new(DIRECTORY)).is_empty();
    let session = can_lock.then(|| Session::open(machine)).transpose()?;
    let journal = session.as_ref().map_or_else(|| Journal::load(machine), |open| Ok(open.journal.clone()))?;
    let changed: CpuList = journal.cpus.keys().copied().chain(recorded_cpus(machine)).collect();
    let cpus = cpus.unwrap_or(&changed).iter().map(|cpu| {
        let claim = journal.cpus.get(&cpu);
        let state = match claim {
            Some(claim) => examine(machine, cpu, claim)?,
            None if changed.contains(cpu) => State::Interrupted,
            None => State::NotSetUp,
        };
        let (blueprint, owner) =
            claim.map(|claim| (claim.blueprint.clone(), claim.owner)).unwrap_or_default();
        Ok(CpuStatus { cpu, state, blueprint, owner, readers: claim.map(|claim| claim.readers) })
    });
    let others = journal.cpus.values().flat_map(|claim| &claim.others);
    let settings = journal.shared.iter().chain(others).map(ToString::to_string).collect();
    Ok(Status { cpus: cpus.collect::<Result<_>>()?, settings })
}

fn examine(machine: &dyn Machine, cpu: usize, claim: &Claim) -> Result<State> {
    if claim.owner.is_some_and(|owner| !owner.is_alive(machine)) {
        return Ok(State::Abandoned);
    }
    if !kernel::online_cpus(machine)?.contains(cpu) {
        return Ok(State::Offline);
    }
    let (Some(blueprint), Ok(record)) = (&claim.blueprint, machine.read_bytes(&record_path(cpu))) else {
        return Ok(State::Interrupted);
    };
    let Ok(record) = Record::from_bytes(&record) else { return Ok(State::Damaged) };
    match machine.generation(cpu) {
        Ok(generation) if generation == record.generation => {}
        Ok(HOLDER_DIED) => return Ok(State::HolderDied),
        _ => return Ok(State::Damaged),
    }
    if !machine.is_root() {
        return Ok(State::Unchecked);
    }
    kernel::require_msr_driver(machine)?;
    let differences = Bank { machine, cpu, layout: claim.layout }.differences(&blueprint.image)?;
    Ok(if !differences.is_empty() {
        State::Changed(differences)
    } else if rdpmc::allows(machine, claim.readers) {
        State::Intact
    } else {
        State::RdpmcOff
    })
}

impl CpuStatus {
    /// Says what is wrong with the CPU, if anything, and gives the cure.
    pub(crate) fn fault(&self) -> Option<(String, String)> {
        let cpu = self.cpu;
        let (again, reset) = (format!("set CPU {cpu} up again"), format!("sudo rawpmc reset -c {cpu}"));
        Some(match &self.state {
            State::NotSetUp | State::Intact | State::Unchecked => return None,
            State::Changed(differences) => {
                let list = differences.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
                let cure =
                    format!("keep perf, the NMI watchdog and other counting tools off it, and {again}");
                (format!("the registers of CPU {cpu} have changed: {list}"), cure)
            }
            State::RdpmcOff => (format!("rdpmc was switched off, so no program can read CPU {cpu}"), again),
            State::HolderDied => (
                format!("the holder that kept perf off CPU {cpu} was killed, or the CPU went offline"),
                again,
            ),
            State::Damaged => (format!("{} or its generation is damaged", record_path(cpu).display()), again),
            State::Offline => {
                (format!("CPU {cpu} has gone offline"), format!("bring it online, then {reset}"))
            }
            State::Interrupted => (format!("a change to CPU {cpu} did not finish"), reset),
            State::Abandoned => (format!("a `rawpmc run` was killed before it released CPU {cpu}"), reset),
        })
    }
}

impl State {
    pub(crate) fn word(&self) -> &'static str {
        match self {
            Self::NotSetUp => "not-set-up",
            Self::Intact => "intact",
            Self::Unchecked => "unchecked",
            Self::Changed(_) => "changed",
            Self::RdpmcOff => "rdpmc-off",
            Self::HolderDied => "holder-died",
            Self::Damaged => "damaged",
            Self::Offline => "offline",
            Self::Interrupted => "interrupted",
            Self::Abandoned => "abandoned",
        }
    }

    pub(crate) fn differences(&self) -> &[Difference] {
        match self {
            Self::Changed(differences) => differences,
            _ => &[],
        }
    }
}
