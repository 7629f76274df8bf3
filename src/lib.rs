//! What the processor did inside one region of code: instructions, cycles, cache misses, any event
//! of the PMU, and joules.
//!
//! ```
//! use rawpmc::{Metrics, metrics_end, metrics_start};
//!
//! let mut data: Vec<u32> = (0..100_000).rev().collect();
//! let mut m = Metrics::new()?;
//! metrics_start(&mut m);
//! std::hint::black_box(&mut data).sort();
//! metrics_end(&mut m);
//! println!("{m}");
//! let misses: Option<u64> = m.get("llc-misses");
//! # Ok::<(), rawpmc::Error>(())
//! ```
//!
//! A region costs a few dozen instructions and no system call. A value is right, or its
//! [`Verdict`] says why it may not be; one that could not be measured is absent, never 0.
//!
//! # Where counts come from
//!
//! | [`Backend`] | Needs | A count covers |
//! |---|---|---|
//! | `raw` | `sudo rawpmc setup -c 1`, then `taskset -c 1` | everything that ran on that CPU |
//! | `perf` | `perf_event_paranoid` of 2 or less | the calling thread, on any CPU |
//! | `clock` | nothing | time, page faults and context switches |
//!
//! [`Metrics::new`] takes the first that works. For `raw`, the command has written the event
//! selectors (`IA32_PERFEVTSELx` and the fixed and global controls, or AMD's `PERF_CTL`), and this
//! crate reads the counters with `rdpmc`. It never writes a register and needs no privilege.
//!
//! Counts are of user mode unless a [`Ring`] says otherwise. No verdict sees interrupts, which add
//! about one instruction each, or the SMT sibling, which shares the core's caches.
//!
//! # What to use
//!
//! | To measure | Use |
//! |---|---|
//! | one region on this thread | [`Metrics`], or [`Metrics::builder`] to choose events and energy |
//! | many regions, calls and threads | `region`, `measure`, `regions_report` |
//! | a parallel phase, over all threads of the process | `process_region` |
//! | a thread with all that it starts, or another process | [`Counters`] |
//! | a closure, per iteration | `benchmark` |
//! | why a closure is slow | `explain` |
//! | a table with a row per configuration | `Rows` |
//!
//! The hidden module `ffi` serves the C library and the command, and may change in any release.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("rawpmc runs on x86-64 Linux only");

#[cfg(any(feature = "regions", feature = "criterion"))]
mod bench;
mod builder;
mod counters;
mod metrics;
#[cfg(feature = "regions")]
mod regions;
mod report;
mod sys;

#[cfg(feature = "criterion")]
pub use bench::EventCount;
#[cfg(feature = "regions")]
pub use bench::{Benchmark, Explanation, Row, Rows, benchmark, explain};
pub use builder::Builder;
pub use counters::Counters;
pub use metrics::{Metrics, metrics_end, metrics_start};
pub use rawpmc_linux::counters::Target;
pub use rawpmc_model::report::{Backend, Verdict};
pub use rawpmc_model::{Code, Error, ErrorKind, Reason, Ring};
#[cfg(feature = "regions")]
pub use regions::{
    Region, RegionsBuilder, measure, process_region, process_region_start, region, region_start, region_stop,
    regions_report, regions_reset, work,
};
pub use report::{RegionReport, Report, Statistics};

#[doc(hidden)]
pub mod ffi;
