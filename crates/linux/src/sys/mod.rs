//! The system calls that `nix` lacks. All `unsafe` code of the crate is here.

#![allow(unsafe_code)]

pub mod clock;
pub(crate) mod cpu_mask;
pub mod environment;
pub mod files;
pub mod perf;
pub(crate) mod provoke;
pub mod socket;
pub mod terminal;
