//! Single instructions that tell about the processor, and a loop to check a counter against.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, __rdtscp, CpuidResult};

// Older versions of Rust call the intrinsic unsafe.
#[allow(unused_unsafe)]
fn cpuid(leaf: u32) -> CpuidResult {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { __cpuid(leaf) }
}

pub(crate) fn is_intel() -> bool {
    cpuid(0).ebx == u32::from_le_bytes(*b"Genu")
}

pub(crate) fn has_hypervisor() -> bool {
    cpuid(1).ecx >> 31 != 0
}

/// What `rdtscp` leaves in ECX here: the CPU's number in the low 12 bits, and its node above them.
/// `None` on a processor that lacks the instruction.
pub(crate) fn place() -> Option<u32> {
    const HAS_RDTSCP: u32 = 1 << 27;
    (cpuid(0x8000_0001).edx & HAS_RDTSCP != 0).then(|| {
        let mut place = 0;
        // SAFETY: CPUID says that the instruction exists.
        unsafe { __rdtscp(&raw mut place) };
        place
    })
}

/// The CPU's number in what `rdtscp` leaves in ECX.
pub fn of_place(place: u64) -> usize {
    (place & 0xfff) as usize
}

/// Executes two instructions for each of `rounds`, and a few more that do not depend on it.
#[inline(never)]
pub fn spin(rounds: u32) {
    // SAFETY: it changes only the flags and its own register.
    unsafe { asm!("2: sub {0:e}, 1", "ja 2b", inout(reg) rounds => _, options(nostack)) };
}
