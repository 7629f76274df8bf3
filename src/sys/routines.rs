//! The assembly routines of `routines.s`, and the memory that they expect.
//!
//! A reader's pages lie at fixed distances from one another, which saves the routines from loading
//! a pointer to each:
//!
//! | Page | Holds |
//! |---|---|
//! | 0 | a [`Half`] for the start and one for the end |
//! | 1 | the key, which the kernel zeroes in a forked child |
//! | 2 on | shared pages: `raw`'s generation, or one per perf event |

use std::arch::naked_asm;
use std::mem::{offset_of, transmute};

use perf_event_open_sys::bindings::perf_event_mmap_page;

use crate::record::MOST_COUNTERS;

pub(super) const PAGE: usize = 4096;
pub(super) const KEY: usize = PAGE;
pub(super) const SHARED: usize = 2 * PAGE;
/// glibc's `RSEQ_SIG`.
const RSEQ_SIGNATURE: u32 = 0x5305_3053;

pub(super) type Routine = unsafe extern "sysv64" fn(*mut Half);

/// What a routine stored at one end of a region.
#[derive(Debug, Default)]
#[repr(C, align(16))]
pub(crate) struct Reading {
    /// 0 until the first reading.
    pub tsc: u64,
    /// Changes when the thread is switched out. At `raw`'s end, the generation is added to it.
    pub token: u64,
    refused_at: u64,
    refused_for: u64,
    pub counts: [u64; MOST_COUNTERS],
    /// For `perf`: `rdtscp`'s ECX, and the pages' `offset`s.
    pub place: u64,
    pub offsets: [u64; MOST_COUNTERS],
}

impl Reading {
    /// If the routine did not read the counters: for `raw`, the key that it found; for `perf`, 1
    /// when an event had no counter. 0 if it could not even look.
    #[inline]
    pub fn refusal(&self) -> Option<u64> {
        (self.refused_at == self.tsc).then_some(self.refused_for)
    }
}

/// All that a routine needs at one end. Each end has its own, so that after an aborted restartable
/// sequence the pointer alone says what to run again.
#[repr(C, align(64))]
pub(super) struct Half {
    /// What the program calls: `routine`, or a wrapper around it. It must stay first.
    pub entry: Routine,
    pub routine: Routine,
    pub rseq_pointer: *mut usize,
    pub witness: *const u32,
    pub pages: *const u8,
    pub selectors: [u32; MOST_COUNTERS],
    pub reading: Reading,
    pub aborted_at: u64,
    pub aborts: u32,
    pub counters: usize,
}

/// The families of routines, in the order of the table in `routines.s`.
#[derive(Clone, Copy)]
pub(super) enum Family {
    RawStart,
    RawEnd,
    Perf,
    HybridPerf,
}

/// The routine that reads `counters` counters.
pub(super) fn reading(family: Family, counters: usize) -> Routine {
    assert!((1..=MOST_COUNTERS).contains(&counters));
    // SAFETY: the index is in the table, whose entries are routines.
    unsafe { transmute::<*const (), Routine>(table(family as usize * MOST_COUNTERS + counters)) }
}

/// The routine that reads only the TSC.
pub(super) fn clock() -> Routine {
    // SAFETY: as above.
    unsafe { transmute::<*const (), Routine>(table(0)) }
}

const _: () = assert!(MOST_COUNTERS == 16, "routines.s lists the counts");

#[unsafe(naked)]
unsafe extern "sysv64" fn table(index: usize) -> *const () {
    naked_asm!(
        // No routine touches the stack, so the default rule lets profilers unwind through all.
        ".cfi_startproc",
        include_str!("routines.s"),
        ".cfi_endproc",
        PAGE = const PAGE,
        KEY = const KEY,
        SHARED = const SHARED,
        SECOND_SET = const MOST_COUNTERS * PAGE,
        END_HALF = const size_of::<Half>(),
        ROUTINE = const offset_of!(Half, routine),
        RSEQ_POINTER = const offset_of!(Half, rseq_pointer),
        RSEQ_SIGNATURE = const RSEQ_SIGNATURE,
        WITNESS = const offset_of!(Half, witness),
        PAGES = const offset_of!(Half, pages),
        SELECTORS = const offset_of!(Half, selectors),
        ABORTED_AT = const offset_of!(Half, aborted_at),
        COUNTERS = const offset_of!(Half, counters),
        ABORTS = const offset_of!(Half, aborts),
        TSC = const offset_of!(Half, reading.tsc),
        TOKEN = const offset_of!(Half, reading.token),
        REFUSED_AT = const offset_of!(Half, reading.refused_at),
        REFUSED_FOR = const offset_of!(Half, reading.refused_for),
        COUNTS = const offset_of!(Half, reading.counts),
        PLACE = const offset_of!(Half, reading.place),
        OFFSETS = const offset_of!(Half, reading.offsets),
        PERF_LOCK = const offset_of!(perf_event_mmap_page, lock),
        PERF_INDEX = const offset_of!(perf_event_mmap_page, index),
        PERF_OFFSET = const offset_of!(perf_event_mmap_page, offset),
    )
}
