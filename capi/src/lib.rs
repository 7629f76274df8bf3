//! `librawpmc`. The headers in `include/` document each function, and what its pointers must be.

// Every exported function takes pointers from C.
#![allow(unsafe_code)]

mod benchmark;
mod boundary;
mod compat;
mod handle;
mod metrics;
mod options;
mod regions;
mod report;
mod rows;
mod sum;
mod target;
mod trampoline;
