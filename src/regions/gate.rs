//! The readings on either side of the bookkeeping, and the way to the thread's recorder.
//!
//! Each reading is one `call`, written in assembly, so that a stretch holds the same instructions of
//! ours at every call site, and calibration removes exactly those.

#![allow(unsafe_code)]

use std::arch::asm;
use std::cell::Cell;
use std::ptr::NonNull;

use super::recorder::Recorder;
use crate::sys::reader::Door;

struct Gate {
    /// What [`pause`] passes. Unless it is [`Door::NOWHERE`], it is the recorder's, and that is not lent.
    pause: Cell<Door>,
    /// From `Box::leak`. `None` while it is lent, so that an allocator that enters regions finds none.
    recorder: Cell<Option<NonNull<Recorder>>>,
}

thread_local! {
    static GATE: Gate = const { Gate { pause: Cell::new(Door::NOWHERE), recorder: Cell::new(None) } };
}

/// Ends the stretch of the open region, if there is one.
#[inline(always)]
pub(super) fn pause() {
    extern "sysv64" fn pass_the_door() {
        // SAFETY: see `Gate::pause`.
        unsafe { GATE.with(|gate| gate.pause.get()).jump() }
    }
    // SAFETY: it calls a safe function by that function's convention.
    unsafe { asm!("call {}", sym pass_the_door, clobber_abi("sysv64")) }
}

/// Begins the next stretch. It must be passed before anything else is done to the recorder.
#[must_use]
pub(super) struct Resume(Door);

impl Resume {
    pub const NOTHING: Self = Self(Door::NOWHERE);

    #[inline(always)]
    pub fn pass(self) {
        // SAFETY: the recorder has just been given back, so its reader is alive and not borrowed.
        unsafe { self.0.pass() }
    }
}

/// Lends the thread's recorder, if it has one, between a [`pause`] and the next stretch.
#[inline(always)]
pub(super) fn with<T>(keep_books: impl FnOnce(&mut Recorder) -> T) -> Option<(T, Resume)> {
    attempt(|recorder| Some(keep_books(recorder)))
}

/// As [`with`]. If `keep_books` gives up, another call must finish the work.
#[inline(always)]
pub(super) fn attempt<T>(keep_books: impl FnOnce(&mut Recorder) -> Option<T>) -> Option<(T, Resume)> {
    // SAFETY: it has no destructor, so it lasts as long as the thread, which this call cannot outlive.
    let gate = unsafe { &*GATE.with(std::ptr::from_ref) };
    let mut pointer = gate.recorder.take()?;
    gate.pause.set(Door::NOWHERE);
    // SAFETY: taking the pointer has made this the only way to the recorder and its reader.
    let recorder = unsafe { pointer.as_mut() };
    let outcome = keep_books(recorder).map(|result| {
        let (start, end) = recorder.doors().unwrap_or((Door::NOWHERE, Door::NOWHERE));
        gate.pause.set(end);
        (result, Resume(start))
    });
    gate.recorder.set(Some(pointer));
    outcome
}

/// Gives the thread another recorder, in which no region is open, and returns the one that it had.
pub(super) fn replace(recorder: Option<Box<Recorder>>) -> Option<Box<Recorder>> {
    GATE.with(|gate| {
        gate.pause.set(Door::NOWHERE);
        let old = gate.recorder.replace(recorder.map(|recorder| Box::leak(recorder).into()))?;
        // SAFETY: it came from a box, and is not lent.
        Some(unsafe { Box::from_raw(old.as_ptr()) })
    })
}
