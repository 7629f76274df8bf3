//! What this crate uses of `rawpmc.h`, `rawpmc/benchmark.h` and `rawpmc/markers.h`, and their errors as
//! exceptions.

use std::ffi::{CStr, c_char, c_uint, c_void};

use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;

pyo3::import_exception!(rawpmc._errors, Error);

/// A pointer to any of the library's opaque types.
pub type Handle = *mut c_void;
pub type Text = *const c_char;
pub type EmptyRegions = extern "C" fn(nested: bool);
pub type Sampler = extern "C" fn(metrics: Handle, context: *mut c_void, iterations: u64);

/// `rawpmc_options`.
#[repr(C)]
pub struct Options {
    pub events: Text,
    pub group: Text,
    pub ring: c_uint,
    pub backend: c_uint,
    pub target: c_uint,
    pub flags: c_uint,
    pub cpu: c_uint,
    pub idle_baseline_ms: c_uint,
    pub metrics: Text,
}

pub const OPTIONS_SIZE: usize = size_of::<Options>();

/// `rawpmc_status`.
#[repr(transparent)]
#[must_use]
pub struct Status(c_uint);

impl Status {
    const OK: c_uint = 0;
    const ABSENT: c_uint = 1;
    const INVALID_INPUT: c_uint = 2;
    const IO_ERROR: c_uint = 4;

    #[inline]
    pub fn check(self) -> PyResult<()> {
        if self.0 == Self::OK { Ok(()) } else { Err(self.exception()) }
    }

    /// Whether a getter has stored a value.
    pub fn found(self) -> PyResult<bool> {
        if self.0 == Self::ABSENT { Ok(false) } else { self.check().map(|()| true) }
    }

    #[cold]
    fn exception(self) -> PyErr {
        // SAFETY: it gives a string, which lasts until the next failure.
        let code = unsafe { string(rawpmc_error_code()) };
        match self.0 {
            Self::INVALID_INPUT => PyValueError::new_err(last_message()),
            Self::IO_ERROR => PyOSError::new_err(last_message()),
            _ => Error::new_err((last_message(), code)),
        }
    }
}

pub fn last_message() -> String {
    // SAFETY: it gives a string, which lasts until the next failure.
    unsafe { string(rawpmc_error_message()) }
}

/// # Safety
///
/// `text` is null or a string.
pub unsafe fn string(text: Text) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into() }
}

unsafe extern "C" {
    safe fn rawpmc_error_message() -> Text;
    safe fn rawpmc_error_code() -> Text;

    pub fn rawpmc_metrics_open_with(
        metrics: &mut Handle,
        options: &Options,
        size: usize,
        empty_region: extern "C" fn(Handle),
    ) -> Status;
    pub fn rawpmc_metrics_close(metrics: Handle);
    pub fn rawpmc_metrics_start(metrics: Handle);
    pub fn rawpmc_metrics_end(metrics: Handle);
    pub fn rawpmc_metrics_get(metrics: Handle, name: Text, count: &mut u64) -> Status;
    pub fn rawpmc_metrics_metric(metrics: Handle, name: Text, value: &mut f64) -> Status;
    pub fn rawpmc_metrics_joules(metrics: Handle, domain: Text, joules: &mut f64) -> Status;
    pub fn rawpmc_metrics_energy_caveat(metrics: Handle, domain: Text) -> Text;
    pub fn rawpmc_metrics_verdict(metrics: Handle) -> c_uint;
    pub fn rawpmc_metrics_reason(metrics: Handle) -> Text;
    pub fn rawpmc_metrics_backend(metrics: Handle) -> c_uint;
    pub fn rawpmc_metrics_report(metrics: Handle, name: Text, report: &mut Handle) -> Status;

    pub safe fn rawpmc_region_pause() -> Handle;
    pub fn rawpmc_region_enter(paused: Handle, empty: EmptyRegions, name: Text, length: usize) -> Status;
    pub fn rawpmc_process_region_enter(paused: Handle, empty: EmptyRegions, name: Text) -> Status;
    pub fn rawpmc_region_leave(paused: Handle, name: Text, length: usize) -> Status;
    pub fn rawpmc_region_abandon(paused: Handle) -> Status;
    pub fn rawpmc_region_cut_short(paused: Handle) -> Status;
    pub fn rawpmc_region_leave_suspended(paused: Handle) -> Status;
    pub fn rawpmc_marker_begin_thread(paused: Handle, empty: EmptyRegions) -> Status;
    pub fn rawpmc_region_start(name: Text) -> Status;
    pub fn rawpmc_region_stop(name: Text) -> Status;
    pub fn rawpmc_work(unit: Text, amount: u64) -> Status;
    pub fn rawpmc_regions_configure_with(
        options: &Options,
        size: usize,
        cpus: *const c_uint,
        count: usize,
    ) -> Status;
    pub safe fn rawpmc_regions_report(report: &mut Handle) -> Status;
    pub safe fn rawpmc_regions_reset();
    pub safe fn rawpmc_regions_finish();

    pub fn rawpmc_report_free(report: Handle);
    pub fn rawpmc_report_text(report: Handle, format: c_uint) -> Text;
    pub fn rawpmc_report_save(report: Handle, path: Text) -> Status;

    pub fn rawpmc_benchmark_run_with(
        benchmark: &mut Handle,
        options: &Options,
        size: usize,
        work: Sampler,
        nothing: Sampler,
        context: *mut c_void,
        elements: u64,
    ) -> Status;
    pub fn rawpmc_benchmark_free(benchmark: Handle);
    pub fn rawpmc_benchmark_get(benchmark: Handle, name: Text, count: &mut f64) -> Status;
    pub fn rawpmc_benchmark_metric(benchmark: Handle, name: Text, value: &mut f64) -> Status;
    pub fn rawpmc_benchmark_verdict(benchmark: Handle) -> c_uint;
    pub fn rawpmc_benchmark_text(benchmark: Handle) -> Text;
    pub fn rawpmc_benchmark_report(benchmark: Handle, name: Text, report: &mut Handle) -> Status;
}

/// These three are indexed by the values of `rawpmc_verdict`, `rawpmc_backend` and `rawpmc_ring`.
pub const VERDICTS: [&str; 4] = ["invalid", "unchecked", "switched", "clean"];
pub const BACKENDS: [&str; 4] = ["", "raw", "perf", "clock"];
pub const RINGS: [&str; 4] = ["", "user", "kernel", "all"];
