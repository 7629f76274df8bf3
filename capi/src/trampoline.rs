//! `rawpmc_metrics_start` and `rawpmc_metrics_end`. Seven instructions check the handle and its thread, and
//! jump to the routine that reads the counters.

use std::arch::naked_asm;
use std::mem::offset_of;

use rawpmc_linux::counters::Counters;

use crate::boundary::{In, required, status_of};
use crate::handle::{EntryPoints, Handle};

// This is assembly so that the cost is the same however the library is built.
macro_rules! trampoline {
    ($name:ident, $entry:ident, $slow:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub extern "C" fn $name(handle: In<'_, Handle>) {
            naked_asm!(
                ".cfi_startproc",
                "test rdi, rdi",
                "jz {slow}",
                "mov rax, qword ptr fs:0",
                "cmp rax, qword ptr [rdi + {OWNER}]",
                "jne {slow}",
                "mov rdi, qword ptr [rdi + {ENTRY}]",
                "jmp qword ptr [rdi]",
                ".cfi_endproc",
                slow = sym $slow,
                OWNER = const offset_of!(EntryPoints, owner),
                ENTRY = const offset_of!(EntryPoints, $entry),
            )
        }
    };
}

trampoline!(rawpmc_metrics_start, start, start_slow_path);
trampoline!(rawpmc_metrics_end, end, end_slow_path);

extern "C" fn start_slow_path(handle: In<'_, Handle>) {
    status_of(|| required(handle, "handle")?.start_or_stop(Counters::start));
}

extern "C" fn end_slow_path(handle: In<'_, Handle>) {
    status_of(|| required(handle, "handle")?.start_or_stop(Counters::stop));
}
