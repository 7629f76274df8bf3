//! Counting a command and its children through perf.

use std::fs::File;
use std::time::Duration;

use nix::unistd::gettid;
use rawpmc::internal::event::{Absent, Event, Selection};
use rawpmc::internal::processor::{CoreGroup, core_groups};
use rawpmc::internal::report::Region;
use rawpmc::internal::{Choice, CpuList, Loan, Options, affinity, record};
use rawpmc::{Backend, Counters, Error, ErrorKind, Target, Verdict};

use super::combine::set_verdict;
use super::counting::{Counting, TOTAL};
use super::passes::{Core, split};
use crate::child::Usage;

/// The kernel splits CPU time into user and system time by sampling, so it may be this far off.
const USER_TIME_ERROR: Duration = Duration::from_millis(50);

pub(super) struct Perf {
    backend: Backend,
    whole: Selection,
    passes: Vec<Choice>,
    /// The events of the present pass, and the copies that the command inherits.
    open: Option<(Counters, Vec<File>)>,
}

impl Perf {
    /// With no PMU, or no right to it, only hardware events that were named are an error.
    pub(super) fn new(options: &Options) -> Result<Self, Error> {
        let cpus = usable_cpus()?;
        let mut whole = Choice::new(options, &cpus)?.selection;
        let requests = split(&options.request, &mut whole, &cores_of(&cpus))?;
        let choose = |request| Choice::new(&Options { request, ..options.clone() }, &cpus);
        let passes = requests.into_iter().map(choose).collect::<Result<Vec<_>, _>>()?;
        match passes.iter().map(try_out).collect::<Result<Vec<_>, _>>() {
            Ok(backends) => Ok(Self { backend: backends[0], whole, passes, open: None }),
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                let choice = Choice::without_counters(options, &error)?;
                let whole = choice.selection.clone();
                Ok(Self { backend: Backend::Clock, whole, passes: vec![choice], open: None })
            }
            Err(error) => Err(error),
        }
    }
}

/// perf keeps off CPUs that are set up, if there are others.
fn usable_cpus() -> Result<CpuList, Error> {
    let (allowed, set_up) = (affinity::allowed(gettid())?, record::set_up_cpus());
    let others: CpuList = allowed.iter().filter(|&cpu| !set_up.contains(cpu)).collect();
    Ok(if others.is_empty() { allowed } else { others })
}

fn cores_of(cpus: &CpuList) -> Vec<Core> {
    let core = |group: CoreGroup| Core {
        taken: Vec::from_iter(group.watchdog_counter()),
        processor: group.processor,
    };
    core_groups().into_iter().filter(|group| group.has_any_of(cpus)).map(core).collect()
}

/// Opens the hardware events. The others come from [`Usage`], which every user may read.
fn open(pass: &Choice) -> Result<Counters, Error> {
    let mut hardware = pass.clone();
    hardware.selection.events.retain(Event::is_hardware);
    Counters::of(&hardware, Target::Commands)
}

/// Finds out before the first execution what the kernel refuses.
fn try_out(pass: &Choice) -> Result<Backend, Error> {
    let counters = open(pass)?;
    match counters.report(TOTAL).regions[0].unavailable.last() {
        Some(refused) if pass.has_hardware() && counters.backend() == Backend::Clock => {
            Err(Error::unavailable(&refused.reason))
        }
        _ => Ok(counters.backend()),
    }
}

impl Counting for Perf {
    fn backend(&self) -> Backend {
        self.backend
    }

    fn whole(&self) -> &Selection {
        &self.whole
    }

    fn passes(&self) -> usize {
        self.passes.len()
    }

    fn cpus(&self) -> Option<&CpuList> {
        None
    }

    fn prepare(&mut self, pass: usize) -> Result<Option<Loan>, Error> {
        let counters = open(&self.passes[pass])?;
        let (mut loan, copies) = counters.lend()?;
        let events = self.passes[pass].selection.events.iter();
        loan.selection.events.extend(events.filter(|event| !event.is_hardware()).cloned());
        self.open = Some((counters, copies));
        Ok(Some(loan))
    }

    fn for_regions_alone(&self, pass: usize) -> Option<Loan> {
        let Choice { ring, selection, .. } = &self.passes[pass];
        Some(Loan::without_descriptors(*ring, selection.clone()))
    }

    // The kernel starts the events at `exec`, and extends them to 64 bits.
    fn start(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn poll(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn stop(&mut self, usage: &Usage, _: Option<&CpuList>) -> Result<Region, Error> {
        let (mut counters, _copies) = self.open.take().expect("a pass was prepared");
        counters.stop();
        let counted = counters.report(TOTAL).regions.remove(0);
        let mut total = Region {
            values: counted.events().cloned().collect(),
            unavailable: counted.unavailable,
            ..Region::single(TOTAL, Verdict::Clean, None)
        };
        judge(&mut total, &counters, usage);
        Ok(total)
    }

    fn release(self: Box<Self>) -> Result<(), Error> {
        Ok(())
    }
}

fn judge(total: &mut Region, counters: &Counters, usage: &Usage) {
    const PRIVILEGED: &str = "perf does not follow a program that is set-user-ID or unreadable; try: \
                              sudo rawpmc run -c CPU";
    if usage.preemptions > 0 {
        set_verdict(total, Verdict::Switched, "the command was preempted");
    }
    match counters.time_followed() {
        Some(Duration::ZERO) => {
            let lost =
                total.values.drain(..).map(|value| Absent { name: value.name, reason: PRIVILEGED.into() });
            total.unavailable.extend(lost);
        }
        Some(followed) if usage.user_time() > followed + followed / 10 + USER_TIME_ERROR => {
            set_verdict(
                total,
                Verdict::Unchecked,
                &format!("part of the command was not counted: {PRIVILEGED}"),
            );
        }
        _ if counters.verdict() != Verdict::Clean => set_verdict(
            total,
            Verdict::Unchecked,
            "the events had to share the counters with others, perhaps the command's own; try: \
             sudo rawpmc run -c CPU",
        ),
        _ => {}
    }
}
