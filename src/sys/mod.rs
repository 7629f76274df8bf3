//! Assembly, raw pointers and the system calls that `nix` lacks. The rest of the crate is safe Rust.

#![allow(unsafe_code)]

#[cfg(feature = "regions")]
pub(crate) mod hooks;
#[cfg(feature = "regions")]
pub(crate) mod opaque;
#[cfg(feature = "regions")]
pub(crate) mod pair;
pub(crate) mod probe;
#[cfg(feature = "regions")]
pub(crate) mod words;
