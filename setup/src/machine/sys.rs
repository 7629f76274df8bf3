//! The two things that [`Host`](super::Host) cannot do in safe Rust.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork};

/// Replaces the first word of `file` with one aligned store. `pwrite` may copy byte by byte, and a reader
/// that has mapped the file could then see a mix of the two values.
pub(super) fn update_word(file: &File, update: impl FnOnce(u64) -> u64) -> io::Result<()> {
    const WORD: NonZeroUsize = NonZeroUsize::new(size_of::<u64>()).unwrap();
    if file.metadata()?.len() < WORD.get() as u64 {
        file.set_len(WORD.get() as u64)?;
    }
    let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: the kernel chooses the address, so the mapping replaces nothing.
    let page = unsafe { mmap(None, WORD, protection, MapFlags::MAP_SHARED, file, 0) }?;
    // SAFETY: the page is aligned, writable and backed by the file, which only root can shorten.
    let word = unsafe { page.cast::<AtomicU64>().as_ref() };
    word.store(update(word.load(Ordering::SeqCst)), Ordering::SeqCst);
    // SAFETY: `word` is not used again.
    unsafe { munmap(page, WORD.get()) }?;
    Ok(())
}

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
