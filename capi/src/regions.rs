//! Named regions.

use std::ffi::c_uint;
use std::ptr;

use rawpmc::internal::regions::{start_named, stop_named};

use crate::boundary::{Failure, Status, Text, answer, array, status_of};
use crate::options::COptions;
use crate::report::Snapshot;

/// `rawpmc_empty_named_regions`: one region, or two nested, compiled with the program's own flags.
type EmptyRegions = Option<extern "C" fn(nested: bool)>;

extern "C" fn own_empty_regions(nested: bool) {
    let (outer, inner) = (Text::of(c"outer"), Text::of(c"inner"));
    rawpmc_region_start_with(outer, None);
    if nested {
        rawpmc_region_start_with(inner, None);
        rawpmc_region_stop(inner);
    }
    rawpmc_region_stop(outer);
}

// Never inlined, so that `own_empty_regions` pays what a program does.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn rawpmc_region_start_with(name: Text, empty_regions: EmptyRegions) -> Status {
    status_of(|| {
        name.require("name")?;
        start_named(|| name.bytes("name").unwrap_or_default(), empty_regions.unwrap_or(own_empty_regions));
        Ok(())
    })
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn rawpmc_region_stop(name: Text) -> Status {
    status_of(|| {
        name.require("name")?;
        Ok(stop_named(|| name.bytes("name").unwrap_or_default())?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_regions_configure_with(
    options: *const COptions,
    options_size: usize,
    cpus: *const c_uint,
    cpu_count: usize,
) -> Status {
    status_of(|| {
        // SAFETY: the header's promise.
        let (given, cpus) = unsafe { (COptions::read(options, options_size)?, array(cpus, cpu_count)) };
        let (options, None) = given.resolve()? else {
            return Err(Failure::invalid("named regions count each thread, and take no target"));
        };
        let cpus: Vec<usize> = options.pin.into_iter().chain(cpus.iter().map(|&cpu| cpu as usize)).collect();
        let regions = rawpmc::internal::builder(options).regions();
        Ok(regions.cpus(cpus).keep_samples(given.keeps_samples()).install()?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_regions_report(report: *mut *mut Snapshot) -> Status {
    // SAFETY: the header's promise.
    unsafe { answer(report, ptr::null_mut(), || Ok(Snapshot::leak(rawpmc::regions_report()))) }
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_regions_reset() {
    status_of(|| {
        rawpmc::regions_reset();
        Ok(())
    });
}
