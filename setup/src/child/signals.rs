//! The signals that would end this process before it has put the machine back.

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// `SIGCHLD`, and every signal whose default action ends a process, the real-time ones included. A fault
/// of this process's own still ends it, since the kernel does not let that be blocked.
pub(super) fn deferrable() -> SigSet {
    use Signal::{SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
    let mut signals = SigSet::all();
    [SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH].into_iter().for_each(|it| signals.remove(it));
    signals
}

/// While this lives, a signal that would end the process waits, so that it never stops a change half way.
pub(crate) struct DeferredSignals(SigSet);

impl DeferredSignals {
    pub(crate) fn new() -> nix::Result<Self> {
        deferrable().thread_swap_mask(SigmaskHow::SIG_BLOCK).map(Self)
    }
}

impl Drop for DeferredSignals {
    fn drop(&mut self) {
        let _ = self.0.thread_set_mask();
    }
}
