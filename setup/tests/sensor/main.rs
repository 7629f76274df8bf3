//! `rawpmc sensor`, driven through its sockets. These tests need no PMU.

mod clients;
mod daemon;
mod load;
mod protocol;
mod safety;
mod sharing;

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::unistd::Uid;
use perf_event_open_sys::bindings::{PERF_TYPE_SOFTWARE, perf_event_attr};
use perf_event_open_sys::perf_event_open;
use serde_json::Value;

use crate::daemon::Daemon;

/// Leaves a test that cannot run here, and says so where libtest does not hide it.
macro_rules! skip {
    ($reason:literal) => {{
        use std::io::Write;
        let _ = write!(std::io::stdout(), "SKIPPED ({}) ", $reason);
        return;
    }};
}
use skip;

fn rawpmc(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
    command.args(arguments.split_whitespace());
    command
}

/// A sensor that serves whoever runs the tests.
fn sensor(options: &str) -> Daemon {
    let user = if Uid::effective().is_root() { "--user root" } else { "" };
    Daemon::start(&mut rawpmc(&format!("sensor {user} {options}")))
}

/// Whether the kernel lets the sensor's user call `perf_event_open`.
///
/// It uses no code of rawpmc, so that a bug in opening counters cannot pass for a reason to skip.
#[allow(unsafe_code)]
fn may_use_perf(sensor: &Daemon) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", sensor.child.id())).unwrap();
    let user = status.split_whitespace().skip_while(|&word| word != "Uid:").nth(1).unwrap();
    let mut attr = perf_event_attr { type_: PERF_TYPE_SOFTWARE, ..Default::default() };
    attr.set_exclude_kernel(1);
    let open = move || {
        // SAFETY: `attr` is valid, and its size of 0 means the first version of the structure.
        Errno::result(unsafe { perf_event_open(&mut attr, 0, -1, -1, 0) })?;
        Ok(())
    };
    let mut probe = Command::new("true");
    // SAFETY: `open` makes one system call, which is allowed between `fork` and `exec`.
    unsafe { probe.uid(user.parse().unwrap()).current_dir("/").pre_exec(open) };
    match probe.status().map_err(|error| Errno::try_from(error).unwrap()) {
        Ok(_) => true,
        Err(Errno::EACCES | Errno::EPERM | Errno::ENOSYS) => false,
        Err(error) => panic!("perf_event_open: {error}"),
    }
}

/// The records of a report, in alphabetical order.
fn names(report: &Value) -> Vec<&str> {
    let mut names: Vec<_> = report.as_object().unwrap().keys().map(String::as_str).collect();
    names.sort_unstable();
    names
}

/// Keeps the calling thread on a CPU for `milliseconds`, by a clock that the sensor does not use.
fn burn(milliseconds: u64) {
    use std::time::Duration;
    let now = || Duration::from(nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let end = now() + Duration::from_millis(milliseconds);
    while now() < end {}
}
