//! The time-stamp counter and its frequency.

use std::arch::asm;
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use nix::time::ClockId;

/// Each end is good to some tens of nanoseconds, so this gives the frequency to about 0.005 %.
const CALIBRATION: Duration = Duration::from_millis(1);

/// The counter, read after all earlier instructions and before all later ones.
#[inline]
pub fn now() -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: every x86-64 processor has both instructions, and they change only these registers.
    unsafe {
        asm!("lfence", "rdtsc", "lfence", out("eax") low, out("edx") high, options(nostack, preserves_flags))
    };
    u64::from(high) << 32 | u64::from(low)
}

/// Ticks per second, measured against the kernel's clock. The first call sleeps for a millisecond.
pub fn hertz() -> u64 {
    static HERTZ: OnceLock<u64> = OnceLock::new();
    *HERTZ.get_or_init(|| measure_hertz(CALIBRATION))
}

/// Ticks per second, measured across a sleep of `interval`.
pub fn measure_hertz(interval: Duration) -> u64 {
    let (first_ticks, first_time) = both_clocks();
    thread::sleep(interval);
    let (last_ticks, last_time) = both_clocks();
    let ticks = u128::from(last_ticks.wrapping_sub(first_ticks));
    let hertz = ticks * 1_000_000_000 / last_time.saturating_sub(first_time).as_nanos().max(1);
    u64::try_from(hertz).unwrap_or(u64::MAX).max(1)
}

/// `ticks` in nanoseconds.
pub fn nanoseconds(ticks: u64) -> u64 {
    u64::try_from(u128::from(ticks) * 1_000_000_000 / u128::from(hertz())).unwrap_or(u64::MAX)
}

/// Both clocks at one moment: of several tries, the one that was interrupted least.
fn both_clocks() -> (u64, Duration) {
    let attempt = |_| {
        let before = now();
        let time = ClockId::CLOCK_MONOTONIC_RAW.now().map(Duration::from).unwrap_or_default();
        let width = now().wrapping_sub(before);
        (width, before.wrapping_add(width / 2), time)
    };
    let (_, ticks, time) = (0..8).map(attempt).min().unwrap_or_default();
    (ticks, time)
}
