//! Benchmarking: a row for each block of a program, and figures for each iteration of a closure.

#[cfg(feature = "criterion")]
mod criterion;
#[cfg(feature = "regions")]
mod explain;
#[cfg(feature = "regions")]
pub mod ffi;
#[cfg(feature = "regions")]
mod micro;
#[cfg(feature = "regions")]
mod passes;
#[cfg(feature = "regions")]
mod rows;
#[cfg(feature = "regions")]
mod sampling;

#[cfg(feature = "criterion")]
pub use self::criterion::EventCount;
#[cfg(feature = "regions")]
pub use self::explain::{Explanation, explain};
#[cfg(feature = "regions")]
pub use self::micro::{Benchmark, benchmark};
#[cfg(feature = "regions")]
pub use self::rows::{Row, Rows};
