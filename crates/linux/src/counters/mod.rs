//! [`Counters`]: perf events that follow other threads and processes.

mod checks;
mod generic;
mod opening;
mod target;
mod task_log;

use std::fmt;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::Duration;

use rawpmc_model::error::{Error, Result};
use rawpmc_model::event;
use rawpmc_model::event::{Absent, Ring, Selection, Source};
use rawpmc_model::formula::Formula;
use rawpmc_model::processor::{Vendor, identity};
use rawpmc_model::reason::{Code, Reason};
use rawpmc_model::report::{Backend, Region, Report, TIME, TSC, Value, Verdict};
use rawpmc_read::sys::tsc;

pub(crate) use self::checks::BoundedLog;
use self::checks::{Checks, Flaw};
pub use self::generic::GenericEvent;
use self::opening::Opener;
pub use self::target::Target;
pub use self::task_log::TaskLog;
use crate::affinity::{self, Confinement};
use crate::energy::Meter;
use crate::options::Options;
use crate::perf::{
    Choice, Count, Descriptors, Event, LentEvent, Loan, Tallies, USER_FAULTS_ONLY, no_pmu, took_turns,
};
use crate::{probe, sys};

/// Counters that follow a [`Target`]. They can be started and stopped from any thread.
#[derive(Debug)]
pub struct Counters {
    ring: Ring,
    selection: Selection,
    /// For each event of the selection, one per thread.
    events: Vec<Vec<Tallies>>,
    checks: Option<Checks>,
    /// Of the last region.
    flaw: Option<Flaw>,
    energy: Option<Meter>,
    /// `None` until the first region begins.
    started: Option<u64>,
    /// `None` while a region is open.
    ticks: Option<u64>,
    _confinements: Vec<Confinement>,
}

impl Counters {
    /// It does not look at the environment.
    pub fn open(options: &Options, target: Target) -> Result<Self> {
        let pin = options.pin.map(affinity::pin).transpose()?;
        let without_hardware = |why: &Error| Self::of(&Choice::without_counters(options, why)?, target);
        let mut counters = match options.backend {
            Some(Backend::Raw) => Err(raw_follows_no_thread()),
            Some(Backend::Clock) => without_hardware(&clock_has_no_counters()),
            _ => Self::of(&Choice::new(options, &target.cpus()?)?, target),
        }?;
        if options.backend == Some(Backend::Perf)
            && !options.names_events()
            && counters.backend() != Backend::Perf
        {
            let absent = counters.selection.absent.last().filter(|_| counters.events.is_empty());
            return Err(absent.map_or_else(no_pmu, |absent| absent.reason.clone().into()));
        }
        counters._confinements.extend(pin);
        if options.energy == Some(true) {
            counters.energy.insert(Meter::here()).calibrate(&options.energy_options);
        }
        Ok(counters)
    }

    /// Opens events that are already resolved, with no energy.
    pub fn of(choice: &Choice, target: Target) -> Result<Self> {
        let cycles = if identity().vendor == Vendor::Intel { 0x3c } else { 0x76 };
        let is_basic = |event: &event::Event| match event.source {
            Source::Hardware(code) => {
                event.ring.counts_user() && [0xc0, cycles, 0x300].contains(&code.config)
            }
            Source::Software(_) => false,
        };
        let set = Descriptors::default();
        let open = |event: &event::Event, scope| Event::open_in(&set, choice, event, scope);
        Opener { choice, open: &open, is_basic: &is_basic, is_crowded: !choice.fits_every_kind() }
            .open_for(target)
    }

    /// Begins a region, and discards the last one.
    pub fn start(&mut self) {
        self.ticks = None;
        self.events.iter().flatten().for_each(Tallies::revive);
        self.checks.iter_mut().for_each(Checks::start);
        self.energy.iter_mut().for_each(Meter::start);
        // The time encloses the counts, or CPU time could exceed it.
        self.started = Some(tsc::now());
        self.events.iter_mut().flatten().for_each(Tallies::start);
    }

