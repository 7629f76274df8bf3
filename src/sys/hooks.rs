//! Functions that the C library calls at `exit` and around `fork`.

use nix::libc;

pub(crate) fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the hook is a safe function, and the C library runs it before unloading its code.
    unsafe { libc::atexit(hook) };
}

pub(crate) fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the hooks are safe functions, and the C library forgets them when their code is unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
