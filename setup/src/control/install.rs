//! Sets CPUs up. If any step fails, the earlier steps are undone.

use std::collections::BTreeMap;
use std::path::Path;

use rawpmc_model::record::record_path;
use rawpmc_model::{CpuList, Error};

use super::energy_access::Grant;
use super::journal::{self, Claim, Owner, Value};
use super::session::Session;
use super::{Blueprint, Blueprints, Result};
use crate::holder::Readers;
use crate::machine::{HolderOptions, Machine, kernel};
use crate::registers::{Bank, Control, Image, LEFT_RUNNING_CURE, Register};

/// The options of a set-up, apart from its events.
#[derive(Clone, Copy)]
pub(super) struct InstallOptions<'a> {
    /// Whether to take counters that someone else is using.
    pub(super) force: bool,
    pub(super) readers: Readers,
    pub(super) owner: Option<Owner>,
    pub(super) grant: Option<&'a Grant>,
}

/// Set-ups that last until `reset`, grouped by who may read them.
pub(super) type Lasting = BTreeMap<Readers, Blueprints>;

/// Sets the CPUs of `blueprints` up until `reset`.
pub(crate) fn setup(
    machine: &dyn Machine,
    blueprints: &Blueprints,
    readers: Readers,
    grant: Option<&Grant>,
    force: bool,
) -> Result<()> {
    require_access(machine, blueprints)?;
    Session::open(machine)?.install(blueprints, InstallOptions { force, readers, owner: None, grant })
}

/// Shares the energy counters until `reset`, and sets no CPU up.
pub(crate) fn share_energy(machine: &dyn Machine, grant: &Grant) -> Result<()> {
    let (mut session, mut replaced) = (Session::open(machine)?, Vec::new());
    let outcome = session.grant(grant, &mut replaced);
    outcome.or_else(|error| session.undo_settings(&replaced).and(Err(error)))
}

pub(super) fn require_access(machine: &dyn Machine, blueprints: &Blueprints) -> Result<()> {
    blueprints.keys().next().map_or(Ok(()), |&cpu| kernel::require_msr_writes(machine, cpu))
}

