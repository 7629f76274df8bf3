//! The assembly routines of `raw.s` and `perf.s`, and the memory that they expect.

use std::arch::naked_asm;
use std::mem::{offset_of, transmute};

use super::layout::{KEY, MOST_COUNTERS, PAGE, SHARED, field, raw_page};

/// glibc's `RSEQ_SIG`.
const RSEQ_SIGNATURE: u32 = 0x5305_3053;

pub(super) type Routine = unsafe extern "sysv64" fn(*mut RoutineState);

/// What a routine stored at one end of a region.
#[derive(Debug, Default)]
#[repr(C, align(16))]
pub struct Reading {
    /// The time-stamp counter. It is 0 until the first reading.
    pub tsc: u64,
    /// A number that changes when the thread is switched out. At `raw`'s end, the generation is added.
    /// The start's gets its top bit set if the kernel made the end's routine begin again.
    pub token: u64,
    refused_at: u64,
    refused_for: u64,
    /// The counters' values, by slot.
    pub counts: [u64; MOST_COUNTERS],
    /// On `perf`, what `rdtscp` left in ECX.
    pub place: u64,
    /// On `perf`, the `offset` of each event's page.
    pub offsets: [u64; MOST_COUNTERS],
}

impl Reading {
    /// Why the routine did not read the counters, if it did not. On `raw` this is the key that it found,
    /// and on `perf` it is 1 when an event had no counter. It is 0 if the routine could not even look.
    #[inline]
    pub fn refusal(&self) -> Option<u64> {
        (self.refused_at == self.tsc).then_some(self.refused_for)
    }
}

/// All that a routine needs at one end. Each end has its own, so that after an aborted restartable
/// sequence the pointer alone says what to run again.
#[repr(C, align(64))]
pub(super) struct RoutineState {
    /// What the program calls: `routine`, or a wrapper around it. It must stay first.
    pub entry: Routine,
    pub routine: Routine,
    pub rseq_pointer: *mut usize,
    /// The first of `perf`'s shared pages.
    pub perf_pages: *const u8,
    pub selectors: [u32; MOST_COUNTERS],
    pub reading: Reading,
    pub aborted_at: u64,
    pub aborts: u32,
    pub counters: usize,
}

/// `raw`'s routines for the start and for the end.
pub(super) fn raw(counters: usize) -> [Routine; 2] {
    [0, 1].map(|variant| look_up(raw_table, variant, counters))
}

/// `perf`'s routine for both ends.
pub(super) fn perf(counters: usize, is_hybrid: bool) -> Routine {
    look_up(perf_table, is_hybrid.into(), counters)
}

fn look_up(table: unsafe extern "sysv64" fn(usize) -> *const (), variant: usize, counters: usize) -> Routine {
    const { assert!(MOST_COUNTERS == 16, "the assembly lists the counts") };
    assert!(variant < 2 && (1..=MOST_COUNTERS).contains(&counters));
    // SAFETY: the index is in the table, whose entries are routines.
    unsafe { transmute::<*const (), Routine>(table(variant * MOST_COUNTERS + counters - 1)) }
}

/// The routine that reads only the TSC.
#[unsafe(naked)]
pub(super) unsafe extern "sysv64" fn clock(state: *mut RoutineState) {
    naked_asm!(
        ".cfi_startproc",
        "lfence",
        "rdtsc",
        "mov dword ptr [rdi + {TSC}], eax",
        "mov dword ptr [rdi + {TSC} + 4], edx",
        "lfence",
        "ret",
        ".cfi_endproc",
        TSC = const offset_of!(RoutineState, reading.tsc),
    )
}

/// Defines a function that holds all routines of one file, and that gives the address of one of them.
macro_rules! table {
    ($name:ident, $file:literal, $($constant:ident = $value:expr),* $(,)?) => {
        #[unsafe(naked)]
        unsafe extern "sysv64" fn $name(index: usize) -> *const () {
            naked_asm!(
                // No routine touches the stack, so the default rule lets profilers unwind through all.
                ".cfi_startproc",
                include_str!("macros.s"),
                include_str!($file),
                ".irp name, store_pair, enter_rseq, stop_before, look_up, table_entry, epilogue\n.purgem \\name\n.endr",
                ".cfi_endproc",
                PAGE = const PAGE,
                KEY = const KEY,
                RSEQ_SIGNATURE = const RSEQ_SIGNATURE,
                ROUTINE = const offset_of!(RoutineState, routine),
                RSEQ_POINTER = const offset_of!(RoutineState, rseq_pointer),
                ABORTED_AT = const offset_of!(RoutineState, aborted_at),
                ABORTS = const offset_of!(RoutineState, aborts),
                COUNTERS = const offset_of!(RoutineState, counters),
                TSC = const offset_of!(RoutineState, reading.tsc),
                TOKEN = const offset_of!(RoutineState, reading.token),
                REFUSED_AT = const offset_of!(RoutineState, reading.refused_at),
                REFUSED_FOR = const offset_of!(RoutineState, reading.refused_for),
                COUNTS = const offset_of!(RoutineState, reading.counts),
                $($constant = const $value,)*
            )
        }
    };
}

table!(
    raw_table,
    "raw.s",
    END_STATE = size_of::<RoutineState>(),
    GENERATION = SHARED + raw_page::GENERATION * PAGE,
    LOG_POSITION = SHARED + raw_page::LOG * PAGE + field::DATA_HEAD,
    SELECTORS = offset_of!(RoutineState, selectors),
);

table!(
    perf_table,
    "perf.s",
    SHARED = SHARED,
    SECOND_SET = MOST_COUNTERS * PAGE,
    PAGES = offset_of!(RoutineState, perf_pages),
    PLACE = offset_of!(RoutineState, reading.place),
    OFFSETS = offset_of!(RoutineState, reading.offsets),
    PERF_LOCK = field::LOCK,
    PERF_INDEX = field::INDEX,
    PERF_OFFSET = field::OFFSET,
);
