//! Puts the three steps of entering or leaving a region together: pause, update, begin a stretch.
//!
//! The C library takes the steps one by one, through [`Pause`] and [`Resume`].

// Every `Resume` is used in the function that gets it, with nothing in between.
#![allow(unsafe_code)]

use rawpmc_model::Result;

use super::fast::thread_slot::{self, Borrowed, Resume, SlotRef};
use super::fast::{CallId, EmptyRegion, Form, Recorder, dispatch, not_open};
use super::{process_wide, registry, thread};

/// Proof that the counters were read at the end of a stretch. One of its methods, or [`note_mistake`], must
/// be called at once, to begin the next stretch.
#[repr(transparent)]
#[must_use]
pub struct Pause(pub(super) SlotRef);

impl Pause {
    /// Ends the stretch of the open region, if there is one. The caller must be a function with nothing
    /// else in it, so that the cost is always the same.
    #[inline(always)]
    pub fn begin_in_own_frame() -> Self {
        Self(thread_slot::pause_in_own_frame())
    }

    /// Enters the region `name`. A thread's first call calibrates with `empty_region`, since the wrappers
    /// of each language have their own cost.
    #[inline(always)]
    pub fn enter(self, name: &[u8], empty_region: EmptyRegion) -> (CallId, Resume) {
        dispatch::enter(self.0, move || thread::begin_once(empty_region), name)
    }

    /// Does the same for a region that counts all threads of the process.
    #[inline(always)]
    pub fn enter_process_wide(self, name: &[u8], empty_region: EmptyRegion) -> (CallId, Resume) {
        dispatch::enter_cold(self.0, move || thread::begin_once(empty_region), name, Form::ProcessWide)
    }

    /// Leaves the innermost region if it is called `name`. After `None`, [`refuse_to_leave`] must follow.
    #[inline(always)]
    pub fn leave_named(self, name: &[u8]) -> Option<Resume> {
        dispatch::leave_named(self.0, name)
    }

    /// Adds `amount` of `unit` to the work of the open regions.
    #[inline(never)]
    pub fn declare(self, unit: &[u8], amount: u64) -> Resume {
        let Some(mut recorder) = self.0.borrow() else {
            // A thread that has begun and has no recorder is inside the library, or has stopped recording.
            if !thread::has_begun() && !process_wide::declare(unit, amount) {
                registry::note_stray_work();
            }
            return Resume::NOTHING;
        };
        let is_in_process_call = process_wide::declare(unit, amount);
        if recorder.has_open_call() {
            recorder.guarded(|recorder| recorder.declare(unit, amount));
        } else if !is_in_process_call {
            registry::note_stray_work();
        }
        recorder.resume_unless_stopped()
    }
}

#[inline(always)]
pub(super) fn enter(name: &[u8], empty_region: EmptyRegion) -> CallId {
    let (call, resume) = Pause(thread_slot::pause()).enter(name, empty_region);
    // SAFETY: `resume` was made on the line above.
    unsafe { resume.begin_stretch() };
    call
}

#[inline(always)]
pub(super) fn enter_process_wide(name: &[u8], empty_region: EmptyRegion) -> CallId {
    let (call, resume) = Pause(thread_slot::pause()).enter_process_wide(name, empty_region);
    // SAFETY: `resume` was made on the line above.
    unsafe { resume.begin_stretch() };
    call
}

#[inline(always)]
pub(super) fn leave(call: CallId) {
    // SAFETY: the `Resume` is used as soon as it is made.
    unsafe { dispatch::leave(thread_slot::pause(), call).begin_stretch() };
}

#[inline(always)]
pub(super) fn declare(unit: &[u8], amount: u64) {
    // SAFETY: the `Resume` is used as soon as it is made.
    unsafe { Pause(thread_slot::pause()).declare(unit, amount).begin_stretch() };
}

#[inline(always)]
pub(super) fn leave_named(name: &[u8]) -> Result<()> {
    if let Some(resume) = dispatch::leave_named(thread_slot::pause(), name) {
        // SAFETY: `resume` was made on the line above.
        unsafe { resume.begin_stretch() };
        return Ok(());
    }
    refuse_to_leave(name, std::convert::identity)
}

/// Ends a pause in which `name` was not the innermost region's name, and gives the error to `conclude`.
///
/// `conclude` runs before the next stretch begins, so it is in no region's counts. This function begins that
/// stretch itself, so that the caller has no result to test inside a stretch.
#[cold]
#[inline(never)]
pub fn refuse_to_leave<T>(name: &[u8], conclude: impl FnOnce(Result<()>) -> T) -> T {
    let Some(mut recorder) = SlotRef::find().borrow() else {
        return conclude(if thread::has_begun() { Ok(()) } else { Err(not_open(name)) });
    };
    let conclusion = conclude(recorder.guarded(|recorder| recorder.refuse_to_leave(name)).unwrap_or(Ok(())));
    resume(recorder);
    conclusion
}

/// Ends a pause in which no region was entered or left, and notes `mistake` in the report.
#[cold]
pub fn note_mistake(mistake: &str) {
    if let Some(mut recorder) = SlotRef::find().borrow() {
        recorder.log.add_note(mistake);
        recorder.guarded(Recorder::split_stretch);
        resume(recorder);
    }
}

#[inline(always)]
fn resume(recorder: Borrowed) {
    // SAFETY: the `Resume` is used as soon as it is made.
    unsafe { recorder.resume_unless_stopped().begin_stretch() };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Verdict, region, region_stop, regions_report};

    #[test]
    fn a_panic_in_the_bookkeeping_spares_the_program_and_is_in_the_report() {
        drop(region("before the bug"));
        let mut recorder = SlotRef::find().borrow().unwrap();
        recorder.guarded(|_| panic!("a made-up bug"));
        resume(recorder);
        drop(region("after the bug"));
        region_stop("after the bug").unwrap();
        let report = regions_report();
        assert!(report.notes().iter().any(|note| note.contains("stopped recording")), "{report}");
        assert_eq!((report.calls("before the bug"), report.calls("after the bug")), (Some(1), None));
        assert_eq!(report.region("before the bug").unwrap().calls_with(Verdict::Unchecked), 1);
    }
}
