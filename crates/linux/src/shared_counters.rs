//! [`SharedCounters`]: one set of perf events that any number of regions read.
//!
//! Regions that nest or overlap would soon take turns at the counters if each had events of its own.

use std::cell::RefCell;
use std::rc::Rc;

use nix::unistd::Pid;
use rawpmc_model::error::Result;

use crate::affinity::{self, Confinement};
use crate::counters::BoundedLog;
use crate::perf::{self, Choice, Descriptors, Event, Scheduling, Scope, Tallies};

/// An event's increase, and whether it is exact.
pub type Count = perf::Count;

/// Events that count some threads until they are dropped.
#[derive(Debug)]
pub struct SharedCounters {
    /// For each event of the choice, one per thread.
    events: Vec<Vec<Event>>,
    /// For the threads whose children are counted, as far as there is room.
    logs: Vec<Rc<RefCell<BoundedLog>>>,
    _confinements: Vec<Confinement>,
}

/// A region that has begun.
#[derive(Debug)]
pub struct Span {
    events: Vec<Vec<Tallies>>,
    /// Each with the number of programs that it had seen detached at the start.
    logs: Vec<(Rc<RefCell<BoundedLog>>, usize)>,
}

impl SharedCounters {
    /// Counts nothing yet.
    pub fn new(choice: &Choice) -> Self {
        Self {
            events: choice.selection.events.iter().map(|_| Vec::new()).collect(),
            logs: Vec::new(),
            _confinements: Vec::new(),
        }
    }

    /// Counts `thread` as well, and with `inherit` all that it starts from now on. It opens every event of
    /// `choice`, or none.
    pub fn add(&mut self, choice: &Choice, thread: Pid, inherit: bool) -> Result<()> {
        let confinement = choice.cpus_to_avoid().map(|set_up| affinity::avoid(thread, set_up)).transpose()?;
        let scope = Scope { thread, inherit, ..Scope::this_thread(Scheduling::Shared) };
        let set = Descriptors::default();
        let opened = choice.selection.events.iter().map(|event| Event::open_in(&set, choice, event, scope));
        let opened = opened.collect::<Result<Vec<_>>>()?;
        self.events.iter_mut().zip(opened).for_each(|(threads, event)| threads.push(event));
        let log =
            (inherit && !choice.selection.events.is_empty()).then(|| BoundedLog::open(&[scope])).flatten();
        self.logs.extend(log.map(|log| Rc::new(RefCell::new(log))));
        self._confinements.extend(confinement);
        Ok(())
    }

    /// Begins a region.
    pub fn begin(&self) -> Span {
        let tallies = |threads: &Vec<Event>| threads.iter().map(Tallies::sharing).collect();
        let logs = self.logs.iter().map(|log| (Rc::clone(log), detached_so_far(log))).collect();
        let mut span = Span { events: self.events.iter().map(tallies).collect(), logs };
        span.events.iter_mut().flatten().for_each(Tallies::start);
        span
    }
}

impl Span {
    /// Each event's increase so far, in the order of the choice.
    pub fn counts(&mut self) -> Vec<Count> {
        self.events.iter_mut().flatten().for_each(Tallies::end);
        let sum =
            |threads: &Vec<Tallies>| threads.iter().map(Tallies::count).fold(Count::Exact(0), Count::plus);
        self.events.iter().map(sum).collect()
    }

    /// Whether the kernel has taken the events off a descendant meanwhile.
    pub fn has_lost_a_child(&self) -> bool {
        self.logs.iter().any(|(log, known)| detached_so_far(log) > *known)
    }
}

fn detached_so_far(log: &RefCell<BoundedLog>) -> usize {
    let log = &mut log.borrow_mut().log;
    log.update();
    log.detached().len()
}
