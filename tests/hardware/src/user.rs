//! Running library calls with no privilege, and other things that take `unsafe`.

#![allow(unsafe_code)]

use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::sync::mpsc::{self, Sender};
use std::thread;

use nix::libc;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};

use crate::command::Run;
use crate::machine::NOBODY;

/// Lets an unprivileged thread have a command run by root.
pub struct Root(Sender<(Command, Sender<()>)>);

impl Root {
    /// Runs `command`, which must succeed, and waits for it.
    pub fn run(&self, command: Command) {
        let (done, wait) = mpsc::channel();
        self.0.send((command, done)).expect("root is listening");
        wait.recv().expect("the command succeeds");
    }
}

/// Runs `body` on a new thread that belongs to nobody.
pub fn as_nobody<T: Send>(body: impl FnOnce(&Root) -> T + Send) -> T {
    let (requests, for_root) = mpsc::channel();
    thread::scope(|scope| {
        let user = scope.spawn(move || {
            for call in [libc::SYS_setresgid, libc::SYS_setresuid] {
                // SAFETY: it takes integers. Unlike libc's wrapper, the system call changes one thread.
                assert_eq!(unsafe { libc::syscall(call, NOBODY, NOBODY, NOBODY) }, 0);
            }
            body(&Root(requests))
        });
        for (mut command, done) in for_root {
            command.succeeds();
            let _ = done.send(());
        }
        user.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

/// Moves the calling thread behind the library's back, as `taskset -p` would.
pub fn move_to(cpu: usize) {
    move_thread(Pid::from_raw(0), cpu);
}

/// Moves `thread` to `cpu`.
pub fn move_thread(thread: Pid, cpu: usize) {
    let mut mask = CpuSet::new();
    mask.set(cpu).expect("the CPU's number is small");
    sched_setaffinity(thread, &mask).expect("the CPU is online");
}

/// Runs `body` in a forked child, which must neither panic nor die of a signal.
pub fn in_forked_child(body: impl FnOnce()) {
    // SAFETY: the tests run one at a time, so no other thread holds a lock that the child needs.
    match unsafe { fork() }.expect("fork works") {
        ForkResult::Child => {
            let failed = panic::catch_unwind(AssertUnwindSafe(body)).is_err();
            // SAFETY: it ends the child without running the parent's exit handlers.
            unsafe { libc::_exit(failed.into()) }
        }
        ForkResult::Parent { child } => assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0))),
    }
}
