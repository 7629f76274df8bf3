//! What only the C library needs. None of it is a promise: that library depends on one exact version.

use std::ffi::c_void;

use rawpmc_linux::options::Options;
use rawpmc_model::error::Error;
use rawpmc_model::report as model;

#[cfg(feature = "regions")]
pub use crate::regions::{Pause, Resume, pass_over, refuse_to_leave};
use crate::{Builder, Metrics, Report};

/// A builder that has made these choices.
pub fn builder(options: Options) -> Builder {
    Builder { options }
}

/// Opens the best back end that `options` allow, without looking at the environment. `empty_region` runs
/// a region with nothing in it, compiled as the caller's regions are.
pub fn open(options: &Options, empty_region: &dyn Fn(&mut Metrics)) -> Result<Metrics, Error> {
    Metrics::open(options, empty_region)
}

/// The start and the end of `metrics`. Each points to a C function that takes that same pointer, and that
/// only this thread may call.
pub fn entries(metrics: &Metrics) -> [*mut c_void; 2] {
    metrics.entries()
}

/// Whether the event `name` was opened, whatever became of the last region.
pub fn is_counting(metrics: &Metrics, name: &str) -> bool {
    metrics.is_counting(name)
}

/// [`Metrics::get`] for many names, which judges the region only once.
pub fn getter(metrics: &Metrics) -> impl Fn(&str) -> Option<u64> {
    metrics.getter()
}

/// Whether `metrics` is a copy in a forked child, and so will never count again.
pub fn is_orphaned(metrics: &Metrics) -> bool {
    metrics.is_orphaned()
}

/// All that `report` holds.
pub fn into_model(report: Report) -> model::Report {
    report.0
}
