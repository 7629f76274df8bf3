//! Results that the library holds.

use std::ffi::{CString, c_uint};
use std::ptr;

use pyo3::prelude::*;

use crate::c;

#[pyclass(frozen, module = "rawpmc._native")]
pub struct Report(c::Handle);

// SAFETY: by `rawpmc.h`, a report never changes and any thread may read it.
unsafe impl Send for Report {}
// SAFETY: the same.
unsafe impl Sync for Report {}

impl Report {
    /// Takes the report that `make` stores.
    pub fn from(make: impl FnOnce(&mut c::Handle) -> c::Status) -> PyResult<Self> {
        let mut report = ptr::null_mut();
        make(&mut report).check().map(|()| Self(report))
    }

    fn text(&self, format: c_uint) -> String {
        // SAFETY: the report is alive, and so is its text.
        unsafe { c::string(c::rawpmc_report_text(self.0, format)) }
    }
}

#[pymethods]
impl Report {
    fn table(&self) -> String {
        self.text(0)
    }

    fn json(&self) -> String {
        self.text(2)
    }

    fn save(&self, path: &[u8]) -> PyResult<()> {
        // SAFETY: the report and the string are alive.
        unsafe { c::rawpmc_report_save(self.0, CString::new(path)?.as_ptr()) }.check()
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        // SAFETY: the report is ours.
        unsafe { c::rawpmc_report_free(self.0) }
    }
}

#[pyfunction]
pub fn regions_report() -> PyResult<Report> {
    Report::from(|report| c::rawpmc_regions_report(report))
}

/// Forgets every call of a named region that has ended, on all threads. Open regions stay open.
#[pyfunction]
pub fn regions_reset() {
    c::rawpmc_regions_reset();
}

/// Saves the regions as the exit of the process would.
#[pyfunction]
pub fn regions_finish() {
    c::rawpmc_regions_finish();
}
