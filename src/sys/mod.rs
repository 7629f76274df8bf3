//! Assembly, raw pointers and the system calls that `nix` lacks. The rest of the crate is safe Rust.

#![allow(unsafe_code)]

pub(crate) mod boxed;
pub(crate) mod cpu_mask;
pub(crate) mod environment;
pub(crate) mod event_pages;
#[cfg(feature = "report")]
pub(crate) mod files;
#[cfg(feature = "regions")]
pub(crate) mod hooks;
#[cfg(feature = "regions")]
pub(crate) mod opaque;
pub(crate) mod pages;
#[cfg(feature = "regions")]
pub(crate) mod pair;
pub(crate) mod perf;
pub(crate) mod provoke;
pub(crate) mod rdpmc;
pub(crate) mod reader;
mod routines;
mod rseq;
pub(crate) mod socket;
pub mod tsc;
mod wipe;
#[cfg(feature = "regions")]
pub(crate) mod words;
