//! The least that reading the counters can cost: fences, `rdpmc` and stores, with no check at all.

#![allow(unsafe_code)]

use std::arch::asm;

/// Reads `FIXED` fixed counters, then general ones up to `N` in all.
///
/// It faults unless `rawpmc setup` has allowed `rdpmc`.
#[inline(always)]
pub fn read<const FIXED: usize, const N: usize>(counts: &mut [u64; N]) {
    // SAFETY: it writes `N` words to `counts`, and changes only the registers declared.
    unsafe {
        asm!(
            "lfence",
            ".irp i, 0,1,2,3,4,5",
            ".if \\i < {n}",
            ".if \\i < {fixed}",
            "mov ecx, 0x40000000 + \\i",
            ".else",
            "mov ecx, \\i - {fixed}",
            ".endif",
            "rdpmc",
            "mov dword ptr [{counts} + 8 * \\i], eax",
            "mov dword ptr [{counts} + 8 * \\i + 4], edx",
            ".endif",
            ".endr",
            "lfence",
            n = const N,
            fixed = const FIXED,
            counts = in(reg) counts.as_mut_ptr(),
            out("eax") _,
            out("ecx") _,
            out("edx") _,
            options(nostack),
        );
    }
}
