//! Undoes the changes that the journal lists. Every step can be repeated, and its entry is removed only once
//! the step is done.

use std::path::Path;

use rawpmc_model::record::{DIRECTORY, cpu_of_record};
use rawpmc_model::{CpuList, Error};

use super::Result;
use super::journal::{Journal, Value};
use super::session::Session;
use crate::machine::{Machine, kernel};
use crate::registers::Bank;

/// Releases `cpus`, or every CPU, and gives those that had been changed.
pub(crate) fn reset(machine: &dyn Machine, cpus: Option<&CpuList>, force: bool) -> Result<CpuList> {
    if machine.list(Path::new(DIRECTORY)).is_empty() {
        return Ok(CpuList::default());
    }
    let mut session = Session::open_with(machine, |machine| match Journal::load(machine) {
        Err(_) if force && cpus.is_none() => {
            machine
                .note("the journal is unusable, so registers and settings stay as they are until a restart");
            Journal::empty(machine)
        }
        journal => journal,
    })?;
    let known = session.journal.cpus.keys().copied().chain(recorded_cpus(machine));
    let chosen: CpuList = known.filter(|&cpu| cpus.is_none_or(|cpus| cpus.contains(cpu))).collect();
    if !force {
        chosen.iter().try_for_each(|cpu| session.require_no_other_owner(cpu, None))?;
    }
    session.release(&chosen, force).map(|()| chosen)
}

/// Lists the CPUs that have a record. The journal may lack some of them if it was damaged.
pub(super) fn recorded_cpus(machine: &dyn Machine) -> impl Iterator<Item = usize> {
    machine.list(Path::new(DIRECTORY)).into_iter().filter_map(|path| cpu_of_record(&path))
}

impl Session<'_> {
    /// Releases `cpus`. With the last CPU, it also restores the machine-wide settings. A step that fails does
    /// not stop the others.
    pub(super) fn release(&mut self, cpus: &CpuList, force: bool) -> Result<()> {
        let released = self.release_cpus(cpus, force);
        released.and(self.restore_shared(force))
    }

    /// Restores the registers of `cpus`. With `forget_offline`, it drops the saved registers of a CPU that is
    /// offline.
    pub(super) fn release_cpus(&mut self, cpus: &CpuList, forget_offline: bool) -> Result<()> {
        let outcome = cpus.iter().map(|cpu| self.release_cpu(cpu, forget_offline)).fold(Ok(()), Result::and);
        outcome.and(self.save())
    }

    /// Restores the registers and only then ends the holder, so that perf finds them as it left them.
    fn release_cpu(&mut self, cpu: usize, forget_offline: bool) -> Result<()> {
        self.withdraw(cpu)?;
        let restored = self.restore_cpu(cpu, forget_offline);
        restored.and(self.end_holder(cpu))?;
        self.journal.cpus.remove(&cpu);
        Ok(())
    }

    fn restore_cpu(&mut self, cpu: usize, forget_offline: bool) -> Result<()> {
        let machine = self.machine;
        let is_online = kernel::online_cpus(machine)?.contains(cpu);
        if is_online && self.journal.cpus.contains_key(&cpu) {
            kernel::require_msr_driver(machine)?;
        }
        let others = self.restore_others(cpu);
        match self.journal.cpus.get(&cpu) {
            Some(claim) if is_online => {
                let _pinned = machine.try_pin(cpu);
                Bank { machine, cpu, layout: claim.layout }.restore(&claim.registers)?;
                others?;
            }
            Some(_) if !forget_offline => {
                let cause = format!("CPU {cpu} is offline, so its registers cannot be restored");
                return Err(Error::unavailable(cause)
                    .with_cure("bring it online and reset again; or give them up with --force"));
            }
            _ => {}
        }
        Ok(())
    }

    /// Restores the settings outside the PMU that were changed for `cpu`.
    pub(super) fn restore_others(&mut self, cpu: usize) -> Result<()> {
        let Some(claim) = self.journal.cpus.get_mut(&cpu) else {
            return Ok(());
        };
        undo(&mut claim.others, |value| value.write_back(self.machine).map(|()| true))
    }

    /// Puts back the machine-wide settings that no set-up CPU needs.
    pub(super) fn restore_shared(&mut self, force: bool) -> Result<()> {
        let (machine, lowered) = (self.machine, self.lower_rdpmc(force));
        if self.journal.has_a_set_up_cpu() {
            return lowered;
        }
        // An unfinished command may have left a holder running, which would keep the watchdog from getting a
        // counter.
        for cpu in self.journal.cpus.keys().copied().collect::<Vec<_>>() {
            self.withdraw(cpu).and_then(|()| self.end_holder(cpu))?;
        }
        let restore = |value: &Value| match value.is_rdpmc_setting() {
            true => Ok(false),
            false => value.write_back(machine).map(|()| true),
        };
        let restored = lowered.and(undo(&mut self.journal.shared, restore));
        restored.and(self.save())
    }
}

/// Calls `restore` on each value, newest first, and keeps those that it did not restore.
fn undo(values: &mut Vec<Value>, restore: impl Fn(&Value) -> Result<bool>) -> Result<()> {
    let mut outcome = Ok(());
    for index in (0..values.len()).rev() {
        match restore(&values[index]) {
            Ok(true) => drop(values.remove(index)),
            Ok(false) => {}
            Err(error) => outcome = outcome.and(Err(error)),
        }
    }
    outcome
}
