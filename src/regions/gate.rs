//! The readings on either side of the bookkeeping, and the way to the thread's recorder.
//!
//! Each reading is one `call`, written in assembly, so that a stretch holds the same instructions of
//! ours at every call site, and calibration removes exactly those.

#![allow(unsafe_code)]

use std::arch::asm;
use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use rawpmc_read::sys::ReadFn;

use super::recorder::Recorder;

struct Gate {
    /// What [`pause`] passes. Unless it is [`ReadFn::NOOP`], it is the recorder's, and that is not lent.
    pause: Cell<ReadFn>,
    /// From `Box::leak`. `None` while it is lent, so that an allocator that enters regions finds none.
    recorder: Cell<Option<NonNull<Recorder>>>,
    /// Where a recorder that has stopped waits for the end of its thread.
    stopped: Cell<Option<NonNull<Recorder>>>,
}

thread_local! {
    static GATE: Gate = const {
        Gate { pause: Cell::new(ReadFn::NOOP), recorder: Cell::new(None), stopped: Cell::new(None) }
    };
}

/// Ends the stretch of the open region, if there is one.
#[inline(always)]
pub(super) fn pause() -> Here {
    extern "sysv64" fn call_from_assembly() -> Here {
        pause_in_own_frame()
    }
    let gate: *const Gate;
    // SAFETY: it calls a safe function by that function's convention, which returns a `Here`.
    unsafe {
        asm!("call {}", sym call_from_assembly, lateout("rax") gate, clobber_abi("sysv64"));
        Here(&*gate)
    }
}

/// As [`pause`], for a function that does nothing else.
#[inline(always)]
pub(super) fn pause_in_own_frame() -> Here {
    let here = Here::find();
    // SAFETY: see `Gate::pause`.
    unsafe { here.0.pause.get().call() };
    here
}

/// Begins the next stretch. It must be passed before anything else is done to the recorder.
#[must_use]
pub struct Resume(ReadFn);

impl Resume {
    pub(super) const NOTHING: Self = Self(ReadFn::NOOP);

    /// Reads the counters, if a region is open.
    #[inline(always)]
    pub(super) fn pass(self) {
        // SAFETY: the recorder has just been given back, so its reader is alive and not borrowed.
        unsafe { self.0.call() }
    }

    /// The same, for another crate.
    ///
    /// # Safety
    ///
    /// The thread has done nothing with regions since it got this.
    #[inline(always)]
    pub unsafe fn pass_at_once(self) {
        self.pass();
    }
}

/// The calling thread's gate. [`pause`] hands it on, since finding it may take a call, for which the
/// bookkeeping would save registers.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Here(&'static Gate);

impl Here {
    #[inline(always)]
    pub fn find() -> Self {
        // SAFETY: it has no destructor, so it lasts as long as the thread, which `Here` cannot leave.
        Self(unsafe { &*GATE.with(std::ptr::from_ref) })
    }

    /// The thread's recorder, if it has one, from a [`pause`] to the next stretch.
    #[inline(always)]
    pub fn lend(self) -> Option<Lent> {
        let recorder = self.0.recorder.take()?;
        self.0.pause.set(ReadFn::NOOP);
        Some(Lent { gate: self.0, recorder })
    }
}

/// The only way to the recorder and its reader, until it is given back.
#[must_use]
pub(super) struct Lent {
    gate: &'static Gate,
    recorder: NonNull<Recorder>,
}

impl Lent {
    /// Gives it back with the books kept.
    #[inline(always)]
    pub fn resume(self) -> Resume {
        let resume = self.read_fns().map_or(Resume::NOTHING, |(start, end)| {
            self.gate.pause.set(end);
            Resume(start)
        });
        self.give_back();
        resume
    }

    /// As [`resume`](Self::resume), after a step that may have stopped the recorder.
    #[inline(always)]
    pub fn resume_unless_stopped(self) -> Resume {
        let Some(stop) = self.stop else { return self.resume() };
        self.ledger.set_stop(stop);
        self.gate.stopped.set(Some(self.recorder));
        Resume::NOTHING
    }

    /// Gives it back for another call to finish the work.
    #[inline(always)]
    pub fn give_back(self) {
        self.gate.recorder.set(Some(self.recorder));
    }
}

impl Deref for Lent {
    type Target = Recorder;

    #[inline(always)]
    fn deref(&self) -> &Recorder {
        // SAFETY: the pointer was taken out of the gate, so nothing else reaches it.
        unsafe { self.recorder.as_ref() }
    }
}

impl DerefMut for Lent {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Recorder {
        // SAFETY: as in `deref`.
        unsafe { self.recorder.as_mut() }
    }
}

/// Gives the thread another recorder, in which no region is open, and returns the one that it had.
pub(super) fn replace(recorder: Option<Box<Recorder>>) -> Option<Box<Recorder>> {
    GATE.with(|gate| {
        gate.pause.set(ReadFn::NOOP);
        let old = gate.recorder.replace(recorder.map(|recorder| Box::leak(recorder).into()));
        let old = old.or(gate.stopped.take())?;
        // SAFETY: it came from a box, and is not lent.
        Some(unsafe { Box::from_raw(old.as_ptr()) })
    })
}