    /// Ends the region. Threads that have finished meanwhile are included.
    pub fn stop(&mut self) {
        let Some(started) = self.started else { return };
        self.events.iter_mut().flatten().for_each(Tallies::end);
        self.ticks = Some(tsc::now().saturating_sub(started));
        self.energy.iter_mut().for_each(Meter::end);
        self.flaw = self.checks.as_mut().and_then(Checks::end);
    }

    /// The last region's count of an event, as `Metrics::get` gives it.
    pub fn get(&self, name: &str) -> Option<u64> {
        let ticks = self.ticks?;
        match self.threads_of(name).map(|threads| self.count(threads)) {
            Some(Count::Exact(count) | Count::Estimated(count)) => Some(count),
            Some(Count::Missing) => None,
            None if name.eq_ignore_ascii_case(TIME) => Some(tsc::nanoseconds(ticks)),
            None => name.eq_ignore_ascii_case(TSC).then_some(ticks),
        }
    }

    /// A derived metric of the group being counted, as `Metrics::metric` gives it.
    pub fn metric(&self, name: &str) -> Option<f64> {
        let formula = Formula::find(&self.selection.formulas, name)?;
        formula.evaluate(&|event| self.get(event).map(|count| count as f64))
    }

    /// The last region's wall time.
    pub fn elapsed(&self) -> Option<Duration> {
        self.get(TIME).map(Duration::from_nanos)
    }

    /// The last region's energy, as `Metrics::joules` gives it.
    pub fn joules(&self, domain: &str) -> Option<f64> {
        self.ticks.and(self.energy.as_ref())?.joules(domain)
    }

    /// Why [`joules`](Self::joules) may be wrong for this domain.
    pub fn energy_caveat(&self, domain: &str) -> Option<String> {
        self.energy.as_ref()?.mark(domain)
    }

    /// [`Clean`](Verdict::Clean) if every count is exact; switches do not disturb them.
    pub fn verdict(&self) -> Verdict {
        match (self.ticks, &self.flaw) {
            (None, _) => Verdict::Invalid,
            (_, Some(flaw)) => flaw.verdict(),
            _ if self.doubt().is_some() => Verdict::Unchecked,
            _ if self.counts().all(|count| matches!(count, Count::Exact(_))) => Verdict::Clean,
            _ => Verdict::Unchecked,
        }
    }

    /// Whether the last region's counts are all exact.
    pub fn is_clean(&self) -> bool {
        self.verdict() == Verdict::Clean
    }

    /// Why the last region is not clean, with the cure.
    pub fn reason(&self) -> Option<Reason> {
        if self.ticks.is_none() {
            return Some(
                Code::NotMeasured.because("no region has been measured").with_cure("start, then stop"),
            );
        }
        let flaw = self.flaw.as_ref().map(Flaw::reason).or_else(|| Some(self.doubt()?.into()));
        flaw.or_else(|| (!self.is_clean()).then(|| took_turns().into()))
    }

    /// Why a 0 of the last region may only mean that a hypervisor filters its event out.
    pub fn doubt(&self) -> Option<Error> {
        let counts = self.selection.events.iter().zip(self.counts());
        probe::first_doubt(counts.filter_map(|(event, count)| match count {
            Count::Exact(count) | Count::Estimated(count) => Some((event, count)),
            Count::Missing => None,
        }))
    }

    /// `Perf` if a hardware event is counted, and otherwise `Clock`.
    pub fn backend(&self) -> Backend {
        let has_hardware = self.selection.events.iter().any(|event| event.is_hardware());
        if has_hardware { Backend::Perf } else { Backend::Clock }
    }

    /// The last region as a result named `name`, which can be printed or saved.
    pub fn report(&self, name: &str) -> Report {
        let mut report = Report::of_selection(self.backend(), self.ring, &self.selection);
        report.notes.extend(self.shortfall().map(String::from));
        report.regions.push(self.region(name));
        report
    }

