//! The thread's pointer to its current restartable sequence, which the routines set.
//!
//! The kernel restarts a reading that it interrupts, so that a thread which was moved in mid-read
//! checks its CPU again before the next `rdpmc`.

use std::arch::asm;
use std::cell::Cell;

thread_local! {
    /// Stands in for `rseq_cs` where there is none.
    static STAND_IN: Cell<usize> = const { Cell::new(0) };
}

/// This thread's `rseq_cs`, if glibc (2.35 or later) has registered one.
fn registered() -> Option<*mut usize> {
    const RSEQ_CS: isize = 8;
    let (offset, size, thread): (*const isize, *const u32, *mut u8);
    // SAFETY: it only loads addresses. The symbols are weak, so they are null in another C library.
    unsafe {
        asm!(
            ".weak __rseq_offset",
            ".weak __rseq_size",
            "mov {offset}, qword ptr [rip + __rseq_offset@GOTPCREL]",
            "mov {size}, qword ptr [rip + __rseq_size@GOTPCREL]",
            "mov {thread}, qword ptr fs:0",
            offset = out(reg) offset,
            size = out(reg) size,
            thread = out(reg) thread,
            options(nostack, readonly, preserves_flags),
        );
    }
    // SAFETY: where they exist, both are constants once the program runs.
    let (offset, size) = unsafe { (*offset.as_ref()?, *size.as_ref()?) };
    (size != 0).then(|| thread.wrapping_offset(offset + RSEQ_CS).cast())
}

pub(super) fn is_registered() -> bool {
    registered().is_some()
}

/// Where the routines of this thread store their descriptor's address.
pub(super) fn pointer() -> *mut usize {
    registered().unwrap_or_else(|| STAND_IN.with(Cell::as_ptr))
}

/// Clears the calling thread's pointer, because the kernel kills a thread whose pointer leads into a
/// library that has been unloaded. Each reading sets it again.
pub(super) fn clear() {
    // SAFETY: the word is this thread's, and null is always a valid value for it.
    unsafe { pointer().write_volatile(0) };
}
