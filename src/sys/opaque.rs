//! Hiding a number from the optimiser.

use std::arch::asm;

/// As [`std::hint::black_box`], but the number stays in its register, so it costs nothing.
#[inline(always)]
pub(crate) fn opaque(mut number: u64) -> u64 {
    // SAFETY: there is no instruction in it.
    unsafe { asm!("/* {} */", inout(reg) number, options(nostack, preserves_flags)) };
    number
}
