//! Counting a command and its children through perf.

use nix::unistd::{Pid, gettid};
use rawpmc_linux::affinity::{self, Confinement};
use rawpmc_linux::all_threads::link::Question;
use rawpmc_linux::all_threads::{AllThreads, ThreadId};
use rawpmc_linux::options::Options;
use rawpmc_linux::perf::{Choice, RunSettings, core_groups};
use rawpmc_linux::set_up::set_up_cpus;
use rawpmc_linux::source::{Source, region_of_one_call};
use rawpmc_model::names::TOTAL;
use rawpmc_model::plan::Core;
use rawpmc_model::processor::CoreGroup;
use rawpmc_model::report::{Region, Verdict};
use rawpmc_model::{Code, CpuList, Error, ErrorKind, Request, Selection};

use super::launcher::Finished;
use super::passes::Kinds;
use super::server::{Answer, Answering};

pub(super) struct PerfPasses {
    options: Options,
    groups: Vec<CoreGroup>,
    /// The CPUs that the command may use.
    cpus: CpuList,
    /// The events of each pass, and whether they get their counters as one group.
    passes: Vec<(Choice, bool)>,
    /// Keeps this thread, and so the command, on those CPUs.
    _confinement: Option<Confinement>,
}

impl PerfPasses {
    /// No pass yet, and all that `options` stand for on the CPUs that the command is given.
    pub(super) fn new(options: &Options, kinds: Kinds) -> Result<(Self, Selection), Error> {
        let groups = core_groups();
        let (cpus, whole) = cpus_that_count(&groups, options, &usable_cpus()?, kinds)?;
        Ok((Self { options: options.clone(), groups, cpus, passes: Vec::new(), _confinement: None }, whole))
    }

    pub(super) fn cores(&self) -> Vec<Core> {
        let core = |group: &CoreGroup| Core {
            taken: Vec::from_iter(rawpmc_linux::perf::watchdog_counter(group)),
            processor: group.processor.clone(),
        };
        self.groups.iter().filter(|group| group.has_any_of(&self.cpus)).map(core).collect()
    }

    /// Makes a pass of each request, and finds out before any execution what the kernel refuses.
    pub(super) fn replace(&mut self, requests: &[Request]) -> Result<(), Error> {
        self.passes.clear();
        for request in requests {
            let choice =
                Choice::among(&self.groups, &self.options.with_request(request.clone()), &self.cpus)?;
            if self._confinement.is_none() && choice.has_hardware() {
                let others =
                    affinity::allowed(gettid())?.iter().filter(|&cpu| !self.cpus.contains(cpu)).collect();
                self._confinement = Some(affinity::avoid(gettid(), others)?);
            }
            self.passes.push(match as_group(&choice) {
                Some(group) => (group, true),
                None => AllThreads::of_command(&choice, false).map(|_| (choice, false))?,
            });
        }
        Ok(())
    }

    /// Makes one pass without counters, if `refusal` allows that. It does not if hardware events were named.
    pub(super) fn do_without(&mut self, refusal: Error) -> Result<Selection, Error> {
        if refusal.kind() != ErrorKind::Unavailable {
            return Err(refusal);
        }
        let choice = Choice::without_counters(&self.options, &refusal)?;
        (self.passes, self._confinement) = (vec![(choice.clone(), false)], None);
        Ok(choice.selection)
    }

    /// Opens the hardware events of `pass` for the next child, in which the kernel starts them at `exec`. Also gives
    /// the settings for its regions.
    pub(super) fn open(&self, pass: usize) -> Result<(AllThreads, RunSettings), Error> {
        let (choice, is_grouped) = &self.passes[pass];
        Ok((
            AllThreads::of_command(choice, *is_grouped)?,
            RunSettings::new(choice.ring, choice.selection.clone()),
        ))
    }
}

impl Answering for AllThreads {
    fn answer(&mut self, question: Question, thread: ThreadId, _: bool) -> Result<Answer, Error> {
        match question {
            Question::BeginWork { with_events } => {
                if with_events {
                    // The inherited events go on counting a thread that gets none.
                    let _ = self.own.open(thread);
                }
                self.own.begin_work(thread);
            }
            Question::EndWork(_) => self.own.end_work(thread),
            Question::HasPinned(count) => self.own.give_way(thread, count)?,
            Question::Events => return Ok(Answer::Events(self.own.open(thread)?.to_vec())),
            Question::ProcessTotals => return self.totals_of(thread.process).map(Answer::Totals),
            Question::Uncore(_) => {
                return Err(Error::unavailable("`rawpmc run` counts nothing outside the cores"));
            }
        }
        Ok(Answer::Done)
    }

