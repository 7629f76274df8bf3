//! The counts of one call of a Python function.

use std::ffi::{CString, c_void};
use std::ptr;

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::c;
use crate::calls::call;
use crate::options::Options;
use crate::report::Report;

#[pyclass(frozen, module = "rawpmc._native")]
pub struct Benchmark(c::Handle);

// SAFETY: by `rawpmc/benchmark.h`, a finished benchmark never changes and any thread may read it.
unsafe impl Send for Benchmark {}
// SAFETY: the same.
unsafe impl Sync for Benchmark {}

struct Context<'py> {
    /// The function to measure, and an empty one.
    functions: [Bound<'py, PyAny>; 2],
    /// After the first exception no function is called again.
    outcome: PyResult<()>,
}

extern "C" fn sample<const FUNCTION: usize>(metrics: c::Handle, context: *mut c_void, iterations: u64) {
    // SAFETY: `Benchmark::new` passed this pointer, and does not touch the context meanwhile.
    let Context { functions, outcome } = unsafe { &mut *context.cast::<Context<'_>>() };
    let function = &functions[FUNCTION];
    let no_arguments = PyTuple::empty(function.py());
    // SAFETY: the library lends the handle for these two calls.
    unsafe { c::rawpmc_metrics_start(metrics) };
    if outcome.is_ok() {
        *outcome = (0..iterations).try_for_each(|_| call(function, &no_arguments, None).map(drop));
    }
    // SAFETY: the same.
    unsafe { c::rawpmc_metrics_end(metrics) };
}

#[pymethods]
impl Benchmark {
    #[new]
    fn new<'py>(
        work: Bound<'py, PyAny>,
        nothing: Bound<'py, PyAny>,
        options: &Options,
        elements: u64,
    ) -> PyResult<Self> {
        let mut context = Context { functions: [work, nothing], outcome: Ok(()) };
        let (mut benchmark, options) = (Self(ptr::null_mut()), options.for_c());
        // SAFETY: the options and the context outlive the call, and the samplers expect that context.
        let status = unsafe {
            let (context, size) = ((&raw mut context).cast(), c::OPTIONS_SIZE);
            c::rawpmc_benchmark_run_with(
                &mut benchmark.0,
                &options,
                size,
                sample::<0>,
                sample::<1>,
                context,
                elements,
            )
        };
        context.outcome.and(status.check()).map(|()| benchmark)
    }

    fn get(&self, name: CString) -> PyResult<Option<f64>> {
        let mut count = 0.0;
        // SAFETY: the benchmark and the name are alive.
        Ok(unsafe { c::rawpmc_benchmark_get(self.0, name.as_ptr(), &mut count) }.found()?.then_some(count))
    }

    fn metric(&self, name: CString) -> PyResult<Option<f64>> {
        let mut value = 0.0;
        // SAFETY: the benchmark and the name are alive.
        let status = unsafe { c::rawpmc_benchmark_metric(self.0, name.as_ptr(), &mut value) };
        Ok(status.found()?.then_some(value))
    }

    fn verdict(&self) -> &'static str {
        // SAFETY: the benchmark is alive.
        c::VERDICTS[unsafe { c::rawpmc_benchmark_verdict(self.0) } as usize]
    }

    fn table(&self) -> String {
        // SAFETY: the benchmark is alive, and so is its text.
        unsafe { c::string(c::rawpmc_benchmark_text(self.0)) }
    }

    fn report(&self, name: CString) -> PyResult<Report> {
        // SAFETY: the benchmark and the name are alive.
        Report::from(|report| unsafe { c::rawpmc_benchmark_report(self.0, name.as_ptr(), report) })
    }
}

impl Drop for Benchmark {
    fn drop(&mut self) {
        // SAFETY: the benchmark is ours, or null.
        unsafe { c::rawpmc_benchmark_free(self.0) }
    }
}
