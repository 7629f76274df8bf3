//! Assembly, raw pointers and the system calls that `nix` lacks. The rest of the crate is safe Rust.

#![allow(unsafe_code)]

pub(crate) mod boxed;
pub(crate) mod cpu_mask;
pub(crate) mod environment;
#[cfg(feature = "report")]
pub(crate) mod files;
#[cfg(feature = "regions")]
pub(crate) mod hooks;
#[cfg(feature = "regions")]
pub(crate) mod opaque;
#[cfg(feature = "regions")]
pub(crate) mod pair;
pub mod perf;
pub(crate) mod probe;
pub(crate) mod provoke;
#[cfg(feature = "regions")]
pub(crate) mod words;
