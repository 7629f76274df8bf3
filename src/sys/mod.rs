//! Assembly, raw pointers and the system calls that `nix` lacks.
//!
//! The only other `unsafe` in this crate is in `regions::fast::thread_slot` and its user `regions::pause`.

#![allow(unsafe_code)]

#[cfg(feature = "regions")]
pub(crate) mod hooks;
#[cfg(feature = "regions")]
pub(crate) mod made_up_calls;
#[cfg(feature = "regions")]
pub(crate) mod opaque;
#[cfg(feature = "regions")]
pub(crate) mod pair;
pub(crate) mod probe;
#[cfg(feature = "regions")]
pub(crate) mod threads;
#[cfg(feature = "regions")]
pub(crate) mod words;
