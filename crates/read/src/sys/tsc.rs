//! The time-stamp counter and its frequency.
//!
//! Linux has no call that gives the frequency. A process learns it from the holder of a set-up CPU, or from
//! the page of a perf event. If it has neither, it measures the counter against the kernel's clock.

use std::arch::asm;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::thread;
use std::time::Duration;

use super::files::read_line;
use super::layout::field;
use super::pages::Pages;
use super::process::current_cpu;

/// Each end is good to some tens of nanoseconds, so this gives the frequency to about 0.005 %.
const CALIBRATION: Duration = Duration::from_millis(1);
const NANOSECONDS: u64 = 1_000_000_000;
const CLOCK_SOURCES: &str = "/sys/devices/system/clocksource/clocksource0";

/// 0 until it is known. This is an atomic, since a `fork` could leave a `OnceLock` locked for ever.
static HERTZ: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static MEASURING_SINCE: Cell<Option<Clocks>> = const { Cell::new(None) };
}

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
    // This may sleep, so it comes before the clock is read.
    let hertz = hertz();
    scale(kernel_clock(), hertz, NANOSECONDS)
}

/// Whether the kernel has found that the counters of all CPUs agree.
#[inline]
pub fn is_synchronized() -> bool {
    const UNKNOWN: u8 = 2;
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

/// Ticks per second. If the frequency is not yet known, this sleeps for up to a millisecond to measure it.
#[inline(never)]
pub fn hertz() -> u64 {
    if HERTZ.load(Relaxed) == 0 {
        let first = MEASURING_SINCE.take().filter(Clocks::is_recent).unwrap_or_else(Clocks::now);
        adopt(measure(first, CALIBRATION));
    }
    HERTZ.load(Relaxed)
}

/// Lets the time from now on count towards the measuring that [`hertz`] may have to do on this thread.
pub fn begin_measuring() {
    MEASURING_SINCE.set(Some(Clocks::now()));
}

/// Takes `hertz` as the frequency. The first value stays, so that a count of ticks always gives the same time.
pub(crate) fn adopt(hertz: u64) {
    let _ = HERTZ.compare_exchange(0, hertz, Relaxed, Relaxed);
}

/// Takes the frequency from a perf event's page, which is the first of `pages`. The kernel puts it there unless
/// its scheduler uses another clock, as it does in most virtual machines.
pub fn adopt_from_perf(pages: &Pages) {
    const CAP_USER_TIME: u64 = 1 << 3;
    // `time_shift` and `time_mult` follow `pmc_width` in its word. A tick lasts `mult / 2^shift` nanoseconds.
    let word = pages.word(field::PMC_WIDTH);
    let (shift, mult) = (word >> 16 & 0xffff, word >> 32);
    if pages.word(field::CAPABILITIES) & CAP_USER_TIME != 0 && shift < 64 && mult != 0 {
        adopt(scale(NANOSECONDS, 1 << shift, mult));
    }
}

/// Ticks per second, measured across a sleep of `interval`.
pub fn measure_hertz(interval: Duration) -> u64 {
    measure(Clocks::now(), interval)
}

/// Measures over at least `interval`, from `first`. It starts again if the thread moves to a CPU with another TSC.
fn measure(mut first: Clocks, interval: Duration) -> u64 {
    loop {
        thread::sleep(interval.saturating_sub(Duration::from_nanos(kernel_clock() - first.time)));
        let last = Clocks::now();
        if last.cpu == first.cpu || is_synchronized() {
            return scale(last.ticks.wrapping_sub(first.ticks), NANOSECONDS, last.time - first.time).max(1);
        }
        first = last;
    }
}

/// `ticks` in nanoseconds.
pub fn nanoseconds(ticks: u64) -> u64 {
    scale(ticks, NANOSECONDS, hertz())
}

fn scale(value: u64, times: u64, over: u64) -> u64 {
    u64::try_from(u128::from(value) * u128::from(times) / u128::from(over.max(1))).unwrap_or(u64::MAX)
}

/// The TSC and the kernel's clock at one moment.
#[derive(Clone, Copy, Default)]
struct Clocks {
    ticks: u64,
    time: u64,
    cpu: Option<usize>,
}

impl Clocks {
    /// Of several tries, the one that was interrupted least.
    #[inline(never)]
    fn now() -> Self {
        (0..8).map(|_| Self::try_now()).min_by_key(|&(width, _)| width).unwrap_or_default().1
    }

    /// How many ticks the reading took, and both clocks in the middle of it.
    #[inline(never)]
    fn try_now() -> (u64, Self) {
        let (before, time, cpu) = (read(), kernel_clock(), current_cpu());
        let width = read().wrapping_sub(before);
        (width, Self { ticks: before.wrapping_add(width / 2), time, cpu })
    }

    /// Whether both clocks say that this was a fraction of a second ago. In a longer time the machine may have
    /// been suspended, which stops the kernel's clock and may not stop the TSC.
    fn is_recent(&self) -> bool {
        read().wrapping_sub(self.ticks) < 1 << 30 && kernel_clock().wrapping_sub(self.time) < NANOSECONDS / 10
    }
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

    #[test]
    fn a_measurement_does_not_go_on_across_a_suspension() {
        let now = Clocks::now();
        assert!(!Clocks { ticks: now.ticks.wrapping_sub(10 * NANOSECONDS), ..now }.is_recent());
        assert!(!Clocks { ticks: now.ticks + 1000 * NANOSECONDS, ..now }.is_recent());
        assert!(!Clocks { time: now.time - NANOSECONDS, ..now }.is_recent());
    }
}
