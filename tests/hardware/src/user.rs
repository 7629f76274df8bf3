//! Running library calls with no privilege, and other things that take `unsafe`.

#![allow(unsafe_code)]

use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::sync::mpsc::{self, Sender};
use std::{io, thread};

use nix::errno::Errno;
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

/// Switches all perf events that the calling thread has opened on or off.
pub fn switch_perf_events(on: bool) {
    let option = if on { libc::PR_TASK_PERF_EVENTS_ENABLE } else { libc::PR_TASK_PERF_EVENTS_DISABLE };
    // SAFETY: it takes no pointer.
    assert_eq!(unsafe { libc::prctl(option, 0, 0, 0, 0) }, 0);
}

/// Makes this thread's events count at the emulator's set of rates with that number.
pub fn use_rates(set: u64) {
    const ARCH_SET_GS: libc::c_long = 0x1001;
    // SAFETY: nothing in a Linux program addresses memory through GS.
    assert_eq!(unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_SET_GS, set) }, 0);
}

/// Makes one system call fail with `errno` in this thread, as a sandbox does.
pub fn refuse_system_call(number: libc::c_long, errno: i32) -> io::Result<()> {
    let step =
        |code: u32, jf, k| libc::sock_filter { code: code.try_into().expect("it is small"), jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, number.try_into().expect("it is small")),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | errno.cast_unsigned()),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: 4, filter: filter.as_mut_ptr() };
    // SAFETY: the program is whole, and outlives the call.
    Errno::result(unsafe {
        libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program)
    })?;
    Ok(())
}
