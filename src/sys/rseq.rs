//! Restartable sequences, as a witness of context switches that needs no privilege.
//!
//! The kernel clears a thread's `rseq_cs` pointer when it preempts, moves or signals the thread.
//! The routines set it, and count in [`switches`] each time that they find it changed.

use std::arch::asm;
use std::cell::Cell;
use std::ptr;

use super::routines::rseq_descriptor;

thread_local! {
    static SWITCHES: Cell<u32> = const { Cell::new(0) };
    /// Stands in for `rseq_cs` where there is none.
    static STAND_IN: Cell<usize> = const { Cell::new(0) };
    static USERS: Cell<usize> = const { Cell::new(0) };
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

/// A claim on this thread's `rseq_cs`. The last to go clears it, because the kernel kills a thread
/// whose pointer leads into a library that has been unloaded.
pub(super) struct Claim {
    pub pointer: *mut usize,
    pub switches: *mut u32,
}

impl Claim {
    pub fn new() -> Self {
        USERS.set(USERS.get() + 1);
        Self {
            pointer: registered().unwrap_or_else(|| STAND_IN.with(Cell::as_ptr)),
            switches: SWITCHES.with(Cell::as_ptr),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // A C program may close a handle on another thread.
        if ptr::eq(self.switches, SWITCHES.with(Cell::as_ptr)) && USERS.replace(USERS.get() - 1) == 1 {
            // SAFETY: the word is this thread's, and null is always a valid value for it.
            unsafe { self.pointer.write_volatile(0) };
        }
    }
}

/// Whether the pointer, set before `action`, is changed after it; `None` with no rseq.
pub(crate) fn is_disturbed_by(action: impl FnOnce()) -> Option<bool> {
    let pointer = registered()?;
    let _claim = Claim::new();
    // Setting the pointer may erase what an open region has yet to see.
    SWITCHES.set(SWITCHES.get().wrapping_add(1));
    // SAFETY: the word is this thread's, and the descriptor is valid and static.
    unsafe { pointer.write_volatile(rseq_descriptor()) };
    action();
    // SAFETY: as above.
    Some(unsafe { pointer.read_volatile() } != rseq_descriptor())
}
