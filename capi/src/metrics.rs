//! The functions on a `rawpmc_metrics`, but for start and end.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_uint};
use std::ptr;

use nix::libc::FILE;
use rawpmc::Verdict;
use rawpmc_linux::counters::Counters;
use rawpmc_model::reason::joined;
use rawpmc_model::report::Report;

use crate::boundary::{In, NO_COUNT, Result, Status, Text, answer, guarded, required, shelve, status_of};
use crate::gate::EmptyRegion;
use crate::handle::{Handle, View};
use crate::options::{BACKENDS, COptions};
use crate::report::{self, Snapshot};

fn view(handle: In<'_, Handle>) -> Result<View<'_>> {
    required(handle, "handle")?.view()
}

fn last_region(handle: In<'_, Handle>) -> Result<Report> {
    Ok(view(handle)?.report("region"))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_metrics_open_with(
    handle: *mut *mut Handle,
    options: *const COptions,
    options_size: usize,
    empty_region: EmptyRegion,
) -> Status {
    let open = || {
        // SAFETY: the header's promise.
        let (options, target) = unsafe { COptions::read(options, options_size) }?.resolve()?;
        Ok(Box::into_raw(Box::new(match target {
            None => Handle::open(&options, empty_region)?,
            Some(target) => Handle::following(Counters::open(&options, target)?),
        })))
    };
    // SAFETY: the header's promise.
    unsafe { answer(handle, ptr::null_mut(), open) }
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_close(handle: Option<Box<Handle>>) {
    status_of(|| {
        drop(handle);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_metrics_get(handle: In<'_, Handle>, name: Text, count: *mut u64) -> Status {
    let get = || {
        let (view, name) = (view(handle)?, name.get("name")?);
        view.count(name).ok_or_else(|| {
            let report = view.report("");
            report::why_absent(&report, &report.regions[0], name)
        })
    };
    // SAFETY: the header's promise.
    unsafe { answer(count, NO_COUNT, get) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_metrics_uncorrected(
    handle: In<'_, Handle>,
    name: Text,
    count: *mut u64,
) -> Status {
    let get = || {
        let report = last_region(handle)?;
        Ok(report::value(&report, &report.regions[0], name.get("name")?)?.uncorrected)
    };
    // SAFETY: the header's promise.
    unsafe { answer(count, NO_COUNT, get) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_metrics_metric(
    handle: In<'_, Handle>,
    name: Text,
    value: *mut f64,
) -> Status {
    let get = || {
        let report = last_region(handle)?;
        report::metric(&report, &report.regions[0], name.get("name")?)
    };
    // SAFETY: the header's promise.
    unsafe { answer(value, f64::NAN, get) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_metrics_joules(
    handle: In<'_, Handle>,
    domain: Text,
    joules: *mut f64,
) -> Status {
    let get = || {
        let (view, domain) = (view(handle)?, domain.get("domain")?);
        // The meter knows more names than a report does: `package-0` is also `package`.
        let joules = match &view {
            View::Own(metrics) => metrics.joules(domain),
            View::Following(counters) => counters.joules(domain),
        };
        joules.ok_or_else(|| {
            let report = view.report("");
            report::why_absent(&report, &report.regions[0], domain)
        })
    };
    // SAFETY: the header's promise.
    unsafe { answer(joules, f64::NAN, get) }
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_verdict(handle: In<'_, Handle>) -> c_uint {
    match guarded(|| Ok(view(handle)?.verdict())) {
        Ok(Verdict::Clean) => 3,
        Ok(Verdict::Switched) => 2,
        Ok(Verdict::Unchecked) => 1,
        _ => 0,
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_reason(handle: In<'_, Handle>) -> *const c_char {
    thread_local! {
        static REASON: RefCell<CString> = RefCell::default();
    }
    let reason =
        || Ok(last_region(handle).map_or_else(|why| why.message, |it| joined(&it.regions[0].reasons)));
    shelve(&REASON, &guarded(reason).unwrap_or_default())
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_energy_caveat(handle: In<'_, Handle>, domain: Text) -> *const c_char {
    thread_local! {
        static CAVEAT: RefCell<CString> = RefCell::default();
    }
    let caveat = || -> Result<_> {
        let domain = domain.get("domain")?;
        Ok(match view(handle)? {
            View::Own(metrics) => metrics.energy_caveat(domain),
            View::Following(counters) => counters.energy_caveat(domain),
        })
    };
    let text = || Ok(caveat().map_or_else(|why| why.message, Option::unwrap_or_default));
    shelve(&CAVEAT, &guarded(text).unwrap_or_default())
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_backend(handle: In<'_, Handle>) -> c_uint {
    let backend = guarded(|| Ok(view(handle)?.backend())).ok();
    (0..).zip(BACKENDS).find(|&(_, known)| known == backend).map_or(0, |(value, _)| value)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_metrics_print(handle: In<'_, Handle>, stream: *mut FILE) -> Status {
    // SAFETY: the header's promise.
    status_of(|| unsafe { report::write(&format!("{}\n", last_region(handle)?), stream) })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_metrics_save(handle: In<'_, Handle>, name: Text, path: Text) -> Status {
    status_of(|| report::save(&view(handle)?.report(name.get("name")?), path))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_metrics_report(
    handle: In<'_, Handle>,
    name: Text,
    report: *mut *mut Snapshot,
) -> Status {
    let take = || Ok(Snapshot::leak(view(handle)?.report(name.get("name")?)));
    // SAFETY: the header's promise.
    unsafe { answer(report, ptr::null_mut(), take) }
}
