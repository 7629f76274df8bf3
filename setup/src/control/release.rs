//! Putting back what the journal lists. Every step can be repeated, and leaves the journal only
//! once it is done.

use std::path::Path;
use std::time::Duration;

use rawpmc::Error;
use rawpmc::internal::CpuList;
use rawpmc::internal::record::{DIRECTORY, cpu_of_record};

use super::Result;
use super::journal::{Journal, Value};
use super::session::Session;
use crate::machine::{Machine, kernel};
use crate::registers::Bank;

/// A reader checks its generation just before `rdpmc`. This lets one that passed the check finish.
const READERS_GRACE: Duration = Duration::from_millis(50);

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

/// The CPUs that have a record, which the journal may have lost.
pub(super) fn recorded_cpus(machine: &dyn Machine) -> impl Iterator<Item = usize> {
    machine.list(Path::new(DIRECTORY)).into_iter().filter_map(|path| cpu_of_record(&path))
}

impl Session<'_> {
    /// Releases `cpus`, and with the last CPU the machine. What fails does not hold up the rest.
    pub(super) fn release(&mut self, cpus: &CpuList, force: bool) -> Result<()> {
        let released = self.release_cpus(cpus, force);
        if self.journal.has_a_set_up_cpu() {
            return released;
        }
        released.and(self.restore_shared(force))
    }

    /// With `forget_offline`, gives up the registers of a CPU that cannot be reached.
    pub(super) fn release_cpus(&mut self, cpus: &CpuList, forget_offline: bool) -> Result<()> {
        let mut outcome = Ok(());
        for cpu in cpus.iter() {
            outcome = outcome.and(self.withdraw(cpu).and_then(|()| self.restore_cpu(cpu, forget_offline)));
        }
        outcome.and(self.save())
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
                let _there = machine.visit(cpu);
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
        self.advance_generation(cpu)?;
        self.journal.cpus.remove(&cpu);
        Ok(())
    }

    /// Puts back what was changed for the sake of `cpu` outside its PMU.
    pub(super) fn restore_others(&mut self, cpu: usize) -> Result<()> {
        let Some(claim) = self.journal.cpus.get_mut(&cpu) else {
            return Ok(());
        };
        undo(&mut claim.others, |value| value.write_back(self.machine).map(|()| true))
    }

    /// Newest first, so the watchdog comes last and finds its counter free.
    pub(super) fn restore_shared(&mut self, force: bool) -> Result<()> {
        let machine = self.machine;
        let restored = undo(&mut self.journal.shared, |value| {
            if value.is_rdpmc_setting() {
                return restore_rdpmc(machine, value, force);
            }
            value.write_back(machine).map(|()| true)
        });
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

/// A reader's `rdpmc` would raise SIGSEGV once this is done, so it waits for a day with none.
fn restore_rdpmc(machine: &dyn Machine, original: &Value, force: bool) -> Result<bool> {
    let no_readers = machine.exclude_readers().map_err(|cause| Error::io("look for readers", cause))?;
    if no_readers.is_none() {
        if !force {
            machine.note(
                "rdpmc stays allowed, because a running program has the counters open: \
                 run `sudo rawpmc reset` when it has ended, or `sudo rawpmc reset --force` now",
            );
            return Ok(false);
        }
        machine.sleep(READERS_GRACE);
    }
    original.write_back(machine).map(|()| true)
}
