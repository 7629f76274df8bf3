//! Chooses the form of an update, trying the fastest first.
//!
//! Each function hands on to the next with a tail call, so that the fast ones save no registers. A name
//! is passed as its parts, since those fit in registers.

use super::names::{Name, SHORT, ends};
use super::thread_slot::{Borrowed, Resume, SlotRef};
use super::{CallId, Form};

/// Enters the region `name`. If the thread has no recorder, `begin_thread` is called to give it one.
#[inline(always)]
pub fn enter(slot: SlotRef, begin_thread: impl FnOnce(), name: &[u8]) -> (CallId, Resume) {
    let Name { bytes, head, tail, .. } = Name::new(name);
    match bytes.len() > SHORT {
        true => enter_recent::<true>(slot, begin_thread, bytes, head, tail),
        false => enter_recent::<false>(slot, begin_thread, bytes, head, tail),
    }
}

#[inline(never)]
fn enter_recent<const LONG: bool>(
    slot: SlotRef,
    begin_thread: impl FnOnce(),
    bytes: &[u8],
    head: u64,
    tail: u64,
) -> (CallId, Resume) {
    let Some(mut recorder) = slot.borrow() else {
        return enter_cold(slot, begin_thread, bytes, Form::OneThread);
    };
    match recorder.enter_recent(Name { bytes, head, tail, may_be_long: LONG }) {
        Some(call) => (call, recorder.resume()),
        None => enter_fast::<LONG>(recorder, bytes, head, tail),
    }
}

#[inline(never)]
fn enter_fast<const LONG: bool>(
    mut recorder: Borrowed,
    bytes: &[u8],
    head: u64,
    tail: u64,
) -> (CallId, Resume) {
    match recorder.enter_fast(Name { bytes, head, tail, may_be_long: LONG }) {
        Some(call) => (call, recorder.resume()),
        None => enter_general(recorder, bytes, Form::OneThread),
    }
}

#[inline(never)]
fn enter_general(mut recorder: Borrowed, name: &[u8], form: Form) -> (CallId, Resume) {
    let call = recorder.guarded(|recorder| recorder.enter(Name::new(name), form));
    (call.unwrap_or(CallId::UNRECORDED), recorder.resume_unless_stopped())
}

/// Enters a thread's first region, or a process-wide one.
#[cold]
#[inline(never)]
pub fn enter_cold(slot: SlotRef, begin_thread: impl FnOnce(), name: &[u8], form: Form) -> (CallId, Resume) {
    begin_thread();
    slot.borrow()
        .map_or((CallId::UNRECORDED, Resume::NOTHING), |recorder| enter_general(recorder, name, form))
}

#[inline(never)]
pub fn leave(slot: SlotRef, call: CallId) -> Resume {
    slot.borrow().map_or(Resume::NOTHING, |recorder| (recorder.fast_path.leave)(recorder, call))
}

/// Leaves the innermost region if it is called `name`. Otherwise it changes nothing, and returns `None`.
#[inline(always)]
pub fn leave_named(slot: SlotRef, name: &[u8]) -> Option<Resume> {
    if name.len() > SHORT {
        let Name { bytes, head, tail, .. } = Name::new(name);
        return leave_long_name(slot, bytes, head, tail);
    }
    let [first, tail] = ends(name);
    leave_short_name(slot, name.len(), first, tail)
}

#[inline(never)]
fn leave_short_name(slot: SlotRef, length: usize, first: u64, tail: u64) -> Option<Resume> {
    let recorder = slot.borrow()?;
    (recorder.fast_path.leave_short_name)(recorder, length, first, tail)
}

#[inline(never)]
fn leave_long_name(slot: SlotRef, bytes: &[u8], head: u64, tail: u64) -> Option<Resume> {
    let (recorder, name) = (slot.borrow()?, Name { bytes, head, tail, may_be_long: true });
    let Some(call) = recorder.innermost_if(|node| node.is_named(name)) else {
        recorder.give_back();
        return None;
    };
    Some((recorder.fast_path.leave)(recorder, call))
}
