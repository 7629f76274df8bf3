//! [`Attached`]: the events of some threads or CPUs, and the checks that go with them.

use nix::unistd::Pid;
use rawpmc_model::report::Verdict;
use rawpmc_model::{Code, Reason, Result};
use rawpmc_read::sys::tsc;

use super::checks::Checks;
use super::descriptors;
use super::target::Targets;
use crate::perf::{Choice, Scope};
use crate::source::{Interval, Opener, PerfSet, Sample, SampleSum};

/// How often a process's events are opened, in the hope that no thread begins meanwhile.
const ATTEMPTS: usize = 3;

/// Events that count their targets until they are dropped.
#[derive(Debug)]
pub struct Attached {
    /// The events that are open, and those that the kernel refused.
    pub events: PerfSet,
    /// The threads or CPUs that they were opened on.
    pub scopes: Vec<Scope>,
    interval: Interval<PerfSet>,
    checks: Option<Checks>,
}

impl Attached {
    /// Opens the events of `choice`. None is pinned, so they never take a counter from the targets' pinned events.
    pub fn open(choice: &Choice, targets: &Targets) -> Result<Self> {
        Self::with(targets, &Opener::new(choice), |_| ())
    }

    /// Opens the events on each thread or CPU of `targets`, and lets `adjust` change them.
    pub(super) fn with(
        targets: &Targets,
        opener: &Opener<'_>,
        adjust: impl Fn(&mut PerfSet),
    ) -> Result<Self> {
        // Measuring the TSC's frequency may sleep, which must not happen in a region.
        tsc::hertz();
        let mut attempts = 1;
        loop {
            let scopes = targets.scopes()?;
            descriptors::check_room(opener.choice, &scopes)?;
            let mut events = opener.open(&scopes)?;
            adjust(&mut events);
            // A thread that began meanwhile has the events only if its parent had them by then.
            let is_late = |thread: &Pid| scopes.iter().all(|scope| scope.thread != *thread);
            let now = targets.scopes().unwrap_or_default();
            let late: Vec<Pid> = now.iter().map(|scope| scope.thread).filter(is_late).collect();
            if late.is_empty() || attempts == ATTEMPTS {
                let has_events = !events.selection.events.is_empty();
                let checks = has_events.then(|| Checks::open(&scopes, late)).transpose()?;
                return Ok(Self { interval: Interval::new(&events), events, scopes, checks });
            }
            attempts += 1;
        }
    }

    /// Begins the first of a series of intervals.
    pub fn start(&mut self) {
        self.start_checks();
        self.start_interval();
    }

    /// Ends an interval and begins the next at the same reading. It gives a sample for each of `parts`, to which
    /// `part_of` assigns the threads or CPUs.
    pub fn advance(&mut self, parts: usize, part_of: impl Fn(Scope) -> usize) -> Vec<Sample> {
        self.end_interval();
        let disturbance = self.end_checks();
        let sums = self.events.between_in_parts(self.interval.ends(), parts, part_of);
        self.interval.continue_from_end();
        self.checks.iter_mut().for_each(Checks::continue_from_end);
        let disturbed = |sample| Sample { disturbances: Vec::from_iter(disturbance.clone()), ..sample };
        sums.iter().map(SampleSum::sample).map(disturbed).collect()
    }

    /// Takes in the kernel's records of the targets' programs, which a long interval would otherwise lose.
    pub fn update(&mut self) {
        self.checks.iter_mut().for_each(Checks::update);
    }

    pub(super) fn start_checks(&mut self) {
        self.checks.iter_mut().for_each(Checks::start);
    }

    pub(super) fn start_interval(&mut self) {
        self.interval.start(&mut self.events);
    }

    pub(super) fn end_interval(&mut self) {
        self.interval.end(&mut self.events);
    }

    /// What is wrong with all counts of the interval that has just ended, if anything is.
    pub(super) fn end_checks(&mut self) -> Option<(Verdict, Reason)> {
        self.checks.as_mut().and_then(Checks::end).or_else(|| {
            let stopped = self.events.stopped_cpus(self.interval.ends().1);
            let cause = || format!("CPU {stopped} went offline, and is not counted from then on");
            (!stopped.is_empty()).then(|| (Verdict::Unchecked, Code::Incomplete.because(cause())))
        })
    }

    pub(super) fn sample(&self) -> Sample {
        self.interval.sample(&self.events)
    }
}
