//! Assembly, raw pointers and the system calls that `nix` lacks. The rest of the crate is safe Rust.

#![allow(unsafe_code)]

pub(crate) mod cpu_mask;

pub(crate) mod perf;

pub mod tsc;
