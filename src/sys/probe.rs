//! Finding out, without a signal, whether `rdpmc` works.

use std::arch::asm;
use std::ffi::{c_int, c_void};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, sigaction};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

/// Room for a signal frame with every vector register in it.
const STACK_BYTES: usize = 64 * 1024;

/// Whether `rdpmc` faults for one of `selectors` on this CPU; `None` if no child could be started.
///
/// The setting is readable by root only, so a child tries it. The child shares our memory, which
/// makes it cheap, but has its own signal handlers and sends no `SIGCHLD`: the program sees nothing.
pub(crate) fn faults(mut selectors: &[u32]) -> Option<bool> {
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    // The program's handlers must not run on the child's stack.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).ok()?;
    // SAFETY: CLONE_VFORK suspends this thread until the child is gone, so the stack and the
    // selectors outlive it. The child makes only async-signal-safe calls.
    let child = unsafe {
        libc::clone(try_each, top.cast(), libc::CLONE_VM | libc::CLONE_VFORK, (&raw mut selectors).cast())
    };
    let status =
        Errno::result(child).and_then(|pid| waitpid(Pid::from_raw(pid), Some(WaitPidFlag::__WCLONE)));
    mask.thread_set_mask().ok()?;
    status.ok().map(|status| !matches!(status, WaitStatus::Exited(_, 0)))
}

extern "C" fn try_each(selectors: *mut c_void) -> c_int {
    extern "C" fn leave(_: c_int) {
        // SAFETY: it ends only the child, and runs nothing of the program's.
        unsafe { libc::_exit(1) }
    }
    // A handler, so that a fault leaves no core dump and no line in the kernel's log.
    let action = SigAction::new(SigHandler::Handler(leave), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler is async-signal-safe, and the table of handlers is the child's own.
    let _ = unsafe { sigaction(Signal::SIGSEGV, &action) };
    let _ = SigSet::from(Signal::SIGSEGV).thread_unblock();
    // SAFETY: `faults` passes a pointer to its slice.
    for &selector in unsafe { *selectors.cast::<&[u32]>() } {
        // SAFETY: it changes only these registers, and a fault ends the child.
        unsafe { asm!("rdpmc", in("ecx") selector, out("eax") _, out("edx") _, options(nostack)) };
    }
    0
}
