//! Hardware performance counters and energy for one region of code.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("rawpmc runs on x86-64 Linux only");

mod affinity;

#[cfg(any(feature = "regions", feature = "criterion"))]
mod bench;

mod builder;

mod counters;

mod cpu_list;

mod energy;

mod error;

mod event;

mod events;

mod formula;

mod metrics;

mod options;

mod perf;

#[cfg(feature = "tables")]
mod plan;

mod processor;

mod record;

#[cfg(feature = "regions")]
mod regions;

mod report;

mod shared_counters;

mod sys;

mod sysfs;

#[cfg(feature = "criterion")]
pub use bench::EventCount;

#[cfg(feature = "regions")]
pub use bench::{Benchmark, Row, Rows, benchmark};

pub use builder::Builder;

pub use counters::{Counters, Target};

pub use error::{Error, ErrorKind};

pub use event::Ring;

pub use metrics::{Metrics, metrics_end, metrics_start};

#[cfg(feature = "regions")]
pub use regions::{
    Region, RegionsBuilder, measure, region, region_start, region_stop, regions_report, regions_reset,
};

pub use report::{Backend, Report, Verdict};

#[doc(hidden)]
pub mod internal;
