//! The thread-local slot that holds the recorder, and the readings on either side of an update.
//!
//! Each reading is one `call`, written in assembly, so that it costs the same at every call site.

#![allow(unsafe_code)]

use std::arch::asm;
use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use rawpmc_read::sys::ReadFn;

use super::Recorder;

struct Slot {
    /// Takes the reading at the end of a stretch. It is [`ReadFn::NOOP`] unless a region is open and the
    /// recorder, which owns the reader, is in the slot.
    end_stretch: Cell<ReadFn>,
    /// The thread's recorder, from `Box::leak`. It is `None` while it is borrowed.
    recorder: Cell<Option<NonNull<Recorder>>>,
    /// A recorder that has stopped waits here for the end of its thread.
    stopped: Cell<Option<NonNull<Recorder>>>,
}

thread_local! {
    static SLOT: Slot = const {
        Slot { end_stretch: Cell::new(ReadFn::NOOP), recorder: Cell::new(None), stopped: Cell::new(None) }
    };
}

/// Ends the stretch of the open region, if there is one.
#[inline(always)]
pub fn pause() -> SlotRef {
    extern "sysv64" fn call_from_assembly() -> SlotRef {
        pause_in_own_frame()
    }
    let slot: *const Slot;
    // SAFETY: it calls a safe function by that function's convention, which returns a `SlotRef`.
    unsafe {
        asm!("call {}", sym call_from_assembly, lateout("rax") slot, clobber_abi("sysv64"));
        SlotRef(&*slot)
    }
}

/// Does what [`pause`] does, for a caller that is itself a function with nothing else in it.
#[inline(always)]
pub fn pause_in_own_frame() -> SlotRef {
    let slot = SlotRef::find();
    // SAFETY: it is `NOOP`, or else its recorder is in the slot, and so is alive and not borrowed.
    unsafe { slot.0.end_stretch.get().call() };
    slot
}

/// The reading that begins the next stretch, which is yet to be taken.
#[must_use]
pub struct Resume(ReadFn);

impl Resume {
    pub(in crate::regions) const NOTHING: Self = Self(ReadFn::NOOP);

    /// Reads the counters, if a region is open.
    ///
    /// # Safety
    ///
    /// The thread has done nothing with regions since it got this value. Anything else could borrow or
    /// drop the reader that it points to.
    #[inline(always)]
    pub unsafe fn begin_stretch(self) {
        // SAFETY: the recorder was put back in its slot when this was made, and by the caller's promise
        // it is still there.
        unsafe { self.0.call() }
    }
}

/// The calling thread's slot. [`pause`] hands it on because finding it again may take a function call,
/// for which the update would have to save registers.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct SlotRef(&'static Slot);

impl SlotRef {
    #[inline(always)]
    pub fn find() -> Self {
        // SAFETY: the slot has no destructor, so it lasts as long as its thread, and `SlotRef` is not `Send`.
        Self(unsafe { &*SLOT.with(std::ptr::from_ref) })
    }

    /// Takes the recorder out of the slot, if it is there.
    #[inline(always)]
    pub(in crate::regions) fn borrow(self) -> Option<Borrowed> {
        let recorder = self.0.recorder.take()?;
        self.0.end_stretch.set(ReadFn::NOOP);
        Some(Borrowed { slot: self.0, recorder })
    }
}

/// The recorder while it is out of its slot. Nothing else can reach it or its reader.
#[must_use]
pub(in crate::regions) struct Borrowed {
    slot: &'static Slot,
    recorder: NonNull<Recorder>,
}

impl Borrowed {
    /// Puts the recorder back after an update.
    #[inline(always)]
    pub(super) fn resume(self) -> Resume {
        let resume = (self.depth > 0).then(|| self.metrics.reader.read_fns());
        let resume = resume.map_or(Resume::NOTHING, |(start, end)| {
            self.slot.end_stretch.set(end);
            Resume(start)
        });
        self.give_back();
        resume
    }

    /// Does what [`resume`](Self::resume) does, unless the update has stopped the recorder.
    #[inline(always)]
    pub fn resume_unless_stopped(mut self) -> Resume {
        let Some(stop) = self.stop else { return self.resume() };
        self.log.entries().stop = Some(stop);
        self.simulation.iter_mut().for_each(|simulation| simulation.set_collection(true));
        self.slot.stopped.set(Some(self.recorder));
        Resume::NOTHING
    }

    /// Puts the recorder back and begins no stretch. Another function is to finish the update.
    #[inline(always)]
    pub(super) fn give_back(self) {
        self.slot.recorder.set(Some(self.recorder));
    }
}

impl Deref for Borrowed {
    type Target = Recorder;

    #[inline(always)]
    fn deref(&self) -> &Recorder {
        // SAFETY: the pointer was taken out of the slot, so nothing else reaches the recorder.
        unsafe { self.recorder.as_ref() }
    }
}

impl DerefMut for Borrowed {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Recorder {
        // SAFETY: as in `deref`.
        unsafe { self.recorder.as_mut() }
    }
}

/// Gives the thread another recorder, in which no region is open, and returns the one that it had.
pub(in crate::regions) fn replace(recorder: Option<Box<Recorder>>) -> Option<Box<Recorder>> {
    SLOT.with(|slot| {
        slot.end_stretch.set(ReadFn::NOOP);
        let old = slot.recorder.replace(recorder.map(|recorder| Box::leak(recorder).into()));
        let old = old.or(slot.stopped.take())?;
        // SAFETY: the pointer came from a box, and a borrowed recorder is in neither field.
        Some(unsafe { Box::from_raw(old.as_ptr()) })
    })
}
