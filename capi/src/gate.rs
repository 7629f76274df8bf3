//! `rawpmc_metrics_start` and `rawpmc_metrics_end`: seven instructions in front of the Rust routines.

use std::arch::{asm, naked_asm};
use std::ffi::c_void;
use std::mem::offset_of;
use std::ptr;

use rawpmc::{Metrics, metrics_end, metrics_start};

use crate::boundary::{In, required, status_of};
use crate::handle::Handle;

/// The first field of a [`Handle`], and all that its owner touches at either end of a region.
#[repr(C)]
pub struct Gate {
    /// The thread pointer of the one thread that may pass.
    owner: usize,
    start: *mut c_void,
    end: *mut c_void,
}

impl Gate {
    /// Sends every thread the slow way.
    pub const SHUT: Self = Self { owner: 0, start: ptr::null_mut(), end: ptr::null_mut() };

    /// Lets the calling thread through to `metrics`, which must outlive the gate.
    pub fn to(metrics: &Metrics) -> Self {
        let owner: usize;
        // SAFETY: by the x86-64 ABI, each thread's `fs:0` holds its thread pointer.
        unsafe {
            asm!("mov {}, qword ptr fs:0", out(reg) owner, options(nostack, readonly, preserves_flags))
        };
        let [start, end] = rawpmc::ffi::entries(metrics);
        Self { owner, start, end }
    }
}

/// `rawpmc_empty_region`: a start and an end, compiled with the program's own flags.
pub type EmptyRegion = Option<unsafe extern "C" fn(*const Handle)>;

pub fn run_empty(region: EmptyRegion, metrics: &mut Metrics) {
    if let Some(region) = region {
        let gate = Gate::to(metrics);
        // SAFETY: it only starts and ends, on this thread, which reads no more of a handle than the gate.
        unsafe { region((&raw const gate).cast()) };
    } else {
        metrics_start(metrics);
        metrics_end(metrics);
    }
}

// Assembly, so that the cost is the same however the library is built.
macro_rules! gate {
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
                OWNER = const offset_of!(Gate, owner),
                ENTRY = const offset_of!(Gate, $entry),
            )
        }
    };
}

gate!(rawpmc_metrics_start, start, start_slowly);
gate!(rawpmc_metrics_end, end, end_slowly);

extern "C" fn start_slowly(handle: In<'_, Handle>) {
    status_of(|| required(handle, "handle")?.past_the_gate(rawpmc_linux::counters::Counters::start));
}

extern "C" fn end_slowly(handle: In<'_, Handle>) {
    status_of(|| required(handle, "handle")?.past_the_gate(rawpmc_linux::counters::Counters::stop));
}
