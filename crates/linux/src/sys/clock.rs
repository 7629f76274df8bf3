//! The clock that all processes of a machine share.

use std::time::Duration;

use nix::time::ClockId;

/// `CLOCK_MONOTONIC`, in nanoseconds. Unlike an `Instant`, it can be handed to another process.
pub fn monotonic() -> u64 {
    let time = Duration::from(ClockId::CLOCK_MONOTONIC.now().expect("Linux always has this clock"));
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
