//! `rawpmc sensor`, driven through its sockets. These tests need no PMU.

mod clients;
mod daemon;
mod load;
mod protocol;
mod safety;
mod sharing;

use std::process::Command;

use nix::unistd::Uid;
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

fn may_use_perf(sensor: &Daemon) -> bool {
    !sensor.log().contains("counting nothing")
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
