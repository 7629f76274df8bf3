//! What only the C library and the command need. It may change in any release, as they depend on one exact version.

use std::ffi::c_void;

use rawpmc_linux::options::Options;
use rawpmc_model::Error;
use rawpmc_model::report as model;

#[cfg(feature = "regions")]
pub use crate::bench::ffi as bench;
#[cfg(feature = "regions")]
pub use crate::regions::{MarkerTotals, Pause, Resume, finish_regions, note_mistake, refuse_to_leave};
use crate::{Builder, Metrics, Report};

/// A builder that starts from `options`.
pub fn builder(options: Options) -> Builder {
    Builder { options }
}

/// Opens the best back end that `options` allow, without looking at the environment. `empty_region` runs
/// a region with nothing in it, compiled as the caller's regions are.
pub fn open(options: &Options, empty_region: &dyn Fn(&mut Metrics)) -> Result<Metrics, Error> {
    Metrics::open(options, empty_region)
}

/// The entry points for the start and the end of a region. Each points to the address of a C function, which
/// takes that same pointer as its argument. Only this thread may call them.
pub fn entries(metrics: &Metrics) -> [*mut c_void; 2] {
    metrics.reader.entries()
}

/// Whether the event `name` was opened, whatever became of the last region.
pub fn is_counting(metrics: &Metrics, name: &str) -> bool {
    metrics.counting.selection.position(name).is_some()
}

/// [`Metrics::get`] for many names, which checks the region only once.
pub fn getter(metrics: &Metrics) -> impl Fn(&str) -> Option<u64> {
    metrics.getter()
}

/// Whether `metrics` is a copy in a forked child, and so will never count again.
pub fn is_orphaned(metrics: &Metrics) -> bool {
    metrics.reader.is_orphaned()
}

/// Why `raw` was passed over, if the choice was open and the machine has a PMU.
pub fn why_not_raw(metrics: &Metrics) -> Option<&Error> {
    metrics.why_not_raw.as_ref()
}

/// All that `report` holds.
pub fn into_model(report: Report) -> model::Report {
    report.0
}
