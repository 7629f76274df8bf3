//! Counting a command and its children through perf.

use std::fs::File;

use nix::unistd::gettid;
use rawpmc::{Backend, Error, ErrorKind, Target, Verdict};
use rawpmc_linux::affinity;
use rawpmc_linux::affinity::Confinement;
use rawpmc_linux::counters::Counters;
use rawpmc_linux::options::Options;
use rawpmc_linux::perf::{Choice, Loan, took_turns};
use rawpmc_linux::topology::core_groups;
use rawpmc_model::cpu_list::CpuList;
use rawpmc_model::event::{Event, Selection};
use rawpmc_model::names::TOTAL;
use rawpmc_model::processor::CoreGroup;
use rawpmc_model::reason::Code;
use rawpmc_model::report::Region;

use super::counting::Counting;
use super::passes::{Core, split};
use crate::child::Usage;

pub(super) struct Perf {
    backend: Backend,
    whole: Selection,
    passes: Vec<Choice>,
    /// The events of the present pass, and the copies that the command inherits.
    open: Option<(Counters, Vec<File>)>,
    /// Keeps this thread, and so the command, on one kind of core.
    _confinement: Option<Confinement>,
}

impl Perf {
    /// With no PMU, or no right to it, only hardware events that were named are an error.
    pub(super) fn new(options: &Options) -> Result<Self, Error> {
        let usable = usable_cpus()?;
        let (cpus, mut whole) = cpus_that_count(options, &usable)?;
        let others: CpuList = usable.iter().filter(|&cpu| !cpus.contains(cpu)).collect();
        let requests = split(&options.request, &mut whole, &cores_of(&cpus))?;
        let choose = |request| Choice::new(&Options { request, ..options.clone() }, &cpus);
        let passes = requests.into_iter().map(choose).collect::<Result<Vec<_>, _>>()?;
        match passes.iter().map(try_out).collect::<Result<Vec<_>, _>>() {
            Ok(backends) => {
                let _confinement =
                    (!others.is_empty()).then(|| affinity::avoid(gettid(), others)).transpose()?;
                Ok(Self { backend: backends[0], whole, passes, open: None, _confinement })
            }
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                let choice = Choice::without_counters(options, &error)?;
                let whole = choice.selection.clone();
                Ok(Self {
                    backend: Backend::Clock,
                    whole,
                    passes: vec![choice],
                    open: None,
                    _confinement: None,
                })
            }
            Err(error) => Err(error),
        }
    }
}

/// perf keeps off CPUs that are set up, if there are others.
fn usable_cpus() -> Result<CpuList, Error> {
    let (allowed, set_up) = (affinity::allowed(gettid())?, rawpmc_linux::set_up::set_up_cpus());
    let others: CpuList = allowed.iter().filter(|&cpu| !set_up.contains(cpu)).collect();
    Ok(if others.is_empty() { allowed } else { others })
}

/// All of `usable` if their kinds of core count the events alike, and else the first kind that has them.
/// The performance cores come first.
fn cpus_that_count(options: &Options, usable: &CpuList) -> Result<(CpuList, Selection), Error> {
    let refusal = match Choice::new(options, usable) {
        Ok(choice) => return Ok((usable.clone(), choice.selection)),
        Err(refusal) => refusal,
    };
    let on_one_kind = |group: CoreGroup| {
        let cpus: CpuList = group.cpus?.iter().filter(|&cpu| usable.contains(cpu)).collect();
        let mut selection = Choice::new(options, &cpus).ok().filter(Choice::has_hardware)?.selection;
        selection.notes.push(format!(
            "the command was kept on CPUs {cpus}, since the kinds of core do not count these events alike; \
             `taskset` chooses another kind"
        ));
        Some((cpus, selection))
    };
    core_groups().into_iter().find_map(on_one_kind).ok_or(refusal)
}

fn cores_of(cpus: &CpuList) -> Vec<Core> {
    let core = |group: CoreGroup| Core {
        taken: Vec::from_iter(rawpmc_linux::topology::watchdog_counter(&group)),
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
            Err(refused.reason.clone().into())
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

    fn withhold_descriptors(&mut self) {
        self.open.iter_mut().for_each(|(_, copies)| copies.clear());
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
    if usage.preemptions > 0 {
        total.downgrade(Verdict::Switched, &Code::Switched.because("the command was preempted"));
    }
    if let Some(doubt) = counters.doubt() {
        total.downgrade(Verdict::Unchecked, doubt.reason());
    } else if !counters.is_clean() {
        let shared = Code::Multiplexed
            .because("the events had to share the counters with others, perhaps the command's own")
            .with_cure("sudo rawpmc run -c CPU");
        let reason =
            if rawpmc_linux::set_up::set_up_cpus().is_empty() { shared } else { took_turns().into() };
        total.downgrade(Verdict::Unchecked, &reason);
    }
}
