//! `rawpmc_benchmark`: what one iteration of a loop counts.

use std::ffi::{CString, c_char, c_uint, c_void};
use std::ptr;

use rawpmc::{Benchmark, Metrics, ffi};
use rawpmc_model::report::Report;

use crate::boundary::{
    Failure, In, Out, Result, Status, Stream, Text, answer, c_string, guarded, required, status_of,
    verdict_of,
};
use crate::handle::{Handle, lend};
use crate::options::COptions;
use crate::report::{Snapshot, why_absent};

/// `rawpmc_sampler`: measures some iterations as one region of the handle.
type Sampler = Option<unsafe extern "C" fn(*const Handle, *mut c_void, u64)>;

pub struct Finished {
    benchmark: Benchmark,
    has_elements: bool,
    table: CString,
}

impl Finished {
    fn report(&self, name: &str) -> Report {
        ffi::into_model(self.benchmark.report(name))
    }

    fn figure(&self, name: Text, getter: fn(&Benchmark, &str) -> Option<f64>) -> Result<f64> {
        let name = name.get("name")?;
        getter(&self.benchmark, name).ok_or_else(|| {
            let report = self.report("");
            why_absent(&report, &report.regions[0], name)
        })
    }
}

fn finished(benchmark: In<'_, Finished>) -> Result<&Finished> {
    required(benchmark, "benchmark")
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_benchmark_run_with(
    benchmark: Out<'_, Option<Box<Finished>>>,
    options: *const COptions,
    options_size: usize,
    work: Sampler,
    nothing: Sampler,
    context: *mut c_void,
    elements: u64,
) -> Status {
    answer(benchmark, None, || {
        // SAFETY: the header's promise.
        let (options, None) = unsafe { COptions::read(options, options_size) }?.resolve()? else {
            return Err(Failure::invalid(
                "a benchmark counts the calling thread\n  try: no `target`, or rows",
            ));
        };
        let sampler = |given: Sampler| {
            let given = *required(given.as_ref(), "work")?;
            Result::Ok(move |metrics: &mut Metrics, iterations| {
                // SAFETY: the header's promise that it uses the handle only to start and end a region.
                lend(metrics, |handle| unsafe { given(handle, context, iterations) });
            })
        };
        let benchmark =
            ffi::bench::run(&options, &mut sampler(work)?, &mut sampler(nothing)?)?.with_elements(elements);
        let table = c_string(&format!("{benchmark}\n"));
        Ok(Some(Box::new(Finished { benchmark, has_elements: elements > 0, table })))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_benchmark_free(benchmark: Option<Box<Finished>>) {
    drop(benchmark);
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_benchmark_get(
    benchmark: In<'_, Finished>,
    name: Text,
    count: Out<'_, f64>,
) -> Status {
    answer(count, f64::NAN, || finished(benchmark)?.figure(name, Benchmark::get))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_benchmark_per_element(
    benchmark: In<'_, Finished>,
    name: Text,
    count: Out<'_, f64>,
) -> Status {
    answer(count, f64::NAN, || match finished(benchmark)? {
        finished if finished.has_elements => finished.figure(name, Benchmark::per_element),
        _ => {
            Err(Failure::invalid("the benchmark has 0 elements\n  try: giving their number when you run it"))
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_benchmark_metric(
    benchmark: In<'_, Finished>,
    name: Text,
    value: Out<'_, f64>,
) -> Status {
    answer(value, f64::NAN, || finished(benchmark)?.figure(name, Benchmark::metric))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_benchmark_verdict(benchmark: In<'_, Finished>) -> c_uint {
    verdict_of(|| Ok(finished(benchmark)?.benchmark.verdict()))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_benchmark_text(benchmark: In<'_, Finished>) -> *const c_char {
    guarded(|| Ok(finished(benchmark)?.table.as_ptr())).unwrap_or(ptr::null())
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_benchmark_print(benchmark: In<'_, Finished>, stream: Stream) -> Status {
    status_of(|| stream.write(finished(benchmark)?.table.as_bytes()))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_benchmark_report(
    benchmark: In<'_, Finished>,
    name: Text,
    report: Out<'_, Option<Box<Snapshot>>>,
) -> Status {
    answer(report, None, || Ok(Some(Snapshot::new(finished(benchmark)?.report(name.get("name")?)))))
}
