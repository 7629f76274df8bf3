//! What may follow a [`Pause`] in LIKWID's header and in the bindings. `fast::overlapping` explains markers.

use rawpmc_model::Result;

use super::fast::thread_slot::Resume;
use super::fast::{EmptyRegion, MarkerTotals, Recorder, enter_marker_inside, not_started};
use super::pause::Pause;
use super::thread;

impl Pause {
    /// Starts the marker `name`. If it runs already, that earlier call is invalid.
    pub fn enter_marker(self, name: &[u8], empty_region: EmptyRegion) -> Resume {
        enter_marker_inside(self.0, name).unwrap_or_else(|| self.enter(name, empty_region).1)
    }

    /// Stops the marker `name`, whether it is the innermost region or not.
    pub fn leave_marker(self, name: &[u8]) -> (Result<()>, Resume) {
        if let Some(resume) = Self(self.0).leave_named(name) {
            return (Ok(()), resume);
        }
        let (outcome, resume) = self.update(|recorder| recorder.leave_marker(name));
        // A thread that has begun and has no recorder has stopped recording.
        (outcome.unwrap_or_else(|| if thread::has_begun() { Ok(()) } else { Err(not_started(name)) }), resume)
    }

    /// Forgets this thread's calls of the marker `name`, which must not be running.
    pub fn reset_marker(self, name: &[u8]) -> (Result<()>, Resume) {
        let (outcome, resume) = self.update(|recorder| recorder.reset_marker(name));
        (outcome.unwrap_or(Ok(())), resume)
    }

    /// This thread's calls of the marker `name`. `None` if the thread records no regions.
    pub fn marker_totals(self, name: &[u8]) -> (Option<MarkerTotals>, Resume) {
        self.update(|recorder| recorder.marker_totals(name))
    }

    /// Opens the thread's counters now, which otherwise its first region does.
    pub fn begin_thread(self, empty_region: EmptyRegion) -> Resume {
        thread::begin_once(empty_region);
        self.update(Recorder::split_stretch).1
    }

    /// Ends the innermost call as invalid, since it interleaved with another.
    pub fn abandon(self) -> Resume {
        self.update(Recorder::abandon).1
    }

    /// Ends the innermost call as invalid, since it did only part of its work.
    pub fn cut_short(self) -> Resume {
        self.update(Recorder::cut_short).1
    }

    /// Ends the innermost call as unchecked, since its task was suspended during it.
    pub fn leave_suspended(self) -> Resume {
        self.update(Recorder::leave_suspended).1
    }

    fn update<T>(self, step: impl FnOnce(&mut Recorder) -> T) -> (Option<T>, Resume) {
        let Some(mut recorder) = self.0.borrow() else { return (None, Resume::NOTHING) };
        (recorder.guarded(step), recorder.resume_unless_stopped())
    }
}
