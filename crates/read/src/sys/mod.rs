//! The assembly that takes a reading, the memory that it uses, and the system calls that `std` lacks.
//!
//! All `unsafe` code of the crate is here. A [`Reader`] calls one routine at each end of a region.
//! [`Routines`] says which: those of `raw.s` for a set-up CPU, or those of `perf.s`, which only the
//! `rawpmc` crate uses and which the linker drops from other programs.

#![allow(unsafe_code)]

pub mod cpu;
pub(crate) mod files;
pub(crate) mod layout;
mod pages;
mod perf_pages;
pub(crate) mod process;
mod reader;
mod routines;
mod rseq;
pub mod tsc;
pub mod valgrind;
mod wipe;

pub use files::Errno;
pub use layout::MOST_COUNTERS;
pub use pages::Pages;
pub use perf_pages::{PageState, PerfPages};
pub use reader::{ReadFn, Reader, Routines, SyscallReadings, stay_in_this_branch};
pub use routines::Reading;
