//! Named regions.
//!
//! The header starts or stops a region with two calls: `rawpmc_region_pause`, and then `rawpmc_region_enter`
//! or `rawpmc_region_leave`. So it can work out their arguments in between, where nothing is counted.

use std::ffi::c_uint;

use rawpmc::ffi::{Pause, Resume, note_mistake, refuse_to_leave};

use crate::boundary::{Failure, Out, Status, Text, answer, array, never_panicking, status_of};
use crate::options::COptions;
use crate::report::Snapshot;

/// `rawpmc_empty_named_regions`: one region, or two nested, compiled with the program's own flags.
type EmptyRegions = extern "C" fn(nested: bool);

/// The longest name for which the header's length is used. It gives `SIZE_MAX` if it does not know the length.
const LONGEST_KNOWN: usize = 16;

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn rawpmc_region_pause() -> Pause {
    Pause::begin_in_own_frame()
}

#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn rawpmc_region_enter(
    pause: Pause,
    empty_regions: EmptyRegions,
    name: Text,
    length: usize,
) -> Status {
    #[inline(never)]
    fn with_strlen(pause: Pause, empty_regions: EmptyRegions, name: Text) -> Option<Resume> {
        Some(pause.enter(name.bytes_if_any()?, empty_regions).1)
    }
    // Both arms must share the code after them, since its last instructions are counted in the region.
    never_panicking(|| {
        let resume = match length {
            // SAFETY: the header's promise.
            ..=LONGEST_KNOWN => Some(pause.enter(unsafe { name.first_bytes(length) }, empty_regions).1),
            _ => with_strlen(pause, empty_regions, name),
        };
        let Some(resume) = resume else { return refuse(Text::NULL) };
        // SAFETY: `resume` was made just above.
        unsafe { resume.begin_stretch() };
        Status::Ok
    })
}

#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn rawpmc_region_leave(pause: Pause, name: Text, length: usize) -> Status {
    #[inline(never)]
    fn with_strlen(pause: Pause, name: Text) -> Option<Resume> {
        pause.leave_named(name.bytes_if_any()?)
    }
    never_panicking(|| {
        let resume = match length {
            // SAFETY: the header's promise.
            ..=LONGEST_KNOWN => pause.leave_named(unsafe { name.first_bytes(length) }),
            _ => with_strlen(pause, name),
        };
        let Some(resume) = resume else { return refuse(name) };
        // SAFETY: `resume` was made just above.
        unsafe { resume.begin_stretch() };
        Status::Ok
    })
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn rawpmc_process_region_enter(
    pause: Pause,
    empty_regions: EmptyRegions,
    name: Text,
) -> Status {
    never_panicking(|| {
        let Some(bytes) = name.bytes_if_any() else { return refuse(name) };
        // SAFETY: the `Resume` is used as soon as it is made.
        unsafe { pause.enter_process_wide(bytes, empty_regions).1.begin_stretch() };
        Status::Ok
    })
}

/// Ends the pause after a null name, or after a stop that names another region than the innermost.
#[cold]
#[inline(never)]
fn refuse(name: Text) -> Status {
    if let Some(name) = name.bytes_if_any() {
        return refuse_to_leave(name, |outcome| status_of(|| Ok(outcome?)));
    }
    refuse_null("a region's name is a null pointer")
}

/// Ends the pause after a null pointer.
#[cold]
fn refuse_null(mistake: &'static str) -> Status {
    let status = status_of(|| Err(Failure::invalid(mistake)));
    note_mistake(mistake);
    status
}

// These three are for bindings. They are never inlined, so that `own_empty_regions` calls them as a binding does.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn rawpmc_region_start(name: Text) -> Status {
    // SAFETY: `usize::MAX` promises nothing about the length.
    unsafe { rawpmc_region_enter(rawpmc_region_pause(), own_empty_regions, name, usize::MAX) }
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn rawpmc_region_stop(name: Text) -> Status {
    // SAFETY: `usize::MAX` promises nothing about the length.
    unsafe { rawpmc_region_leave(rawpmc_region_pause(), name, usize::MAX) }
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_work(unit: Text, amount: u64) -> Status {
    let pause = rawpmc_region_pause();
    never_panicking(|| {
        let Some(unit) = unit.bytes_if_any() else { return refuse_null("a unit of work is a null pointer") };
        // SAFETY: the `Resume` is used as soon as it is made.
        unsafe { pause.declare(unit, amount).begin_stretch() };
        Status::Ok
    })
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn rawpmc_process_region_start(name: Text) -> Status {
    rawpmc_process_region_enter(rawpmc_region_pause(), own_empty_regions, name)
}

extern "C" fn own_empty_regions(nested: bool) {
    let (outer, inner) = (Text::of(c"outer"), Text::of(c"inner"));
    rawpmc_region_start(outer);
    if nested {
        rawpmc_region_start(inner);
        rawpmc_region_stop(inner);
    }
    rawpmc_region_stop(outer);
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
        let regions = rawpmc::ffi::builder(options).regions();
        Ok(regions.cpus(cpus).keep_samples(given.keeps_samples()).install()?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_regions_report(report: Out<'_, Option<Box<Snapshot>>>) -> Status {
    answer(report, None, || Ok(Some(Snapshot::new(rawpmc::ffi::into_model(rawpmc::regions_report())))))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_regions_reset() {
    status_of(|| {
        rawpmc::regions_reset();
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_regions_finish() {
    status_of(|| {
        rawpmc::ffi::finish_regions();
        Ok(())
    });
}
