//! What to count.

use std::ffi::{CString, c_uint};
use std::ptr;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::c;

const PIN: c_uint = 1;
const ENERGY: c_uint = 2;
const KEEP_SAMPLES: c_uint = 16;

#[pyclass(frozen, module = "rawpmc._native")]
pub struct Options {
    lists: [Option<CString>; 3],
    ring: c_uint,
    backend: c_uint,
    pin: Option<c_uint>,
    energy: bool,
}

#[pymethods]
impl Options {
    #[new]
    #[pyo3(signature = (events=None, *, group=None, metrics=None, ring=None, backend=None, pin=None, energy=false))]
    fn new(
        events: Option<CString>,
        group: Option<CString>,
        metrics: Option<CString>,
        ring: Option<&str>,
        backend: Option<&str>,
        pin: Option<c_uint>,
        energy: bool,
    ) -> PyResult<Self> {
        let (ring, backend) = (variant(c::RINGS, ring, "ring")?, variant(c::BACKENDS, backend, "back end")?);
        Ok(Self { lists: [events, group, metrics], ring, backend, pin, energy })
    }
}

impl Options {
    /// The result points into `self`.
    pub fn for_c(&self) -> c::Options {
        let [events, group, metrics] =
            self.lists.each_ref().map(|list| list.as_ref().map_or(ptr::null(), |list| list.as_ptr()));
        let flags = self.pin.map_or(0, |_| PIN) | if self.energy { ENERGY } else { 0 };
        let (ring, backend, cpu) = (self.ring, self.backend, self.pin.unwrap_or(0));
        c::Options { events, group, ring, backend, target: 0, flags, cpu, idle_baseline_ms: 0, metrics }
    }
}

fn variant(names: [&str; 4], given: Option<&str>, what: &str) -> PyResult<c_uint> {
    let given = given.unwrap_or_default();
    let found = (0..).zip(names).find(|(_, name)| name.eq_ignore_ascii_case(given));
    let unknown = || format!("`{given}` is not a {what}\n  try: {}", names[1..].join(", "));
    found.map(|(value, _)| value).ok_or_else(|| PyValueError::new_err(unknown()))
}

#[pyfunction]
pub fn configure(options: &Options, cpus: Vec<c_uint>, keep_samples: bool) -> PyResult<()> {
    let mut given = options.for_c();
    given.flags |= if keep_samples { KEEP_SAMPLES } else { 0 };
    // SAFETY: the strings and the CPUs outlive the call.
    unsafe { c::rawpmc_regions_configure_with(&given, c::OPTIONS_SIZE, cpus.as_ptr(), cpus.len()) }.check()
}
