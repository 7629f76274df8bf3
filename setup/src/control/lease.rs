//! CPUs that are set up for as long as one process measures on them.

use rawpmc_model::{CpuList, Error};

use super::install::{InstallOptions, Lasting, require_access};
use super::journal::Owner;
pub(crate) use super::journal::Value;
use super::session::Session;
use super::{Blueprints, Result};
use crate::holder::Readers;
use crate::machine::Machine;
use crate::registers::{Bank, Difference, Register};

/// A temporary set-up, as `run -c` makes. Dropping it puts the CPUs back as they were, with any earlier
/// `setup`. If the process is killed first, the next `setup`, lease or `reset` releases them. Other commands
/// are locked out only during each call.
pub(crate) struct Lease<'m> {
    machine: &'m dyn Machine,
    owner: Owner,
    force: bool,
    readers: Readers,
    blueprints: Blueprints,
    earlier: Lasting,
}

impl<'m> Lease<'m> {
    /// Sets the CPUs of `blueprints` up. With `force`, it takes counters that someone else is using.
    pub(crate) fn take(
        machine: &'m dyn Machine,
        blueprints: Blueprints,
        readers: Readers,
        force: bool,
    ) -> Result<Self> {
        require_access(machine, &blueprints)?;
        let owner = Owner::of(machine, std::process::id())
            .ok_or_else(|| Error::unavailable("this process is not in /proc").with_cure("mount /proc"))?;
        let mut session = Session::open(machine)?;
        let earlier = session.lasting_blueprints(&blueprints.keys().copied().collect());
        session.install(&blueprints, InstallOptions { force, readers, owner: Some(owner), grant: None })?;
        Ok(Self { machine, owner, force, readers, blueprints, earlier })
    }

    pub(crate) fn blueprints(&self) -> &Blueprints {
        &self.blueprints
    }

    /// Programs the same CPUs again, with other events or to repair registers that someone changed.
    pub(crate) fn reprogram(&mut self, blueprints: Blueprints) -> Result<()> {
        assert!(blueprints.keys().eq(self.blueprints.keys()), "a lease keeps its CPUs");
        let options =
            InstallOptions { force: self.force, readers: self.readers, owner: Some(self.owner), grant: None };
        self.session()?.install(&blueprints, options)?;
        self.blueprints = blueprints;
        Ok(())
    }

    /// Changes a setting outside the PMU, such as a prefetcher, until the lease ends.
    pub(crate) fn change(&self, wanted: &Value) -> Result<()> {
        self.session()?.change(self.blueprints.keys().next().copied(), wanted).map(drop)
    }

    /// Lists the registers of `cpu` that no longer hold what was written. If there are any, its counts are
    /// wrong.
    pub(crate) fn differences(&self, cpu: usize) -> Result<Vec<Difference>> {
        self.bank(cpu).differences(&self.blueprints[&cpu].image)
    }

    /// Reads the counts of `cpu`, in the order of its blueprint's counters. Each read interrupts that CPU.
    pub(crate) fn counts(&self, cpu: usize) -> Result<Vec<u64>> {
        let counters = self.blueprints[&cpu].counters.iter();
        counters.map(|placed| self.bank(cpu).read(Register::Count(placed.programmed.counter))).collect()
    }

    /// Ends the lease as dropping it does, but returns any error.
    pub(crate) fn release(mut self) -> Result<()> {
        self.end()
    }

    fn end(&mut self) -> Result<()> {
        if std::mem::take(&mut self.blueprints).is_empty() {
            return Ok(());
        }
        let mut session = Session::open(self.machine)?;
        let cpus = self.still_owned(&session);
        let earlier = std::mem::take(&mut self.earlier);
        let others = cpus.iter().map(|cpu| session.restore_others(cpu)).fold(Ok(()), Result::and);
        others.and(session.give_back(&cpus, earlier))
    }

    fn session(&self) -> Result<Session<'m>> {
        let session = Session::open(self.machine)?;
        if self.still_owned(&session).len() < self.blueprints.len() {
            return Err(Error::unavailable("a forced `setup` or `reset` took the CPUs away"));
        }
        Ok(session)
    }

    fn still_owned(&self, session: &Session<'_>) -> CpuList {
        let claims = session.journal.cpus.iter();
        claims.filter(|(_, claim)| claim.owner == Some(self.owner)).map(|(&cpu, _)| cpu).collect()
    }

    fn bank(&self, cpu: usize) -> Bank<'m> {
        Bank { machine: self.machine, cpu, layout: self.blueprints[&cpu].layout }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Err(cause) = self.end() {
            self.machine.note(&format!("not all was undone, so run `sudo rawpmc reset`: {}", cause.reason()));
        }
    }
}
