//! [`Counters`]: perf events that follow other threads, processes and CPUs.

mod attached;
mod cgroup;
mod checks;
mod descriptors;
mod generic;
mod target;
mod task_log;

use std::fmt;
use std::time::Duration;

use rawpmc_model::processor::{Vendor, identity};
use rawpmc_model::report::{Backend, Region, Report, TIME, TSC, Verdict};
use rawpmc_model::{Code, Error, Event, Formula, Origin, Reason, Result};
use rawpmc_read::sys::tsc;

pub use self::attached::Attached;
pub use self::cgroup::Cgroup;
pub use self::checks::BoundedLog;
pub use self::generic::GenericEvent;
pub use self::target::{Target, Targets};
pub use self::task_log::{Detached, TaskLog};
use crate::affinity::{self, Confinement};
use crate::energy::Meter;
use crate::options::Options;
use crate::perf::{Choice, clock_has_no_counters, no_pmu};
use crate::source::{Opener, Sample, SharedTotals, Source, region_of_one_call};
use crate::uncore::{self, Uncore};

/// Counters that follow a [`Target`]. They can be started and stopped from any thread.
#[derive(Debug)]
pub struct Counters {
    attached: Attached,
    /// What the checks found in the last region.
    disturbance: Option<(Verdict, Reason)>,
    energy: Option<Meter>,
    uncore: Option<uncore::Meter>,
    /// `None` until the first region begins.
    started: Option<u64>,
    /// `None` while a region is open.
    ticks: Option<u64>,
    _pinned: Option<Confinement>,
}

impl Counters {
    /// Opens the counters that `options` ask for. It does not look at the environment.
    pub fn open(options: &Options, targets: impl Into<Targets>) -> Result<Self> {
        let targets = &targets.into();
        let _pinned = options.pin.map(affinity::pin).transpose()?;
        let (ref options, plan) = options.plan_uncore()?;
        let choice = &match options.backend {
            Some(Backend::Raw) => Err(raw_follows_no_thread()),
            Some(Backend::Clock) => Choice::without_counters(options, &clock_has_no_counters()),
            _ => Choice::new(options, &targets.cpus()?),
        }?;
        let opener = Opener::new(choice);
        let mut counters =
            Self { _pinned, ..Self::follow(targets, &opener, is_basic, !choice.leaves_free(0))? };
        if options.backend == Some(Backend::Perf)
            && !options.names_events()
            && counters.backend() != Backend::Perf
        {
            let selection = &counters.attached.events.selection;
            let absent = selection.absent.last().filter(|_| selection.events.is_empty());
            return Err(absent.map_or_else(no_pmu, |absent| absent.reason.clone().into()));
        }
        if options.energy == Some(true) {
            counters.energy.insert(Meter::here()).calibrate(&options.energy_options);
        }
        if !plan.is_empty() {
            let uncore = Uncore::open(plan);
            uncore.plan().extend(&mut counters.attached.events.selection);
            counters.uncore = Some(uncore::Meter::new(uncore));
        }
        Ok(counters)
    }

    /// See [`Attached::with`] for the arguments.
    fn follow(
        targets: &Targets,
        opener: &Opener<'_>,
        is_basic: fn(&Event) -> bool,
        is_crowded: bool,
    ) -> Result<Self> {
        // What is attached to must keep its counters, which a pinned event could take.
        let is_basic = |event: &Event| is_basic(event) && matches!(targets, Targets::One(_));
        let attached =
            Attached::with(targets, opener, |events| opener.pin_basic_events(events, is_basic, is_crowded))?;
        let (disturbance, energy, uncore, started, ticks, _pinned) = Default::default();
        Ok(Self { attached, disturbance, energy, uncore, started, ticks, _pinned })
    }

    /// Begins a region, and discards the last one.
    pub fn start(&mut self) {
        self.ticks = None;
        self.attached.events.revive();
        self.attached.start_checks();
        self.uncore.iter_mut().for_each(uncore::Meter::start);
        self.energy.iter_mut().for_each(Meter::start);
        // The time encloses the counts, or CPU time could exceed it.
        self.started = Some(tsc::now());
        self.attached.start_interval();
    }

    /// Ends the region. Threads that have finished meanwhile are included.
    pub fn stop(&mut self) {
        let Some(started) = self.started else { return };
        self.attached.end_interval();
        self.ticks = Some(tsc::now().saturating_sub(started));
        self.energy.iter_mut().for_each(Meter::end);
        self.uncore.iter_mut().for_each(uncore::Meter::end);
        self.disturbance = self.attached.end_checks();
    }

