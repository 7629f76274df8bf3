//! A session holds the lock and the journal. It has the steps that setting up and releasing have in common.

use rawpmc_model::Error;
use rawpmc_model::record::{DIRECTORY, record_path};

use super::Result;
use super::journal::{self, Journal, Owner, Value};
use crate::machine::{Guard, Machine};

pub(super) struct Session<'m> {
    pub(super) machine: &'m dyn Machine,
    pub(super) journal: Journal,
    _lock: Guard,
}

impl<'m> Session<'m> {
    /// Waits for any other `setup` or `reset` to finish.
    pub(super) fn open(machine: &'m dyn Machine) -> Result<Self> {
        Self::open_with(machine, Journal::load)
    }

    pub(super) fn open_with(
        machine: &'m dyn Machine,
        load: impl FnOnce(&dyn Machine) -> Result<Journal>,
    ) -> Result<Self> {
        let lock = machine.lock().map_err(|cause| Error::io(format_args!("lock {DIRECTORY}"), cause))?;
        Ok(Self { machine, journal: load(machine)?, _lock: lock })
    }

    pub(super) fn save(&self) -> Result<()> {
        self.journal.save(self.machine)
    }

    /// Writes `wanted`, and journals the old value. That is restored when `cpu` is released, or
    /// with `None` when the last CPU is. Gives the old value if it differs.
    pub(super) fn change(&mut self, cpu: Option<usize>, wanted: &Value) -> Result<Option<Value>> {
        let present = wanted.present(self.machine)?;
        if present == *wanted {
            return Ok(None);
        }
        let claim = cpu.and_then(|cpu| self.journal.cpus.get_mut(&cpu));
        let originals = claim.map_or(&mut self.journal.shared, |claim| &mut claim.others);
        if !originals.iter().any(|original| original.is_of_the_same_thing(wanted)) {
            originals.push(present.clone());
            self.save()?;
        }
        wanted.write(self.machine)?;
        Ok(Some(present))
    }

    /// Tells new and running readers that `cpu` is no longer set up. Call this before writing any of its
    /// registers.
    pub(super) fn withdraw(&mut self, cpu: usize) -> Result<()> {
        journal::remove(self.machine, &record_path(cpu))?;
        let advanced = self.machine.advance_generation(cpu);
        advanced.map_err(|cause| Error::io(format_args!("advance the generation of CPU {cpu}"), cause))?;
        if let Some(claim) = self.journal.cpus.get_mut(&cpu) {
            claim.blueprint = None;
        }
        Ok(())
    }

    /// Lets perf use the counters of `cpu` again. Call [`withdraw`](Self::withdraw) first.
    pub(super) fn end_holder(&self, cpu: usize) -> Result<()> {
        self.machine.end_holder(cpu).map_err(|cause| {
            Error::io(format_args!("end the holder of CPU {cpu}"), cause)
                .with_cure("if it has been stopped, sudo pkill -CONT -f 'rawpmc hold'")
        })
    }

    /// Refuses a CPU that a running process other than `caller` is measuring on.
    pub(super) fn require_no_other_owner(&self, cpu: usize, caller: Option<Owner>) -> Result<()> {
        match self.journal.cpus.get(&cpu).and_then(|claim| claim.owner) {
            Some(owner) if Some(owner) != caller && owner.is_alive(self.machine) => {
                Err(Error::unavailable(format!("CPU {cpu} is in use by `rawpmc run`, process {}", owner.pid))
                    .with_cure("wait for it, choose other CPUs with -c, or spoil its results with --force"))
            }
            _ => Ok(()),
        }
    }
}
