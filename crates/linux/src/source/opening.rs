//! Opening the events of a [`PerfSet`] for each of its threads.

use rawpmc_model::{Absent, CpuList, ErrorKind, Event, Result, Ring, Selection, Software};

use super::perf_set::PerfSet;
use crate::affinity::{self, Confinement};
use crate::perf::{
    Choice, Count, Descriptors, EventReader, OpenEvent, Scheduling, Scope, limit_page_faults_to_user_mode,
};
use crate::task::{has_ended, is_own};

impl PerfSet {
    /// Opens the events of `choice` for each of `scopes`. An event that the kernel refuses is absent, or is
    /// an error if the choice insists on its events.
    pub fn open(choice: &Choice, scopes: &[Scope]) -> Result<Self> {
        Opener::new(choice).open(scopes)
    }

    /// As [`open`](Self::open) for the calling thread, which shows what this user may count.
    pub fn open_on_this_thread(choice: &Choice) -> Result<Self> {
        Self::open(choice, &[Scope::this_thread(Scheduling::Shared)])
    }

    /// Both modes if this user may count them, and else user mode.
    pub fn widest_ring() -> Ring {
        // Context switches are counted in kernel mode or not at all, and need no PMU.
        Self::open_on_this_thread(&Choice::of_software(Software::ContextSwitches))
            .map_or(Ring::User, |_| Ring::All)
    }
}

/// Events, and the function that opens one of them for one thread.
pub(crate) struct Opener<'a> {
    pub choice: &'a Choice,
    pub open: Box<OpenOne<'a>>,
}

type OpenOne<'a> = dyn Fn(&Event, Scope) -> Result<OpenEvent> + 'a;

impl<'a> Opener<'a> {
    /// Opens each event with the encodings that `choice` has for it.
    pub fn new(choice: &'a Choice) -> Self {
        let shared = Descriptors::default();
        Self { choice, open: Box::new(move |event, scope| OpenEvent::open_in(&shared, choice, event, scope)) }
    }

    pub fn open(&self, scopes: &[Scope]) -> Result<PerfSet> {
        let choice = self.choice;
        let avoiding = choice.cpus_to_avoid().map_or(Ok(Vec::new()), |set_up| keep_off(&set_up, scopes));
        let mut selection = Selection { events: Vec::new(), ..choice.selection.clone() };
        let mut readers = Vec::new();
        for event in &choice.selection.events {
            let opened = match &avoiding {
                Err(error) if event.is_hardware() => Err(error.clone()),
                _ => for_each_thread(scopes, |scope| (self.open)(event, scope).map(EventReader::new)),
            };
            match opened {
                Ok(threads) => {
                    let mut event = event.clone();
                    limit_page_faults_to_user_mode(&mut event);
                    selection.events.push(event);
                    readers.push(threads);
                }
                Err(error) if choice.insists || error.kind() == ErrorKind::Io => return Err(error),
                Err(error) => {
                    selection.absent.push(Absent { name: event.name.clone(), reason: error.into() })
                }
            }
        }
        Ok(PerfSet { ring: choice.ring, selection, readers, confinements: avoiding.unwrap_or_default() })
    }

    /// Pins the basic events, which most figures rest on, if the set is multiplexed or `is_crowded`.
    ///
    /// The kernel rotates all events of a multiplexed set, even those whose fixed counter is idle. A pinned
    /// event keeps its counter. The others stay unpinned, or a nested measurement would get no counter.
    pub fn pin_basic_events(&self, set: &mut PerfSet, is_basic: impl Fn(&Event) -> bool, is_crowded: bool) {
        let hardware =
            set.selection.events.iter().zip(&mut set.readers).filter(|(event, _)| event.is_hardware());
        let (basic, others): (Vec<_>, Vec<_>) = hardware.partition(|(event, _)| is_basic(event));
        let is_multiplexed = || basic.iter().chain(&others).flat_map(|it| it.1.iter()).any(lacks_counter);
        if others.is_empty() || !(is_crowded || is_multiplexed()) {
            return;
        }
        for (event, threads) in basic {
            for reader in threads.iter_mut().filter(|it| it.event().scope.scheduling == Scheduling::Shared) {
                let scope = reader.event().scope;
                let Some(peer) = others[0].1.iter().find(|it| it.event().scope == scope) else { continue };
                let pinned = (self.open)(event, Scope { scheduling: Scheduling::Pinned, ..scope });
                if let Some(pinned) = pinned.ok().and_then(|pinned| EventReader::pinned(pinned, peer.event()))
                {
                    *reader = pinned;
                }
            }
        }
    }
}

/// Whether the event has no counter at this moment.
fn lacks_counter(reader: &EventReader) -> bool {
    let mut snapshots = [reader.empty_snapshot(), reader.empty_snapshot()];
    snapshots.iter_mut().for_each(|snapshot| reader.read(snapshot));
    !matches!(reader.between(&snapshots[0], &snapshots[1]), Count::Exact(_))
}

/// Does `action` for each thread. It skips those that have ended since they were listed, unless all have.
fn for_each_thread<T>(scopes: &[Scope], action: impl Fn(Scope) -> Result<T>) -> Result<Vec<T>> {
    let (mut done, mut last_refusal) = (Vec::new(), None);
    for &scope in scopes {
        match action(scope) {
            Ok(outcome) => done.push(outcome),
            Err(error) if scope.is_of_thread() && has_ended(scope.thread) => last_refusal = Some(error),
            Err(error) => return Err(error),
        }
    }
    last_refusal.filter(|_| done.is_empty()).map_or(Ok(done), Err)
}

fn keep_off(set_up: &CpuList, scopes: &[Scope]) -> Result<Vec<Confinement>> {
    let confine = |scope: Scope| match scope.cpu {
        Some(cpu) if set_up.contains(cpu) => Err(affinity::cpu_is_set_up(&CpuList::of(cpu))),
        None if is_own(scope.thread) => affinity::avoid(scope.thread, set_up.clone()).map(Some),
        // Another process is never changed. The time that it spends on those CPUs shows as not counted.
        _ => Ok(None),
    };
    Ok(for_each_thread(scopes, confine)?.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_thread_that_has_ended_is_passed_over_unless_it_is_the_only_one() {
        let this_thread = || Scope::this_thread(Scheduling::Shared);
        let ended = thread::spawn(this_thread).join().unwrap();
        while affinity::allowed(ended.thread).is_ok() {
            thread::yield_now();
        }
        let mask = |scope: Scope| affinity::allowed(scope.thread);
        assert_eq!(for_each_thread(&[ended, this_thread()], mask).unwrap().len(), 1);
        assert!(for_each_thread(&[ended], mask).is_err());
    }
}