    /// The last region's count of an event, as `Metrics::get` gives it.
    pub fn get(&self, name: &str) -> Option<u64> {
        let ticks = self.ticks?;
        match self.attached.events.selection.position(name) {
            Some(_) if self.is_invalid() => None,
            Some(index) => self.attached.sample().counts[index].value(),
            None if name.eq_ignore_ascii_case(TIME) => Some(tsc::nanoseconds(ticks)),
            None if name.eq_ignore_ascii_case(TSC) => Some(ticks),
            None => self.uncore.as_ref()?.totals().get(name),
        }
    }

    /// A derived metric of the group being counted, as `Metrics::metric` gives it.
    pub fn metric(&self, name: &str) -> Option<f64> {
        let formulas = &self.attached.events.selection.formulas;
        Formula::find(formulas, name)?
            .possible_value(formulas, &|event| self.get(event).map(|count| count as f64))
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

    /// [`Clean`](Verdict::Clean) if every count is exact. Context switches do not disturb them.
    pub fn verdict(&self) -> Verdict {
        self.region("").verdicts.worst()
    }

    /// Whether the last region's counts are all exact.
    pub fn is_clean(&self) -> bool {
        self.verdict() == Verdict::Clean
    }

    /// Why the last region is not clean, with the cure.
    pub fn reason(&self) -> Option<Reason> {
        self.region("").reasons.pop()
    }

    /// `Perf` if a hardware event is counted, and otherwise `Clock`.
    pub fn backend(&self) -> Backend {
        self.attached.events.backend()
    }

    /// The last region as a result named `name`, which can be printed or saved.
    pub fn report(&self, name: &str) -> Report {
        let mut report =
            Report::of_selection(self.backend(), self.attached.events.ring, &self.attached.events.selection);
        report.notes.extend(self.shortfall().map(String::from));
        report.regions.push(self.region(name));
        report
    }

    /// Whether the event `name` was opened, whatever became of the last region.
    pub fn is_counting(&self, name: &str) -> bool {
        self.attached.events.selection.position(name).is_some()
    }

    /// What an open event leaves out for lack of privilege, with the cure.
    pub fn shortfall(&self) -> Option<&'static str> {
        self.attached.events.shortfall()
    }

    /// The names of the open events.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let of_uncore = self.uncore.iter().flat_map(|meter| &meter.plan().figures).map(|it| &it.name[..]);
        self.attached.events.selection.events.iter().map(|event| &event.name[..]).chain(of_uncore)
    }

    /// Whether all counts of the last region are in doubt, and not only those that are estimates.
    pub fn is_flawed(&self) -> bool {
        self.reason().is_some_and(|reason| ![Code::Multiplexed, Code::NotMeasured].contains(&reason.code))
    }

    fn is_invalid(&self) -> bool {
        matches!(self.disturbance, Some((Verdict::Invalid, _)))
    }

    fn region(&self, name: &str) -> Region {
        let absent = &self.attached.events.selection.absent;
        if self.ticks.is_none() {
            let reason =
                Code::NotMeasured.because("no region has been measured").with_cure("start, then stop");
            return Region {
                unavailable: absent.clone(),
                ..Region::single(name, Verdict::Invalid, Some(reason))
            };
        }
        let sample = Sample {
            withheld: self.is_invalid().then(|| Code::Invalid.because("the region is invalid")),
            disturbances: Vec::from_iter(self.disturbance.clone()),
            ticks: self.ticks,
            shared: SharedTotals {
                energy: self.energy.as_ref().map(|meter| meter.totals().clone()),
                uncore: self.uncore.as_ref().map(|meter| meter.totals().clone()),
            },
            ..self.attached.sample()
        };
        let mut region = region_of_one_call(name, &self.attached.events.columns(), absent, &sample);
        // The first reason is the gravest.
        region.reasons.truncate(1);
        region
    }
}

/// Whether `event` is instructions, cycles or reference cycles.
fn is_basic(event: &Event) -> bool {
    let Origin::Hardware(code) = event.source else { return false };
    let cycles = if identity().vendor == Vendor::Intel { 0x3c } else { 0x76 };
    event.ring.counts_user() && [0xc0, cycles, 0x300].contains(&code.config)
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report("region").fmt(f)
    }
}

fn raw_follows_no_thread() -> Error {
    Error::unavailable("raw counts a CPU, and cannot follow threads").with_cure("the perf back end")
}
