//! Why the kernel refused an event, and the cure.

use std::{fs, io};

use nix::errno::Errno;
use nix::unistd::Pid;
use rawpmc_model::processor::Cpuid;
use rawpmc_model::{Code, Error, Event, KernelEvent, Origin, Reason, Ring};

use crate::{sysfs, task};

const ANY_THREAD: u64 = 1 << 21;

/// The refusal where the kernel found no PMU.
pub fn no_pmu() -> Error {
    let error = if Cpuid::here().has_hypervisor() {
        Error::unavailable("there is no PMU in this virtual machine").with_cure(
            "real hardware, or a hypervisor that passes the PMU through (QEMU: -cpu host); for instructions, \
             `rawpmc run --simulate`",
        )
    } else {
        Error::unavailable("the kernel found no PMU")
            .with_cure("rawpmc doctor; for instructions, `rawpmc run --simulate`")
    };
    error.with_code(Code::NoPmu)
}

/// The refusal where the `clock` back end was chosen.
pub fn clock_has_no_counters() -> Error {
    Error::unavailable("the clock back end has no counters").with_cure("another back end")
}

/// What decides whether this process may open an event.
struct Rights {
    paranoid: i32,
    has_seccomp_filter: bool,
    /// Whether the thread to be counted is in another process.
    is_foreign: bool,
}

pub(super) fn explain(errno: Errno, event: &Event, ring: Ring, thread: Pid) -> Error {
    let any_thread = matches!(event.source, Origin::Hardware(code) if code.config & ANY_THREAD != 0);
    let is_breakpoint = event.source == Origin::Kernel(KernelEvent::Breakpoint);
    let event = &event.name;
    let cannot = |cause: &str| Error::unavailable(format_args!("perf cannot count `{event}`: {cause}"));
    match errno {
        // A negative number stands for all tasks of a CPU.
        Errno::EACCES if thread.as_raw() < 0 => system_wide_refusal(errno).into(),
        Errno::EACCES | Errno::EPERM | Errno::ENOSYS => {
            Rights::read(thread).explain(errno, event, ring, any_thread)
        }
        Errno::ESRCH => Error::unavailable(format_args!("there is no process or thread {thread}")),
        Errno::EMFILE | Errno::ENFILE => cannot("too many open files").with_cure("raise `ulimit -n`"),
        Errno::ENODEV => cannot("the CPU is offline or does not exist"),
        Errno::EBUSY => cannot("another user has reserved the counters"),
        Errno::ENXIO => cannot("its second register is out of reach, as in most virtual machines"),
        Errno::ENOSPC if is_breakpoint => cannot("a CPU has four debug registers, and none is left"),
        Errno::EINVAL | Errno::EOPNOTSUPP if is_breakpoint => cannot("x86 has no such breakpoint")
            .with_cure("a length of 1, 2, 4 or 8, an address that is a multiple of it, and w, rw or x"),
        Errno::ENOENT | Errno::EINVAL | Errno::EOPNOTSUPP => {
            cannot("the kernel does not offer it on this processor").with_cure("rawpmc list")
        }
        other => cannot(&format!("{}", io::Error::from(other))),
    }
}

/// Why the kernel would not open an event that counts for all tasks.
pub(crate) fn system_wide_refusal(errno: Errno) -> Reason {
    let rights = Rights::read(nix::unistd::gettid());
    let cannot = |cause: &str| Code::Unavailable.because(format_args!("perf cannot count it: {cause}"));
    match errno {
        Errno::EACCES if rights.paranoid > 0 => Code::Forbidden
            .because(format_args!(
                "perf_event_paranoid is {}, which forbids counting for the whole machine",
                rights.paranoid
            ))
            .with_cure("sudo rawpmc run, or sudo sysctl kernel.perf_event_paranoid=0"),
        Errno::EACCES | Errno::EPERM | Errno::ENOSYS => {
            Rights { paranoid: 0, ..rights }.explain(errno, "the uncore", Ring::All, false).into()
        }
        Errno::EMFILE | Errno::ENFILE => cannot("too many open files").with_cure("raise `ulimit -n`"),
        Errno::ENODEV => cannot("the CPU that reads its PMU is offline"),
        Errno::ENOENT | Errno::EINVAL | Errno::EOPNOTSUPP => {
            cannot("the driver of its PMU refuses the event").with_cure("rawpmc list --uncore")
        }
        other => cannot(&io::Error::from(other).to_string()),
    }
}

impl Rights {
    fn read(thread: Pid) -> Self {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        Self {
            paranoid: sysfs::read("/proc/sys/kernel/perf_event_paranoid").unwrap_or(2),
            has_seccomp_filter: status.lines().any(|line| line == "Seccomp:\t2"),
            is_foreign: !task::is_own(thread),
        }
    }

    fn explain(&self, errno: Errno, event: &str, ring: Ring, any_thread: bool) -> Error {
        let level = self.paranoid;
        let lower_to = |level| format!("sudo sysctl kernel.perf_event_paranoid={level}");
        // The kernel's own checks answer EACCES; a seccomp filter answers EPERM or ENOSYS.
        let (cause, cure): (String, String) = if errno != Errno::EACCES && self.has_seccomp_filter {
            (
                "this container's seccomp filter forbids perf_event_open".into(),
                "start it with --cap-add PERFMON".into(),
            )
        } else if errno == Errno::ENOSYS {
            (
                "this kernel or sandbox has no perf_event_open".into(),
                "a kernel with CONFIG_PERF_EVENTS".into(),
            )
        } else if level >= 1 && any_thread {
            (
                format!(
                    "perf_event_paranoid is {level}, which forbids `{event}`, as it counts the SMT sibling too"
                ),
                lower_to(0),
            )
        } else if level >= 3 {
            let default = match level {
                3 => " (Debian's default)",
                4 => " (Ubuntu's default)",
                _ => "",
            };
            (
                format!("perf_event_paranoid is {level}{default}, which keeps perf from ordinary users"),
                lower_to(2),
            )
        } else if level == 2 && ring.counts_kernel() {
            (
                format!("perf_event_paranoid is 2, which forbids counting `{event}` in kernel mode"),
                lower_to(1),
            )
        } else if self.is_foreign {
            (
                "perf may count only processes that this user could trace".into(),
                "run as the process's owner".into(),
            )
        } else {
            (format!("a security policy forbids counting `{event}` with perf"), "rawpmc doctor".into())
        };
        Code::Forbidden.because(cause).with_cure(cure).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_names_its_cause() {
        let cases = [
            (3, false, false, Errno::EACCES, Ring::User, "Debian"),
            (4, true, false, Errno::EACCES, Ring::User, "Ubuntu"),
            (2, false, false, Errno::EACCES, Ring::All, "kernel mode"),
            (4, true, false, Errno::EPERM, Ring::User, "container"),
            (2, false, true, Errno::EACCES, Ring::User, "could trace"),
            (1, false, false, Errno::EACCES, Ring::All, "security policy"),
        ];
        for (paranoid, has_seccomp_filter, is_foreign, errno, ring, words) in cases {
            let error =
                Rights { paranoid, has_seccomp_filter, is_foreign }.explain(errno, "cycles", ring, false);
            assert!(error.to_string().contains(words) && error.to_string().contains("try:"), "{error}");
        }
    }
}
