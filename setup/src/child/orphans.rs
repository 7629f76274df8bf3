//! The processes that a command starts and does not wait for. This process adopts them, so that it can
//! account for those that end in time, and name those that do not.

use std::collections::BTreeSet;
use std::fs;

use nix::errno::Errno;
use nix::sys::prctl::set_child_subreaper;
use nix::sys::resource::UsageWho;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpid};
use rawpmc_linux::usage::Usage;
use rawpmc_model::report::text::printable;

#[derive(Default)]
pub(super) struct Orphans {
    /// Children that no command started. Whoever did may want to wait for them.
    unrelated: BTreeSet<Pid>,
    /// Orphans that outlived an earlier command.
    earlier: BTreeSet<Pid>,
    /// What the present command's orphans have used, as far as they have ended.
    pub(super) usage: Usage,
}

impl Orphans {
    /// Begins to adopt the orphans of the next command.
    pub(super) fn adopt_next(&mut self) {
        // Orphans that cannot be listed could not be reaped either.
        let Some(children) = children() else { return };
        self.unrelated = &children - &self.earlier;
        self.usage = Usage::default();
        let _ = set_child_subreaper(true);
    }

    /// Reaps the orphans that have ended, as `init` would. A script may be waiting for them to vanish.
    pub(super) fn reap(&mut self, command: Pid) -> nix::Result<()> {
        for orphan in self.all().into_iter().filter(|&child| child != command) {
            let before = Usage::read(UsageWho::RUSAGE_CHILDREN);
            match waitpid(orphan, Some(WaitPidFlag::WNOHANG | WaitPidFlag::__WALL)) {
                Ok(WaitStatus::StillAlive) => continue,
                // `nix` has no name for a real-time signal that ended it.
                Ok(_) | Err(Errno::EINVAL) => {}
                Err(errno) => return Err(errno),
            }
            if !self.earlier.remove(&orphan) {
                self.usage = self.usage.plus(Usage::read(UsageWho::RUSAGE_CHILDREN).minus(before));
            }
        }
        Ok(())
    }

    /// The names of the orphans that still run after the command has been reaped.
    pub(super) fn leave_behind(&mut self) -> BTreeSet<String> {
        let left = &self.all() - &self.earlier;
        self.earlier.extend(&left);
        let name = |pid| fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
        left.into_iter().map(|pid| printable(String::from_utf8_lossy(&name(pid)).trim_end())).collect()
    }

    fn all(&self) -> BTreeSet<Pid> {
        &children().unwrap_or_default() - &self.unrelated
    }
}

/// The children of this process's first thread, to which the kernel gives the orphans.
fn children() -> Option<BTreeSet<Pid>> {
    let list = fs::read_to_string(format!("/proc/self/task/{}/children", getpid())).ok()?;
    list.split_whitespace().map(|pid| pid.parse().ok().map(Pid::from_raw)).collect()
}
