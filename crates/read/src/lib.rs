//! Reads the performance counters that `rawpmc setup` programmed, and the package's energy.
//!
//! ```no_run
//! use rawpmc_read::{Metrics, metrics_end, metrics_start};
//!
//! let mut data: Vec<u32> = (0..100_000).rev().collect();
//! let mut m = Metrics::new()?;
//! metrics_start(&mut m);
//! std::hint::black_box(&mut data).sort();
//! metrics_end(&mut m);
//! if m.is_clean() {
//!     println!("{:?} misses", m.get("llc-misses"));
//! }
//! # Ok::<(), rawpmc_read::Error>(())
//! ```
//!
//! Run `sudo rawpmc setup -c 1` first, and then the program under `taskset -c 1`. A region costs a few
//! dozen instructions and no system call. A count that is known to be wrong is not handed out, and the
//! [`Verdict`] says if one may be.
//!
//! This crate depends on `libc` alone. The `rawpmc` crate has the same names and is built on this one. It
//! adds counting through perf where no CPU is set up, event tables, named regions and reports.
//!
//! # How it works
//!
//! A program needs only the items at the top level. The modules are the parts that `rawpmc` shares, in
//! the order in which to read them:
//!
//! | Module | Job |
//! |---|---|
//! | [`record`] | what `rawpmc setup` publishes: which event is on which counter |
//! | [`holder`] | asks the process that keeps the CPU for the right to execute `rdpmc` |
//! | [`set_up`] | puts those two together, and opens the counters |
//! | [`sys`] | the assembly that takes a reading, and all other `unsafe` code |
//! | [`checks`], [`switch_log`] | turn two readings into counts and a [`Condition`] |
//! | [`powercap`] | the package's energy counter |
//! | [`names`] | the rule by which a name finds an event |
//!
//! CI holds what this crate adds to a program to a limit. That is why it keeps some functions out of line,
//! and why it calls the C library where `std` has more general code.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("rawpmc runs on x86-64 Linux only");

pub mod checks;
mod error;
pub mod holder;
mod metrics;
pub mod names;
mod other_tasks;
pub mod powercap;
pub mod record;
pub mod set_up;
pub mod switch_log;
pub mod sys;
mod verdict;

pub use error::{Error, Refusal};
pub use metrics::{Metrics, metrics_end, metrics_start};
pub use verdict::{Condition, Verdict};
