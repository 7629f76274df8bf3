//! What [`Host`](super::Host) cannot do in safe Rust.

#![allow(unsafe_code)]

use std::io;

use nix::errno::Errno;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork};

/// Runs a process that does nothing, on the CPUs that this thread may use. `Command` would have to
/// load a program.
pub(super) fn run_empty_process() -> io::Result<()> {
    // SAFETY: the child calls only `_exit`, which is async-signal-safe.
    match unsafe { fork() }? {
        // SAFETY: as above.
        ForkResult::Child => unsafe { nix::libc::_exit(0) },
        ForkResult::Parent { child } => loop {
            match waitpid(child, None) {
                Err(Errno::EINTR) => {}
                // With SIGCHLD ignored, the wait ends when the child does but finds nothing to reap.
                Ok(_) | Err(Errno::ECHILD) => return Ok(()),
                Err(cause) => return Err(cause.into()),
            }
        },
    }
}
