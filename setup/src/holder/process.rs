//! The processes that outlive a `setup` or `reset`: hidden subcommands of this same program.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::{env, mem};

use nix::sys::prctl;
use nix::sys::signal::SigSet;
use nix::unistd::{self, Gid, Uid};
use rawpmc_model::{CpuList, Error};

use super::{Readers, sys};

/// The user and group of the holder. No account has this number, so only root can signal the process.
const UNPRIVILEGED: u32 = 65533;
/// What a background process prints once it is ready. Anything else is why it gave up.
const READY: &str = "ready";

/// Runs this program with `arguments` in the background, and gives its number once it is ready.
pub(crate) fn spawn(arguments: &[&str]) -> Result<u32, Error> {
    let failed = |cause| Error::io(format_args!("start `rawpmc {}`", arguments[0]), cause);
    let mut command = Command::new("/proc/self/exe");
    command.arg0("rawpmc").args(arguments).env_clear().stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = command.spawn().map_err(failed)?;
    let mut answer = String::new();
    child.stdout.take().expect("it is piped").read_to_string(&mut answer).map_err(failed)?;
    if answer == READY {
        return Ok(child.id());
    }
    let status = child.wait().map_err(failed)?;
    Err(if answer.is_empty() {
        failed(io::Error::other(status.to_string()))
    } else {
        Error::unavailable(answer)
    })
}

/// The other side of [`spawn`]: leaves the caller's session, does `prepare`, and lets the caller go on.
pub(crate) fn detach<T>(prepare: impl FnOnce() -> Result<T, Error>) -> io::Result<Option<T>> {
    sys::close_inherited_descriptors();
    unistd::setsid()?;
    SigSet::empty().thread_set_mask()?;
    prctl::set_name(c"rawpmc")?;
    env::set_current_dir("/")?;
    let prepared = prepare();
    let answer = prepared.as_ref().map_or_else(|error: &Error| error.reason().to_string(), |_| READY.into());
    io::stdout().write_all(answer.as_bytes())?;
    io::stdout().flush()?;
    let nowhere = File::options().write(true).open("/dev/null")?;
    unistd::dup2_stderr(&nowhere)?;
    unistd::dup2_stdout(&nowhere)?;
    Ok(prepared.ok())
}

/// Holds `cpus` until all have been released.
pub(crate) fn hold(cpus: &CpuList, readers: Readers, force: bool) -> io::Result<()> {
    let prepare = || {
        let failed = |errno| Error::io("drop the holder's privileges", errno);
        prctl::set_no_new_privs().map_err(failed)?;
        let (ended, endings) = mpsc::channel();
        super::start(cpus, readers, force, &ended)?;
        drop_privileges().map(|()| endings).map_err(failed)
    };
    let Some(endings) = detach(prepare)? else { return Ok(()) };
    endings.iter().take(cpus.len() - 1).for_each(drop);
    // The last connection closes with the process, so that `reset` returns to find no process left.
    mem::forget(endings.recv());
    Ok(())
}

fn drop_privileges() -> nix::Result<()> {
    let (user, group) = (Uid::from_raw(UNPRIVILEGED), Gid::from_raw(UNPRIVILEGED));
    unistd::setgroups(&[])?;
    unistd::setresgid(group, group, group)?;
    unistd::setresuid(user, user, user)?;
    prctl::set_dumpable(false)
}