    fn leave(&mut self, process: Pid) {
        self.own.close(|thread| thread.process == process);
    }
}

/// The events of `choice`, if they get their counters as one group. Default events are left out, the last first,
/// until the others do. Branches join them if there is room for all.
pub(super) fn as_group(choice: &Choice) -> Option<Choice> {
    let mut group = choice.clone();
    // The trial is on one kind of core only. Events that were named have been planned for all.
    let fits_other_kinds = |group: &Choice| group.insists || group.kinds.len() < 2 || group.leaves_free(0);
    let fits = |group: &Choice| fits_other_kinds(group) && AllThreads::can_group(group);
    if let Some(wider) = (!choice.insists).then(|| choice.with_branches()).flatten().filter(fits) {
        return Some(wider);
    }
    while !fits(&group) {
        group.selection.events.pop().filter(|_| !choice.insists && group.has_hardware())?;
    }
    Some(group)
}

/// perf keeps off CPUs that are set up, if there are others.
fn usable_cpus() -> Result<CpuList, Error> {
    let (allowed, set_up) = (affinity::allowed(gettid())?, set_up_cpus());
    let others: CpuList = allowed.iter().filter(|&cpu| !set_up.contains(cpu)).collect();
    Ok(if others.is_empty() { allowed } else { others })
}

/// The CPUs to run on, and their events. That is all of `usable` if their kinds of core count the events
/// alike, and otherwise the first kind that has them. The performance cores come first.
fn cpus_that_count(
    groups: &[CoreGroup],
    options: &Options,
    usable: &CpuList,
    kinds: Kinds,
) -> Result<(CpuList, Selection), Error> {
    let on_all = Choice::among(groups, options, usable);
    let is_alike = on_all.as_ref().is_ok_and(|choice| !choice.kinds.iter().any(|kind| kind.is_passed_over()));
    let on_all = on_all.map(|choice| (usable.clone(), choice.selection));
    let in_reach = || groups.iter().filter(|group| group.has_any_of(usable));
    if in_reach().count() < 2 || is_alike && kinds == Kinds::Any {
        return on_all;
    }
    let on_one_kind = |group: &CoreGroup| {
        let cpus: CpuList = group.cpus.as_ref()?.iter().filter(|&cpu| usable.contains(cpu)).collect();
        let has_all = |choice: &Choice| choice.has_hardware() && !choice.kinds[0].is_passed_over();
        let mut selection = Choice::among(groups, options, &cpus).ok().filter(has_all)?.selection;
        selection.notes.push(format!(
            "the command was kept on CPUs {cpus}, since the kinds of core do not count these events alike; \
             `taskset` chooses another kind"
        ));
        Some((cpus, selection))
    };
    in_reach().find_map(on_one_kind).map_or(on_all, Ok)
}

/// The region of the whole command, with its hardware events and its verdict.
pub(super) fn total(events: &AllThreads, finished: &Finished, is_once: bool) -> Region {
    let preempted = (Verdict::Switched, Code::Switched.because("the command was preempted"));
    let mut sample = finished.sample.clone();
    sample.disturbances.extend((finished.command.usage.preemptions > 0).then_some(preempted));
    let mut total = region_of_one_call(TOTAL, &events.columns(), &events.selection.absent, &sample);
    // The library's cure is `rawpmc run`, whose passes were planned to fit.
    for reason in
        total.reasons.iter_mut().filter(|it| it.code == Code::Multiplexed && set_up_cpus().is_empty())
    {
        *reason = match is_once {
            true => Code::Multiplexed
                .because("the events took turns at the counters, so that one execution would do")
                .with_cure("no --once"),
            false => Code::Multiplexed
                .because("the events had to share the counters with others, perhaps the command's own")
                .with_cure(
                    "sudo rawpmc run -c CPU; a program with regions may need a newer rawpmc linked in",
                ),
        };
    }
    total
}
