//! Counting a command and its children through perf.

use std::fs::File;

use nix::unistd::gettid;
use rawpmc_linux::affinity::{self, Confinement};
use rawpmc_linux::options::Options;
use rawpmc_linux::perf::{Choice, RunSettings, Scheduling, Scope, core_groups};
use rawpmc_linux::set_up::set_up_cpus;
use rawpmc_linux::source::{PerfSet, Source, region_of_one_call};
use rawpmc_model::processor::CoreGroup;
use rawpmc_model::report::{Backend, Region, Verdict};
use rawpmc_model::{Code, CpuList, Error, ErrorKind, Event, Selection};

use super::launcher::Finished;
use super::passes::{Core, split};
use rawpmc_model::names::TOTAL;

pub(super) struct PerfPasses {
    pub(super) backend: Backend,
    pub(super) passes: Vec<Choice>,
    /// Keeps this thread, and so the command, on one kind of core.
    _confinement: Option<Confinement>,
}

impl PerfPasses {
    /// The passes, and what they count together. With no PMU, or no right to it, only hardware events that
    /// were named are an error.
    pub(super) fn new(options: &Options) -> Result<(Self, Selection), Error> {
        let usable = usable_cpus()?;
        let (cpus, mut whole) = cpus_that_count(options, &usable)?;
        let others: CpuList = usable.iter().filter(|&cpu| !cpus.contains(cpu)).collect();
        let requests = split(&options.request(), &mut whole, &cores_of(&cpus))?;
        let choose = |request| Choice::new(&options.with_request(request), &cpus);
        let passes = requests.into_iter().map(choose).collect::<Result<Vec<_>, _>>()?;
        match passes.iter().map(try_out).collect::<Result<Vec<_>, _>>() {
            Ok(backends) => {
                let _confinement =
                    (!others.is_empty()).then(|| affinity::avoid(gettid(), others)).transpose()?;
                Ok((Self { backend: backends[0], passes, _confinement }, whole))
            }
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                let choice = Choice::without_counters(options, &error)?;
                let whole = choice.selection.clone();
                Ok((Self { backend: Backend::Clock, passes: vec![choice], _confinement: None }, whole))
            }
            Err(error) => Err(error),
        }
    }

    /// Opens the events of `pass`. Also gives the settings and descriptors by which the command's regions share them.
    pub(super) fn open(&self, pass: usize) -> Result<(PerfSet, RunSettings, Vec<File>), Error> {
        let events = open(&self.passes[pass])?;
        let (mut settings, descriptors) = events.for_inheriting()?;
        let wanted = self.passes[pass].selection.events.iter();
        settings.selection.events.extend(wanted.filter(|event| !event.is_hardware()).cloned());
        Ok((events, settings, descriptors))
    }

    /// Asks the command's regions to open the events of `pass` for themselves.
    pub(super) fn for_regions_alone(&self, pass: usize) -> RunSettings {
        let Choice { ring, selection, .. } = &self.passes[pass];
        RunSettings::without_descriptors(*ring, selection.clone())
    }
}

/// perf keeps off CPUs that are set up, if there are others.
fn usable_cpus() -> Result<CpuList, Error> {
    let (allowed, set_up) = (affinity::allowed(gettid())?, set_up_cpus());
    let others: CpuList = allowed.iter().filter(|&cpu| !set_up.contains(cpu)).collect();
    Ok(if others.is_empty() { allowed } else { others })
}

/// The CPUs to run on, and their events. That is all of `usable` if their kinds of core count the events
/// alike, and otherwise the first kind that has them. The performance cores come first.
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
        taken: Vec::from_iter(rawpmc_linux::perf::watchdog_counter(&group)),
        processor: group.processor,
    };
    core_groups().into_iter().filter(|group| group.has_any_of(cpus)).map(core).collect()
}

/// Opens the hardware events for the next child, in which the kernel starts them at `exec`. The software
/// events come from `getrusage`, which every user may call.
fn open(pass: &Choice) -> Result<PerfSet, Error> {
    let mut hardware = pass.clone();
    hardware.selection.events.retain(Event::is_hardware);
    PerfSet::open(
        &hardware,
        &[Scope { inherit: true, from_exec: true, ..Scope::this_thread(Scheduling::Shared) }],
    )
}

/// Finds out before the first execution what the kernel refuses.
fn try_out(pass: &Choice) -> Result<Backend, Error> {
    let events = open(pass)?;
    match events.selection.absent.last() {
        Some(refused) if pass.has_hardware() && events.backend() == Backend::Clock => {
            Err(refused.reason.clone().into())
        }
        _ => Ok(events.backend()),
    }
}

/// The region of the whole command, with its hardware events and its verdict.
pub(super) fn total(events: &PerfSet, finished: &Finished) -> Region {
    let preempted = (Verdict::Switched, Code::Switched.because("the command was preempted"));
    let mut sample = finished.sample.clone();
    sample.disturbances.extend((finished.usage.preemptions > 0).then_some(preempted));
    let mut total = region_of_one_call(TOTAL, &events.columns(), &events.selection.absent, &sample);
    // The library's cure is `rawpmc run`, whose passes were planned to fit.
    for reason in
        total.reasons.iter_mut().filter(|it| it.code == Code::Multiplexed && set_up_cpus().is_empty())
    {
        *reason = Code::Multiplexed
            .because("the events had to share the counters with others, perhaps the command's own")
            .with_cure("sudo rawpmc run -c CPU");
    }
    total
}
