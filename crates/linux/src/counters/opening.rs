//! Opening the events of [`Counters`] for each thread of a target.

use nix::unistd::Pid;
use rawpmc_model::cpu_list::CpuList;
use rawpmc_model::error::{ErrorKind, Result};
use rawpmc_model::event;
use rawpmc_model::event::{Absent, Selection};
use rawpmc_read::sys::tsc;

use super::checks::Checks;
use super::{Counters, Target, sum};
use crate::affinity::{self, Confinement};
use crate::perf::{Choice, Count, Event, Scheduling, Scope, Tallies, admit_shortfall};
use crate::task::has_ended;

/// How often a process's events are opened in the hope that no thread begins meanwhile.
const ATTEMPTS: usize = 3;

pub(super) struct Opener<'a> {
    pub choice: &'a Choice,
    pub open: &'a dyn Fn(&event::Event, Scope) -> Result<Event>,
    /// Whether an event is instructions, cycles or reference cycles, which most figures rest on.
    pub is_basic: &'a dyn Fn(&event::Event) -> bool,
    /// Whether the events are expected to take turns, even if they do not at first.
    pub is_crowded: bool,
}

impl Opener<'_> {
    pub fn open_for(&self, target: Target) -> Result<Counters> {
        tsc::hertz();
        let mut attempts = 1;
        loop {
            let scopes = target.scopes()?;
            let mut counters = self.open_each(&scopes)?;
            if target == Target::Commands {
                // The kernel starts a command's events, at `exec`. `run` plans them and checks them itself.
                counters.started = Some(tsc::now());
                return Ok(counters);
            }
            self.pin_basic_events(&mut counters);
            // Whether such a thread has inherited the events depends on which thread started it, and when.
            let is_late = |thread: &Pid| scopes.iter().all(|scope| scope.thread != *thread);
            let late: Vec<Pid> = target.scopes()?.iter().map(|scope| scope.thread).filter(is_late).collect();
            if late.is_empty() || attempts == ATTEMPTS {
                let has_events = !counters.events.is_empty();
                counters.checks = has_events.then(|| Checks::open(&scopes, late)).transpose()?;
                return Ok(counters);
            }
            attempts += 1;
        }
    }

    fn open_each(&self, scopes: &[Scope]) -> Result<Counters> {
        let choice = self.choice;
        let avoiding = choice.cpus_to_avoid().map_or(Ok(Vec::new()), |set_up| keep_off(&set_up, scopes));
        let mut selection = Selection { events: Vec::new(), ..choice.selection.clone() };
        let mut events = Vec::new();
        for event in &choice.selection.events {
            let opened = match &avoiding {
                Err(error) if event.is_hardware() => Err(error.clone()),
                _ => for_each_thread(scopes, |scope| (self.open)(event, scope).map(Tallies::new)),
            };
            match opened {
                Ok(threads) => {
                    let mut event = event.clone();
                    admit_shortfall(&mut event);
                    selection.events.push(event);
                    events.push(threads);
                }
                Err(error) if choice.insists || error.kind() == ErrorKind::Io => return Err(error),
                Err(error) => {
                    selection.absent.push(Absent { name: event.name.clone(), reason: error.reason().clone() })
                }
            }
        }
        Ok(Counters {
            ring: choice.ring,
            selection,
            events,
            checks: None,
            flaw: None,
            energy: None,
            started: None,
            ticks: None,
            _confinements: avoiding.unwrap_or_default(),
        })
    }

    /// When events take turns, the kernel rotates them all, even those whose fixed counter stands idle.
    /// A pinned event stays. The other events are not pinned, or a nested measurement would get no counter.
    fn pin_basic_events(&self, counters: &mut Counters) {
        let Counters { selection, events, .. } = counters;
        let hardware = selection.events.iter().zip(events).filter(|(event, _)| event.is_hardware());
        let (mut basic, mut others): (Vec<_>, Vec<_>) =
            hardware.partition(|(event, _)| (self.is_basic)(event));
        if others.is_empty()
            || !(self.is_crowded || basic.iter_mut().chain(&mut others).any(|it| takes_turns(it.1)))
        {
            return;
        }
        for (event, threads) in basic {
            for tallies in threads.iter_mut().filter(|it| it.event().scope.scheduling == Scheduling::Shared) {
                let scope = tallies.event().scope;
                let Some(peer) = others[0].1.iter().find(|it| it.event().scope == scope) else { continue };
                let pinned = (self.open)(event, Scope { scheduling: Scheduling::Pinned, ..scope });
                if let Some(pinned) = pinned.ok().and_then(|pinned| Tallies::pinned(pinned, peer.event())) {
                    *tallies = pinned;
                }
            }
        }
    }
}

/// Whether the event lacks a counter at this moment.
fn takes_turns(threads: &mut [Tallies]) -> bool {
    threads.iter_mut().for_each(Tallies::start);
    threads.iter_mut().for_each(Tallies::end);
    !matches!(sum(threads), Count::Exact(_))
}

/// Passes over the threads that have ended since they were listed, unless all have.
fn for_each_thread<T>(scopes: &[Scope], action: impl Fn(Scope) -> Result<T>) -> Result<Vec<T>> {
    let (mut done, mut last_refusal) = (Vec::new(), None);
    for &scope in scopes {
        match action(scope) {
            Ok(outcome) => done.push(outcome),
            Err(error) if has_ended(scope.thread) => last_refusal = Some(error),
            Err(error) => return Err(error),
        }
    }
    last_refusal.filter(|_| done.is_empty()).map_or(Ok(done), Err)
}

fn keep_off(set_up: &CpuList, scopes: &[Scope]) -> Result<Vec<Confinement>> {
    let confine = |scope: Scope| match scope.cpu {
        Some(cpu) if set_up.contains(cpu) => Err(affinity::would_trample(&CpuList::of(cpu))),
        Some(_) => Ok(None),
        None => affinity::avoid(scope.thread, set_up.clone()).map(Some),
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
        let set_up = CpuList::of(8191);
        assert_eq!(keep_off(&set_up, &[ended, this_thread()]).unwrap().len(), 1);
        assert!(keep_off(&set_up, &[ended]).is_err());
    }
}
