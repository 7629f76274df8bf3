//! What `likwid.h` and the bindings need, as `rawpmc/markers.h` declares it.

use std::ffi::c_int;
use std::iter;

use rawpmc::ffi::{MarkerTotals, Pause, Resume, note_mistake};
use rawpmc::{Error, Verdict};
use rawpmc_model::report::TIME;
use rawpmc_model::{Absent, joined};

use super::say_once;
use crate::boundary::{Out, Status, Text, never_panicking};

const HEADER: &str = "likwid.h";

/// One marker, or two nested, compiled with the program's own flags.
type EmptyMarkers = extern "C" fn(nested: bool);

/// Runs `update`, and begins the next stretch. Every marker leaves through this one place, so the instructions
/// that follow the reading are always the same.
#[inline(always)]
fn then_resume(tag: Text, update: impl FnOnce(&[u8]) -> (Result<(), Error>, Resume)) -> Status {
    never_panicking(|| {
        let Some(tag) = tag.bytes_if_any() else {
            note_mistake("a region's name is a null pointer");
            return Status::InvalidInput;
        };
        match update(tag) {
            // SAFETY: `update` has just made it.
            (Ok(()), resume) => unsafe { resume.begin_stretch() },
            (Err(error), resume) => return refuse(error, resume),
        }
        Status::Ok
    })
}

#[cold]
fn refuse(error: Error, resume: Resume) -> Status {
    say_once(HEADER, &error.reason().to_string());
    drop(error);
    // SAFETY: saying something does nothing with regions.
    unsafe { resume.begin_stretch() };
    Status::InvalidInput
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_marker_enter(pause: Pause, empty_markers: EmptyMarkers, tag: Text) -> Status {
    then_resume(tag, |tag| (Ok(()), pause.enter_marker(tag, empty_markers)))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_marker_leave(pause: Pause, tag: Text) -> Status {
    then_resume(tag, |tag| pause.leave_marker(tag))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_marker_reset(pause: Pause, tag: Text) -> Status {
    then_resume(tag, |tag| pause.reset_marker(tag))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_marker_begin_thread(pause: Pause, empty_markers: EmptyMarkers) -> Status {
    then_resume(Text::of(c""), |_| (Ok(()), pause.begin_thread(empty_markers)))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_region_abandon(pause: Pause) -> Status {
    then_resume(Text::of(c""), |_| (Ok(()), pause.abandon()))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_region_cut_short(pause: Pause) -> Status {
    then_resume(Text::of(c""), |_| (Ok(()), pause.cut_short()))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_region_leave_suspended(pause: Pause) -> Status {
    then_resume(Text::of(c""), |_| (Ok(()), pause.leave_suspended()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_marker_get(
    pause: Pause,
    tag: Text,
    length: Option<&mut c_int>,
    events: *mut f64,
    seconds: Out<'_, f64>,
    calls: Out<'_, c_int>,
) -> Status {
    then_resume(tag, |tag| {
        let (totals, resume) = pause.marker_totals(tag);
        let totals = totals.unwrap_or_default();
        let region = &totals.region;
        let valid = region.calls - region.calls_with(Verdict::Invalid);
        if region.verdicts.worst() > Verdict::Switched && region.calls > 0 {
            say_once(HEADER, &format!("LIKWID_MARKER_GET: {}", joined(&region.reasons)));
        }
        let total = |name: &str| match region.value(name) {
            Some(value) => value.total as f64,
            None if region.calls == 0 => 0.0,
            None => f64::NAN,
        };
        calls.map(|calls| calls.write(valid.try_into().unwrap_or(c_int::MAX)));
        seconds.map(|seconds| seconds.write(total(TIME) / 1e9));
        if let Some(length) = length.filter(|_| !events.is_null()) {
            let (room, given) = (*length, events_to_give(&totals));
            // A program that ignores the length must not take what was in its array for a count.
            let values = given.iter().map(|name| total(name)).chain(iter::repeat(f64::NAN));
            for (index, value) in (0..room).zip(values.take(totals.events.len() + absent(&totals).count())) {
                // SAFETY: the header's promise that `events` has room for this many.
                unsafe { events.offset(index as isize).write(value) };
            }
            *length = room.clamp(0, given.len().try_into().unwrap_or(c_int::MAX));
        }
        (Ok(()), resume)
    })
}

/// The events that were asked for, and that the thread does not count.
fn absent(totals: &MarkerTotals) -> impl Iterator<Item = &Absent> {
    totals.region.unavailable.iter().filter(|it| !totals.events.contains(&it.name))
}

/// The program takes events by their places. So it gets none if software events would take those of counters.
fn events_to_give(totals: &MarkerTotals) -> &[String] {
    if let Some(absent) = absent(totals).next().filter(|_| !totals.has_counters) {
        let (name, reason) = (&absent.name, &absent.reason);
        say_once(HEADER, &format!("LIKWID_MARKER_GET gives no events, since `{name}` is absent: {reason}"));
        return &[];
    }
    if !totals.events.is_empty() {
        say_once(HEADER, &format!("LIKWID_MARKER_GET gives, in order: {}", totals.events.join(", ")));
    }
    &totals.events
}
