//! The time-stamp counter and its frequency.

use std::arch::asm;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::thread;
use std::time::Duration;

use super::files::read_line;
use super::process::current_cpu;

/// Each end is good to some tens of nanoseconds, so this gives the frequency to about 0.005 %.
const CALIBRATION: Duration = Duration::from_millis(1);
const NANOSECONDS: u64 = 1_000_000_000;
const CLOCK_SOURCES: &str = "/sys/devices/system/clocksource/clocksource0";

/// The time in ticks, which may be compared between CPUs. Where their counters differ, it is the
/// kernel's clock in the same unit.
#[inline]
pub fn now() -> u64 {
    if is_synchronized() { read() } else { kernel_clock_in_ticks() }
}

/// This CPU's counter, read after all earlier instructions and before all later ones.
#[inline]
fn read() -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: every x86-64 processor has both instructions, and they change only these registers.
    unsafe {
        asm!("lfence", "rdtsc", "lfence", out("eax") low, out("edx") high, options(nostack, preserves_flags))
    };
    u64::from(high) << 32 | u64::from(low)
}

/// In nanoseconds.
fn kernel_clock() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the C library writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &raw mut time) };
    (time.tv_sec * 1_000_000_000 + time.tv_nsec).cast_unsigned()
}

fn kernel_clock_in_ticks() -> u64 {
    scale(kernel_clock(), hertz(), NANOSECONDS)
}

/// Whether the kernel has found that the counters of all CPUs agree.
#[inline]
pub fn is_synchronized() -> bool {
    const UNKNOWN: u8 = 2;
    // Atomics, here and in `hertz`, since a `fork` could leave a `OnceLock` locked for ever.
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        let mut buffers = [[0; 128]; 2];
        let [current, available] = &mut buffers;
        let current = read_line(format_args!("{CLOCK_SOURCES}/current_clocksource"), current);
        let available = read_line(format_args!("{CLOCK_SOURCES}/available_clocksource"), available);
        ANSWER.store(kernel_trusts_tsc(current, available).into(), Relaxed);
    }
    ANSWER.load(Relaxed) == 1
}

/// A guest prefers its hypervisor's clock even to a good TSC, and drops a bad one from the list.
fn kernel_trusts_tsc(current: &[u8], available: &[u8]) -> bool {
    let is_paravirtual =
        ["kvm-clock", "hyperv", "xen"].iter().any(|name| current.starts_with(name.as_bytes()));
    current == b"tsc"
        || (is_paravirtual && available.split(|&byte| byte == b' ').any(|source| source == b"tsc"))
}

/// Ticks per second, measured against the kernel's clock. The first call sleeps for a millisecond.
#[inline(never)]
pub fn hertz() -> u64 {
    static HERTZ: AtomicU64 = AtomicU64::new(0);
    if HERTZ.load(Relaxed) == 0 {
        let _ = HERTZ.compare_exchange(0, measure_hertz(CALIBRATION), Relaxed, Relaxed);
    }
    HERTZ.load(Relaxed)
}

/// Ticks per second, measured across a sleep of `interval`.
pub fn measure_hertz(interval: Duration) -> u64 {
    let ((first_ticks, first_time), (last_ticks, last_time)) = loop {
        let (cpu, first) = (current_cpu(), both_clocks());
        thread::sleep(interval);
        let last = both_clocks();
        if is_synchronized() || current_cpu() == cpu {
            break (first, last);
        }
    };
    scale(last_ticks.wrapping_sub(first_ticks), NANOSECONDS, last_time.saturating_sub(first_time)).max(1)
}

/// `ticks` in nanoseconds.
pub fn nanoseconds(ticks: u64) -> u64 {
    scale(ticks, NANOSECONDS, hertz())
}

fn scale(value: u64, times: u64, over: u64) -> u64 {
    u64::try_from(u128::from(value) * u128::from(times) / u128::from(over.max(1))).unwrap_or(u64::MAX)
}

/// Both clocks at one moment: of several tries, the one that was interrupted least.
#[inline(never)]
fn both_clocks() -> (u64, u64) {
    (0..8).map(|_| try_both_clocks()).min_by_key(|&(width, _)| width).unwrap_or_default().1
}

/// How many ticks the reading took, and both clocks in the middle of it.
#[inline(never)]
fn try_both_clocks() -> (u64, (u64, u64)) {
    let (before, time) = (read(), kernel_clock());
    let width = read().wrapping_sub(before);
    (width, (before.wrapping_add(width / 2), time))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tsc_is_trusted_where_the_kernel_keeps_time_by_it_or_could() {
        assert!(kernel_trusts_tsc(b"tsc", b"tsc hpet acpi_pm"));
        assert!(kernel_trusts_tsc(b"kvm-clock", b"kvm-clock tsc acpi_pm"));
        assert!(!kernel_trusts_tsc(b"kvm-clock", b"kvm-clock acpi_pm"));
        assert!(!kernel_trusts_tsc(b"hpet", b"tsc hpet acpi_pm"));
    }
}