impl Session<'_> {
    /// Sets the CPUs of `blueprints` up. After a failure, each CPU has its earlier set-up again, or is
    /// released if that fails too.
    pub(super) fn install(&mut self, blueprints: &Blueprints, options: InstallOptions<'_>) -> Result<()> {
        let cpus: CpuList = blueprints.keys().copied().collect();
        if !options.force {
            cpus.iter().try_for_each(|cpu| self.require_no_other_owner(cpu, options.owner))?;
        }
        self.clear_leftovers(&cpus, options.owner)?;
        self.require_no_leak(blueprints)?;
        let earlier = self.lasting_blueprints(&cpus);
        let mut replaced = Vec::new();
        let outcome = match self.prepare(blueprints, options, &mut replaced) {
            Err(error) => Err((error, self.undo_settings(&replaced))),
            Ok(saved) => self.program(blueprints, saved, options).map_err(|error| {
                (error, self.give_back(&cpus, earlier).and_then(|()| self.undo_settings(&replaced)))
            }),
        };
        outcome.map_err(|(error, undone)| {
            if let Err(cause) = undone {
                let cause = cause.reason().to_string();
                self.machine.note(&format!("not all was undone, so run `sudo rawpmc reset`: {cause}"));
            }
            error
        })?;
        // The replaced set-up may have let all users execute `rdpmc`, and the new one may not.
        self.lower_rdpmc(false)
    }

    /// Releases the CPUs of a `run` that was killed, and those that `--force` takes from a live one.
    fn clear_leftovers(&mut self, cpus: &CpuList, caller: Option<Owner>) -> Result<()> {
        let is_left_over = |(cpu, claim): &(&usize, &Claim)| {
            let is_void = |owner: Owner| cpus.contains(**cpu) || !owner.is_alive(self.machine);
            claim.owner != caller && claim.owner.is_some_and(is_void)
        };
        let left: CpuList = self.journal.cpus.iter().filter(is_left_over).map(|(&cpu, _)| cpu).collect();
        if left.is_empty() {
            return Ok(());
        }
        self.machine.note(&format!("undoing what an unfinished `rawpmc run` changed on CPU {left}"));
        self.release_cpus(&left, true)
    }

    /// Refuses a set-up whose events would corrupt a counter of an SMT sibling, or be corrupted by one.
    /// Planning avoids that within one `setup`, but it does not see a sibling that was set up earlier.
    fn require_no_leak(&self, blueprints: &Blueprints) -> Result<()> {
        for (&cpu, blueprint) in blueprints {
            for sibling in kernel::siblings(self.machine, cpu).iter() {
                let theirs =
                    blueprints.get(&sibling).or_else(|| self.journal.cpus.get(&sibling)?.blueprint.as_ref());
                if let Some(counter) = theirs.and_then(|theirs| blueprint.leak_with(theirs)) {
                    return Err(Error::unavailable(format!(
                        "CPUs {cpu} and {sibling} share a core, and on this processor events 0xd0 to 0xd3 \
                         leak from {counter} of one into {counter} of the other"
                    ))
                    .with_cure(format!(
                        "sudo rawpmc reset -c {sibling}, or set both up at once: -c {cpu},{sibling}"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Gives the blueprints of those `cpus` that `setup` has set up, as opposed to `run`.
    pub(super) fn lasting_blueprints(&self, cpus: &CpuList) -> Lasting {
        let mut lasting = Lasting::new();
        for (&cpu, claim) in self.journal.cpus.iter().filter(|(cpu, _)| cpus.contains(**cpu)) {
            if let (None, Some(blueprint)) = (claim.owner, &claim.blueprint) {
                lasting.entry(claim.readers).or_default().insert(cpu, blueprint.clone());
            }
        }
        lasting
    }

    /// Gives each of `cpus` its `earlier` set-up again. A CPU is released if it had none, or if that fails.
    pub(super) fn give_back(&mut self, cpus: &CpuList, earlier: Lasting) -> Result<()> {
        let mut kept = Vec::new();
        for (readers, mut blueprints) in earlier {
            blueprints.retain(|&cpu, _| cpus.contains(cpu));
            let these: CpuList = blueprints.keys().copied().collect();
            match self.reinstall(&blueprints, readers) {
                Ok(()) => kept.extend(these.iter()),
                Err(cause) => {
                    self.machine.note(&format!("CPU {these} is no longer set up: {}", cause.reason()))
                }
            }
        }
        self.release(&cpus.iter().filter(|cpu| !kept.contains(cpu)).collect(), false)
    }

    /// Programs an earlier set-up again. This skips the checks of [`prepare`](Self::prepare), since the
    /// counters were ours all along and the watchdog is still off.
    fn reinstall(&mut self, blueprints: &Blueprints, readers: Readers) -> Result<()> {
        if blueprints.is_empty() {
            return Ok(());
        }
        self.raise_rdpmc(readers)?;
        let saved = self.save_registers(blueprints)?;
        self.program(blueprints, saved, InstallOptions { force: false, readers, owner: None, grant: None })
    }

    /// Changes the machine-wide settings, adds their old values to `replaced`, and gives the present
    /// registers. It writes no register, so a refusal here leaves every earlier set-up running.
    fn prepare(
        &mut self,
        blueprints: &Blueprints,
        options: InstallOptions<'_>,
        replaced: &mut Vec<Value>,
    ) -> Result<Vec<Image>> {
        let machine = self.machine;
        let mut notes = Vec::new();
        let has_watchdog = machine.read(Path::new(kernel::NMI_WATCHDOG)).is_ok();
        if has_watchdog && let Some(old) = self.change(None, &Value::setting(kernel::NMI_WATCHDOG, "0"))? {
            replaced.push(old);
            notes.push("the NMI watchdog is off until `reset`, to free its counter".into());
        }
        for (&cpu, blueprint) in blueprints {
            notes.extend(self.check_other_users(cpu, blueprint, options.force)?);
        }
        replaced.extend(self.raise_rdpmc(options.readers)?);
        options.grant.map_or(Ok(()), |grant| self.grant(grant, replaced))?;
        // `run` undoes these changes when it ends, so its user need not hear of them.
        if options.owner.is_none() {
            notes.iter().for_each(|note| machine.note(note));
        }
        self.save_registers(blueprints)
    }

    fn grant(&mut self, grant: &Grant, replaced: &mut Vec<Value>) -> Result<()> {
        for value in &grant.0 {
            // The old value is saved first, since the file's group may change even if changing its mode then
            // fails.
            replaced.push(value.present(self.machine)?);
            self.change(None, value)?;
        }
        Ok(())
    }

    fn check_other_users(&self, cpu: usize, blueprint: &Blueprint, force: bool) -> Result<Option<String>> {
        let _pinned = self.machine.try_pin(cpu);
        let bank = Bank { machine: self.machine, cpu, layout: blueprint.layout };
        let ours = self.journal.cpus.get(&cpu).map(|claim| claim.registers.clone()).unwrap_or_default();
        let busy = bank.used_by_others(&ours)?;
        let (mut contested, mut cure) = (Vec::new(), LEFT_RUNNING_CURE);
        for (register, wanted) in blueprint.image.iter().rev() {
            let is_contested = match register {
                Register::Control(counter) => busy.contains(&counter),
                // Which counter an extra register serves depends on the model, so any busy counter may be
                // using it.
                Register::Extra(_) if !busy.is_empty() && ours.get(register).is_none() => {
                    ![0, wanted].contains(&bank.read(register)?)
                }
                _ => false,
            };
            if is_contested {
                let (name, msr) = (bank.layout.name(register), bank.layout.address(register));
                let bits = bank.read(register)?;
                contested.push(format!("{name} ({msr}) holds {bits:#x}"));
                if matches!(register, Register::Control(counter) if Control { counter, bits }.interrupts()) {
                    cure = "stop perf, or whatever else uses them; or take them with --force";
                }
            }
        }
        let names = busy.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let in_use = format!("counters of CPU {cpu} are in use by someone else ({names})");
        match (contested.is_empty(), force) {
            (true, _) => Ok((!busy.is_empty())
                .then(|| format!("{in_use}; they were left alone, but perf gets none until `reset`"))),
            (false, true) => Ok(Some(format!("{in_use}; --force took those that it needs"))),
            (false, false) => {
                Err(Error::unavailable(format!("{in_use}: {}", contested.join(", "))).with_cure(cure))
            }
        }
    }

    fn save_registers(&self, blueprints: &Blueprints) -> Result<Vec<Image>> {
        let save = |(&cpu, blueprint): (&usize, &Blueprint)| {
            let _pinned = self.machine.try_pin(cpu);
            Bank { machine: self.machine, cpu, layout: blueprint.layout }.save(&blueprint.image)
        };
        blueprints.iter().map(save).collect()
    }

    /// Starts the holders, writes the registers and publishes the records. `saved` has the present registers
    /// of each CPU, in the order of `blueprints`.
    fn program(
        &mut self,
        blueprints: &Blueprints,
        saved: Vec<Image>,
        options: InstallOptions<'_>,
    ) -> Result<()> {
        let InstallOptions { force, readers, owner, .. } = options;
        for ((&cpu, blueprint), saved) in blueprints.iter().zip(saved) {
            self.withdraw(cpu)?;
            let claim = self.journal.cpus.entry(cpu).or_insert_with(|| Claim {
                layout: blueprint.layout,
                registers: Image::default(),
                others: Vec::new(),
                blueprint: None,
                owner,
                readers,
            });
            claim.registers.fill_from(&saved);
            (claim.owner, claim.readers) = (owner, readers);
        }
        self.save()?;
        let cpus: CpuList = blueprints.keys().copied().collect();
        cpus.iter().try_for_each(|cpu| self.end_holder(cpu))?;
        self.machine.hold(&cpus, HolderOptions { readers, is_lasting: owner.is_none(), force })?;
        let mut records = Vec::new();
        for (&cpu, blueprint) in blueprints {
            self.program_cpu(cpu, blueprint)?;
            let generation = self.machine.generation(cpu);
            let generation = generation
                .map_err(|cause| Error::io(format_args!("read the generation of CPU {cpu}"), cause))?;
            records.push((cpu, blueprint.record(&self.journal.boot_id, generation)));
        }
        self.save()?;
        records.iter().try_for_each(|(cpu, record)| {
            journal::publish(self.machine, &record_path(*cpu), &record.to_bytes())
        })
    }

    fn program_cpu(&mut self, cpu: usize, blueprint: &Blueprint) -> Result<()> {
        let _pinned = self.machine.try_pin(cpu);
        let bank = Bank { machine: self.machine, cpu, layout: blueprint.layout };
        let claim = self.journal.cpus.get_mut(&cpu).expect("the claim was just made");
        let is_needed = |register| blueprint.image.get(register).is_some();
        let mut spare = claim.registers.clone();
        spare.retain(|register| !is_needed(register));
        bank.restore(&spare)?;
        bank.program(&blueprint.image)?;
        claim.registers.retain(is_needed);
        claim.blueprint = Some(blueprint.clone());
        Ok(())
    }

    /// Takes back what [`prepare`](Self::prepare) changed.
    fn undo_settings(&mut self, replaced: &[Value]) -> Result<()> {
        if !self.journal.has_a_set_up_cpu() {
            return self.restore_shared(false);
        }
        let mut values = replaced.iter().rev().filter(|value| !value.is_rdpmc_setting());
        values.try_for_each(|value| value.write_back(self.machine))?;
        self.lower_rdpmc(false)
    }
}
