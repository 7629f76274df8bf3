//! Opens the counters and measures regions, for `strace` to watch. `getppid` marks where each step ends.
//!
//! The regions go on until one has been preempted, if the argument is `busy`. It prints the back end, and the
//! TSC's frequency in kHz as the counters' times imply it.

use std::env;
use std::error::Error;

use hardware_tests::{measure, measure_clean, spin};
use nix::unistd::getppid;

fn main() -> Result<(), Box<dyn Error>> {
    let is_busy = env::args().any(|argument| argument == "busy");
    let (mut metrics, mut tiny) = (rawpmc::Metrics::new()?, rawpmc_read::Metrics::new().ok());
    let _ = getppid();
    let (mut regions, mut was_preempted) = (0, false);
    while regions < 100 || is_busy && !was_preempted {
        tiny.iter_mut().for_each(rawpmc_read::metrics_start);
        measure(&mut metrics, spin::<10_000>);
        tiny.iter_mut().for_each(rawpmc_read::metrics_end);
        was_preempted |= !metrics.is_clean();
        regions += 1;
    }
    let _ = getppid();
    measure_clean(&mut metrics, spin::<10_000>);
    let [ticks, nanoseconds] = ["tsc", "time"].map(|name| metrics.get(name).unwrap_or_default());
    println!("{} {}", metrics.backend(), ticks * 1_000_000 / nanoseconds);
    Ok(())
}
