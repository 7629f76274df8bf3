//! The functions on a `rawpmc_metrics`. Its start and end are in `trampoline`.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_uint};

use rawpmc_linux::counters::Counters;
use rawpmc_model::joined;
use rawpmc_model::report::Report;

use crate::boundary::{
    Failure, In, NO_COUNT, Out, Result, Status, Stream, Text, TextBuffer, answer, guarded, keep_text,
    required, status_of, verdict_of,
};
use crate::handle::{EmptyRegion, Handle, View, either};
use crate::options::{BACKENDS, COptions};
use crate::report::{self, Snapshot};

fn view(handle: In<'_, Handle>) -> Result<View<'_>> {
    required(handle, "handle")?.view()
}

fn last_region(handle: In<'_, Handle>) -> Result<Report> {
    Ok(view(handle)?.report("region"))
}

fn why_absent(view: &View<'_>, name: &str) -> Failure {
    let report = view.report("");
    report::why_absent(&report, &report.regions[0], name)
}

/// For the functions that return a text and no status. If `body` fails, its message is the text.
fn text_or_failure(buffer: &'static TextBuffer, body: impl FnOnce() -> Result<String>) -> *const c_char {
    keep_text(buffer, &guarded(|| Ok(body().unwrap_or_else(|why| why.message))).unwrap_or_default())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_metrics_open_with(
    handle: Out<'_, Option<Box<Handle>>>,
    options: *const COptions,
    options_size: usize,
    empty_region: EmptyRegion,
) -> Status {
    answer(handle, None, || {
        // SAFETY: the header's promise.
        let (options, target) = unsafe { COptions::read(options, options_size) }?.resolve()?;
        Ok(Some(Box::new(match target {
            None => Handle::open(&options, empty_region)?,
            Some(target) => Handle::following(Counters::open(&options, target)?),
        })))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_close(handle: Option<Box<Handle>>) {
    status_of(|| {
        drop(handle);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_get(handle: In<'_, Handle>, name: Text, count: Out<'_, u64>) -> Status {
    answer(count, NO_COUNT, || {
        let (view, name) = (view(handle)?, name.get("name")?);
        either!(&view, it => it.get(name)).ok_or_else(|| why_absent(&view, name))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_uncorrected(
    handle: In<'_, Handle>,
    name: Text,
    count: Out<'_, u64>,
) -> Status {
    answer(count, NO_COUNT, || {
        let report = last_region(handle)?;
        Ok(report::value(&report, &report.regions[0], name.get("name")?)?.uncorrected)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_metric(handle: In<'_, Handle>, name: Text, value: Out<'_, f64>) -> Status {
    answer(value, f64::NAN, || {
        let report = last_region(handle)?;
        report::metric(&report, &report.regions[0], name.get("name")?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_joules(
    handle: In<'_, Handle>,
    domain: Text,
    joules: Out<'_, f64>,
) -> Status {
    answer(joules, f64::NAN, || {
        let (view, domain) = (view(handle)?, domain.get("domain")?);
        // This asks the meter, which knows more names than a report does: `package-0` is also `package`.
        either!(&view, it => it.joules(domain)).ok_or_else(|| why_absent(&view, domain))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_verdict(handle: In<'_, Handle>) -> c_uint {
    verdict_of(|| Ok(either!(view(handle)?, it => it.verdict())))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_reason(handle: In<'_, Handle>) -> *const c_char {
    thread_local!(static REASON: RefCell<CString> = RefCell::default());
    text_or_failure(&REASON, || Ok(joined(&last_region(handle)?.regions[0].reasons)))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_energy_caveat(handle: In<'_, Handle>, domain: Text) -> *const c_char {
    thread_local!(static CAVEAT: RefCell<CString> = RefCell::default());
    text_or_failure(&CAVEAT, || {
        let domain = domain.get("domain")?;
        Ok(either!(view(handle)?, it => it.energy_caveat(domain)).unwrap_or_default())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_uncore_caveat(handle: In<'_, Handle>, name: Text) -> *const c_char {
    uncore_caveat(|| {
        let report = last_region(handle)?;
        Ok(report.uncore_caveat(&report.regions[0], name.get("name")?))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_report_uncore_caveat(
    report: In<'_, Snapshot>,
    region: Text,
    name: Text,
) -> *const c_char {
    uncore_caveat(|| {
        let (report, region) = report::find(report, region)?;
        Ok(report.uncore_caveat(region, name.get("name")?))
    })
}

fn uncore_caveat(body: impl FnOnce() -> Result<Option<String>>) -> *const c_char {
    thread_local!(static CAVEAT: RefCell<CString> = RefCell::default());
    text_or_failure(&CAVEAT, || Ok(body()?.unwrap_or_default()))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_backend(handle: In<'_, Handle>) -> c_uint {
    let backend = guarded(|| Ok(view(handle)?.backend())).ok();
    (0..).zip(BACKENDS).find(|&(_, known)| known == backend).map_or(0, |(value, _)| value)
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_print(handle: In<'_, Handle>, stream: Stream) -> Status {
    status_of(|| stream.write(format!("{}\n", last_region(handle)?).as_bytes()))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_save(handle: In<'_, Handle>, name: Text, path: Text) -> Status {
    status_of(|| report::save(&view(handle)?.report(name.get("name")?), path))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_report(
    handle: In<'_, Handle>,
    name: Text,
    report: Out<'_, Option<Box<Snapshot>>>,
) -> Status {
    answer(report, None, || Ok(Some(Snapshot::new(view(handle)?.report(name.get("name")?)))))
}
