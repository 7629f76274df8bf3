//! Code whose length is known.

#![allow(unsafe_code)]

use std::arch::asm;

/// Executes exactly 1,000 instructions.
#[inline(always)]
pub fn thousand_nops() {
    // SAFETY: `nop` does nothing.
    unsafe { asm!(".rept 1000", "nop", ".endr", options(nostack, preserves_flags)) }
}

/// Executes `2 * ROUNDS + 1` instructions, of which `ROUNDS` are branches.
#[inline(always)]
pub fn spin<const ROUNDS: u64>() {
    // SAFETY: it changes only the flags and the register that it declares.
    unsafe {
        asm!("mov rcx, {rounds}", "2: dec rcx", "jnz 2b", rounds = const ROUNDS, out("rcx") _, options(nostack));
    }
}

/// Executes `rdpmc`, which raises `SIGSEGV` where it is not allowed.
pub fn rdpmc(counter: u32) {
    // SAFETY: it changes only these registers.
    unsafe { asm!("rdpmc", in("ecx") counter, out("eax") _, out("edx") _, options(nostack)) };
}
