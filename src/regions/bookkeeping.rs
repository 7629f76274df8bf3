//! What happens between two stretches, from the quickest way to the slowest.
//!
//! Each way hands on to the next with a jump, so that the quick ones save no registers. Names come in
//! parts, which fit in registers.

use rawpmc_model::error::Result;

use super::gate::{Here, Lent, Resume};
use super::names::Name;
use super::recorder::{EmptyRegion, Recorder, Ticket, not_open};
use super::thread;

#[inline(never)]
pub(super) fn enter<const LONG: bool>(
    here: Here,
    empty_region: EmptyRegion,
    bytes: &[u8],
    head: u64,
    tail: u64,
) -> (Ticket, Resume) {
    let Some(mut recorder) = here.lend() else { return enter_first(here, empty_region, bytes) };
    match recorder.enter_recent(Name { bytes, head, tail, may_be_long: LONG }) {
        Some(ticket) => (ticket, recorder.resume()),
        None => enter_quickly::<LONG>(recorder, bytes, head, tail),
    }
}

#[inline(never)]
fn enter_quickly<const LONG: bool>(
    mut recorder: Lent,
    bytes: &[u8],
    head: u64,
    tail: u64,
) -> (Ticket, Resume) {
    match recorder.enter_quickly(Name { bytes, head, tail, may_be_long: LONG }) {
        Some(ticket) => (ticket, recorder.resume()),
        None => enter_slowly(recorder, bytes),
    }
}

#[inline(never)]
fn enter_slowly(mut recorder: Lent, name: &[u8]) -> (Ticket, Resume) {
    let ticket = recorder.guarded(|recorder| recorder.enter(Name::new(name)));
    (ticket.unwrap_or(Ticket::UNRECORDED), recorder.resume_unless_stopped())
}

#[cold]
#[inline(never)]
fn enter_first(here: Here, empty_region: EmptyRegion, name: &[u8]) -> (Ticket, Resume) {
    thread::begin_once(empty_region);
    here.lend().map_or((Ticket::UNRECORDED, Resume::NOTHING), |recorder| enter_slowly(recorder, name))
}

#[inline(never)]
pub(super) fn leave(here: Here, ticket: Ticket) -> Resume {
    here.lend().map_or(Resume::NOTHING, |recorder| (recorder.quick.leave)(recorder, ticket))
}

#[inline(never)]
pub(super) fn leave_short_name(here: Here, length: usize, first: u64, tail: u64) -> Option<Resume> {
    let recorder = here.lend()?;
    (recorder.quick.leave_short_name)(recorder, length, first, tail)
}

#[inline(never)]
pub(super) fn leave_long_name(here: Here, bytes: &[u8], head: u64, tail: u64) -> Option<Resume> {
    let (recorder, name) = (here.lend()?, Name { bytes, head, tail, may_be_long: true });
    let Some(ticket) = recorder.innermost_if(|node| node.is_named(name)) else {
        recorder.give_back();
        return None;
    };
    Some((recorder.quick.leave)(recorder, ticket))
}

/// It begins the next stretch itself, so that the caller tests no result where the name was right.
/// `conclude` runs before that, outside every region's counts.
#[cold]
#[inline(never)]
pub fn refuse_to_leave<T>(name: &[u8], conclude: impl FnOnce(Result<()>) -> T) -> T {
    let Some(mut recorder) = Here::find().lend() else {
        return conclude(if thread::has_begun() { Ok(()) } else { Err(not_open(name)) });
    };
    let conclusion = conclude(recorder.guarded(|recorder| recorder.refuse_to_leave(name)).unwrap_or(Ok(())));
    recorder.resume_unless_stopped().pass();
    conclusion
}

/// Ends a pause with nothing done, but for a note of `mistake` in the report.
#[cold]
pub fn pass_over(mistake: &str) {
    if let Some(mut recorder) = Here::find().lend() {
        recorder.ledger.add_note(mistake);
        recorder.guarded(Recorder::split_stretch);
        recorder.resume_unless_stopped().pass();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Verdict, region, region_stop, regions_report};

    #[test]
    fn a_panic_in_the_bookkeeping_spares_the_program_and_is_in_the_report() {
        drop(region("before the bug"));
        let mut recorder = Here::find().lend().unwrap();
        recorder.guarded(|_| panic!("a made-up bug"));
        recorder.resume_unless_stopped().pass();
        drop(region("after the bug"));
        region_stop("after the bug").unwrap();
        let report = regions_report();
        assert!(report.notes().iter().any(|note| note.contains("stopped recording")), "{report}");
        assert_eq!((report.calls("before the bug"), report.calls("after the bug")), (Some(1), None));
        assert_eq!(report.region("before the bug").unwrap().calls_with(Verdict::Unchecked), 1);
    }
}
