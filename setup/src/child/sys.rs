//! What starting a command needs that is not safe Rust.

#![allow(unsafe_code)]

use std::io::{PipeWriter, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, ptr};

use nix::libc;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::{Resource, UsageWho, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::Pid;
use rawpmc_linux::usage::Usage;
use rawpmc_read::sys::tsc;

use crate::user::User;

/// What the child does between `fork` and `exec`.
pub(super) struct PreExec {
    pub(super) user: Option<User>,
    pub(super) cpus: Option<CpuSet>,
    pub(super) descriptor_limits: Option<(u64, u64)>,
    pub(super) signal_mask: SigSet,
    /// Takes the time in ticks, and the [`Usage`] so far, which is not the command's.
    pub(super) report: PipeWriter,
    /// A socket on which the child says that it is ready and waits for an answer, and the parent's end of it.
    pub(super) handshake: Option<(UnixStream, RawFd)>,
}

impl PreExec {
    pub(super) fn add_to(self, command: &mut Command) {
        // SAFETY: `run` makes system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(move || self.run()) };
    }

    fn run(&self) -> io::Result<()> {
        self.user.as_ref().map(User::assume).transpose()?;
        self.signal_mask.thread_set_mask()?;
        self.descriptor_limits
            .map(|(soft, hard)| setrlimit(Resource::RLIMIT_NOFILE, soft, hard))
            .transpose()?;
        if let Some((socket, parents_end)) = &self.handshake {
            // SAFETY: the child never uses its copy, which would hide the parent's death from it.
            unsafe { libc::close(*parents_end) };
            (&*socket).write_all(&[0])?;
            (&*socket).read_exact(&mut [0])?;
        }
        if let Some(cpus) = &self.cpus {
            // An orphan would hold up the `reset` that its CPUs then need. A change of user clears this.
            set_pdeathsig(Signal::SIGKILL)?;
            // As late as can be, since those CPUs count whatever runs on them.
            sched_setaffinity(Pid::from_raw(0), cpus)?;
        }
        let (so_far, mut room) = ((tsc::now(), Usage::read(UsageWho::RUSAGE_SELF)), [0; 64]);
        (&self.report)
            .write_all(postcard::to_slice(&so_far, &mut room).map_err(|_| io::ErrorKind::StorageFull)?)
    }
}

/// Whether the parent has asked for `signal` to be ignored, as `nohup` does.
pub(crate) fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills in `action`, for which zeroes are valid too.
    let action = unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init()
    };
    action.sa_sigaction == libc::SIG_IGN
}

/// Sends a signal, which unlike with `nix` may be a real-time one. A command that has become another user is not reached.
pub(super) fn send(process: Pid, signal: i32) {
    // SAFETY: the call takes two numbers.
    unsafe { libc::kill(process.as_raw(), signal) };
}

/// With `SIGCHLD` ignored, the kernel would discard a child's status and usage.
pub(super) fn keep_ended_children() -> nix::Result<()> {
    // SAFETY: the default action runs no code of ours.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }.map(drop)
}
