//! Tracepoints and perf's other events that take no counter. Each takes a `read` at both ends of a region.

use rawpmc_linux::perf::{Choice, OpenEvent, PrctlWatch, Scheduling, Scope, limit_page_faults_to_user_mode};
use rawpmc_model::{Absent, Event, Origin, Result, Selection};

use super::reads::{OpenEvents, Reads};

/// Opens those of `selection` for the calling thread. One that is refused becomes absent, unless the caller `insists`.
pub(super) fn open(selection: &mut Selection, insists: bool) -> Result<Option<Reads>> {
    let (mut wanted, mut opened) = (Vec::new(), Vec::new());
    for mut event in std::mem::take(&mut selection.events) {
        if let Origin::Kernel(kind) = event.source {
            match open_one(&event) {
                Ok(open) => opened.push(open),
                Err(error) if insists && !kind.is_time() => return Err(error),
                Err(error) => {
                    selection.absent.push(Absent::new(&event.name, error));
                    continue;
                }
            }
            limit_page_faults_to_user_mode(&mut event);
            wanted.push(event.clone());
        }
        selection.events.push(event);
    }
    if opened.is_empty() {
        return Ok(None);
    }
    let watched = |events| Ok(OpenEvents::new(events, Some(PrctlWatch::open()?)));
    let reopen = move || watched(wanted.iter().map(open_one).collect::<Result<_>>()?);
    Ok(Some(Reads::new(watched(opened)?, reopen)))
}

fn open_one(event: &Event) -> Result<OpenEvent> {
    OpenEvent::open(&Choice::without_hardware(Vec::new()), event, Scope::this_thread(Scheduling::Shared))
}
