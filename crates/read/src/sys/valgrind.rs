//! Valgrind's client requests. On a real processor they change nothing.
//!
//! A request is four rotations of RDI that add up to two whole turns, and then `xchg rbx, rbx`. RAX points to its
//! number and five arguments, and the answer replaces RDX. Valgrind's manual promises that this does not change.

use std::arch::{asm, naked_asm};
use std::ffi::CStr;
use std::mem::offset_of;

use super::routines::RoutineState;

const RUNNING_ON_VALGRIND: usize = 0x1001;
/// Callgrind's requests begin with the letters `CT`.
const TOGGLE_COLLECT: usize = 0x4354_0002;
const DUMP_STATS_AT: usize = 0x4354_0003;

macro_rules! request {
    () => {
        "rol rdi, 3\nrol rdi, 13\nrol rdi, 61\nrol rdi, 51\nxchg rbx, rbx"
    };
}

fn request(number: usize, argument: usize) -> usize {
    let (words, mut answer) = ([number, argument, 0, 0, 0, 0], 0);
    // SAFETY: it leaves every register but RDX as it was, and our requests only read memory.
    unsafe { asm!(request!(), in("rax") &raw const words, inout("rdx") answer, options(nostack)) };
    answer
}

/// Whether Valgrind runs this process.
pub fn is_running() -> bool {
    request(RUNNING_ON_VALGRIND, 0) > 0
}

/// Makes Callgrind stop counting the calling thread, or go on.
pub fn toggle_collection() {
    request(TOGGLE_COLLECT, 0);
}

/// Makes Callgrind write what all threads have counted since its last dump, under `name`.
pub fn dump(name: &CStr) {
    request(DUMP_STATS_AT, name.as_ptr().expose_provenance());
}

/// The routine that toggles collection. It stores `TIME` in place of the TSC.
#[unsafe(naked)]
pub(super) unsafe extern "sysv64" fn toggling<const TIME: u32>(state: *mut RoutineState) {
    static WORDS: [usize; 6] = [TOGGLE_COLLECT, 0, 0, 0, 0, 0];
    naked_asm!(
        ".cfi_startproc",
        "mov qword ptr [rdi + {TSC}], {TIME}",
        "lea rax, [rip + {WORDS}]",
        request!(),
        "ret",
        ".cfi_endproc",
        TSC = const offset_of!(RoutineState, reading.tsc),
        TIME = const TIME,
        WORDS = sym WORDS,
    )
}