    /// Whether the event `name` was opened, whatever became of the last region.
    pub fn is_counting(&self, name: &str) -> bool {
        self.threads_of(name).is_some()
    }

    /// What an open event leaves out for lack of privilege, with the cure.
    pub fn shortfall(&self) -> Option<&'static str> {
        let mut software =
            self.selection.events.iter().filter(|event| matches!(event.source, Source::Software(_)));
        software.any(|event| event.ring == Ring::User).then_some(USER_FAULTS_ONLY)
    }

    /// A loan of the hardware events to a command, and the descriptors that the command must inherit.
    pub fn lend(&self) -> Result<(Loan, Vec<File>)> {
        let (mut events, mut files) = (Vec::new(), Vec::new());
        let failed = |errno: nix::Error| Error::io("lend the counters to the command", errno);
        for event in self.hardware() {
            let mut descriptors = Vec::new();
            for file in &event.files {
                let copy = sys::perf::inheritable(file).map_err(failed)?;
                descriptors.push((copy.as_raw_fd(), sys::perf::id(file).map_err(failed)?));
                files.push(copy);
            }
            events.push(LentEvent { descriptors, is_partial: event.is_partial });
        }
        let mut loan = Loan::without_descriptors(self.ring, self.selection.clone());
        loan.events = Some(events);
        Ok((loan, files))
    }

    /// The names of the open events.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.selection.events.iter().map(|event| &event.name[..])
    }

    /// Whether the last region's counts are all in doubt, whether or not they are estimates.
    pub fn is_flawed(&self) -> bool {
        self.flaw.is_some() || self.doubt().is_some()
    }

    /// The hardware events of the first thread.
    fn hardware(&self) -> impl Iterator<Item = &Event> {
        let all = self.selection.events.iter().zip(&self.events);
        let hardware = all.filter(|(event, _)| event.is_hardware());
        hardware.filter_map(|(_, threads)| threads.first()).map(Tallies::event)
    }

    fn threads_of(&self, name: &str) -> Option<&[Tallies]> {
        Some(&self.events[self.selection.position(name)?])
    }

    fn counts(&self) -> impl Iterator<Item = Count> {
        self.events.iter().map(|threads| self.count(threads))
    }

    fn count(&self, threads: &[Tallies]) -> Count {
        if self.is_void() { Count::Missing } else { sum(threads) }
    }

    fn is_void(&self) -> bool {
        self.flaw.as_ref().is_some_and(|flaw| flaw.verdict() == Verdict::Invalid)
    }

    fn region(&self, name: &str) -> Region {
        let mut region = Region::single(name, self.verdict(), self.reason());
        region.unavailable.clone_from(&self.selection.absent);
        let Some(ticks) = self.ticks else { return region };
        for (event, count) in self.selection.events.iter().zip(self.counts()) {
            match count {
                Count::Exact(total) | Count::Estimated(total) => region.values.push(Value {
                    estimated: matches!(count, Count::Estimated(_)),
                    ..Value::single(&event.name, &event.label, total, total)
                }),
                Count::Missing => {
                    let reason = if self.is_void() {
                        Code::Invalid.because("the region is invalid")
                    } else {
                        Code::NoCounter.because("it lacked a counter")
                    };
                    region.unavailable.push(Absent::new(&event.name, reason));
                }
            }
        }
        region.push_times(ticks, ticks);
        if let Some(meter) = &self.energy {
            meter.describe(&mut region);
        }
        region
    }
}

fn sum(threads: &[Tallies]) -> Count {
    threads.iter().map(Tallies::count).fold(Count::Exact(0), Count::plus)
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report("region").fmt(f)
    }
}

fn raw_follows_no_thread() -> Error {
    Error::unavailable("raw counts a CPU, and cannot follow threads").with_cure("the perf back end")
}

fn clock_has_no_counters() -> Error {
    Error::unavailable("the clock back end has no counters")
}
