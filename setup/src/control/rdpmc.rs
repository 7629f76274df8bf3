//! The kernel's `rdpmc` setting, which is raised only as far as the set-up CPUs need.
//!
//! At 0, no process may execute the instruction. At 1, the default, a process may if it has mapped a hardware
//! perf event, which the holder lets its readers do. At 2, every process may.

use std::time::Duration;

use rawpmc_model::Error;

use super::Result;
use super::journal::{Owner, Value};
use super::session::Session;
use crate::holder::Readers;
use crate::machine::{Machine, kernel};

/// A reader checks that its CPU is still set up just before `rdpmc`. This pause lets a reader that has passed
/// the check finish.
const READERS_GRACE: Duration = Duration::from_millis(50);

/// Whether the setting is high enough for `readers`.
pub(super) fn allows(machine: &dyn Machine, readers: Readers) -> bool {
    let setting = kernel::rdpmc_file(machine).and_then(|path| kernel::setting(machine, path));
    setting.is_some_and(|setting| setting.as_str() >= least_setting(readers))
}

/// Gives the lowest setting that `readers` need. The settings are single digits, so they can be compared as
/// text.
fn least_setting(readers: Readers) -> &'static str {
    if readers == Readers::All { kernel::RDPMC_FOR_ALL } else { kernel::RDPMC_IF_MAPPED }
}

/// Restores the setting as soon as no program has the counters open. `reset` leaves this to a background
/// process.
pub(crate) fn restore_rdpmc_after_readers(machine: &dyn Machine) -> Result<()> {
    loop {
        // The wait happens without the session's lock, since any user could otherwise block `setup`.
        machine.wait_for_readers().map_err(|cause| Error::io("wait for readers", cause))?;
        let mut session = Session::open(machine)?;
        session.lower_rdpmc(false)?;
        if session.journal.waiter.is_none() {
            return Ok(());
        }
    }
}

impl Session<'_> {
    /// Raises the setting as far as `readers` need. Gives the old value if the setting changed.
    pub(super) fn raise_rdpmc(&mut self, readers: Readers) -> Result<Option<Value>> {
        let path =
            kernel::rdpmc_file(self.machine).ok_or_else(|| Error::unavailable("the kernel found no PMU"))?;
        if allows(self.machine, readers) {
            return Ok(None);
        }
        self.change(None, &Value::setting(path, least_setting(readers)))
    }

    /// Lowers the setting as far as the CPUs that are still set up allow. That could make a running reader's
    /// `rdpmc` raise SIGSEGV, so while there are readers it starts a background process that does so later.
    pub(super) fn lower_rdpmc(&mut self, force: bool) -> Result<()> {
        let machine = self.machine;
        let Some(Value::Setting { path, text: original }) =
            self.journal.shared.iter().find(|value| value.is_rdpmc_setting()).cloned()
        else {
            return self.dismiss_waiter();
        };
        let set_up = self.journal.cpus.values().filter(|claim| claim.blueprint.is_some());
        let needed = set_up.map(|claim| least_setting(claim.readers)).max().unwrap_or("0");
        let wanted = needed.max(&original);
        if kernel::setting(machine, &path).is_some_and(|present| present.as_str() > wanted) {
            let no_readers =
                machine.exclude_readers().map_err(|cause| Error::io("look for readers", cause))?;
            match no_readers {
                None if force => machine.sleep(READERS_GRACE),
                None => return self.leave_waiter(),
                Some(_) => {}
            }
            Value::setting(&path, wanted).write_back(machine)?;
        }
        if wanted == original {
            Value::setting(&path, wanted).write_back(machine)?;
            self.journal.shared.retain(|value| !value.is_rdpmc_setting());
            self.save()?;
        }
        self.dismiss_waiter()
    }

    fn leave_waiter(&mut self) -> Result<()> {
        self.machine.note(
            "rdpmc stays allowed until the programs that have the counters open have ended; \
             `sudo rawpmc reset --force` does not wait for them",
        );
        if !self.journal.waiter.is_some_and(|waiter| waiter.is_alive(self.machine)) {
            self.journal.waiter = Owner::of(self.machine, self.machine.start_waiter()?);
            self.save()?;
        }
        Ok(())
    }

    fn dismiss_waiter(&mut self) -> Result<()> {
        let Some(waiter) = self.journal.waiter.take() else { return Ok(()) };
        if waiter.pid != std::process::id() && waiter.is_alive(self.machine) {
            self.machine.kill(waiter.pid);
        }
        self.save()
    }
}
