//! The counters of the CPUs of `run -c` as a [`Source`], read through their MSRs.

use std::fs;
use std::time::Duration;

use nix::unistd::gettid;
use rawpmc_linux::affinity::{self, Confinement};
use rawpmc_linux::all_threads::ThreadId;
use rawpmc_linux::all_threads::link::Question;
use rawpmc_linux::perf::Count;
use rawpmc_linux::source::{Column, Extent, Sample, Source, region_of_one_call};
use rawpmc_model::names::TOTAL;
use rawpmc_model::record::generation_path;
use rawpmc_model::report::{Region, Verdict};
use rawpmc_model::{Code, CpuList, Error, Event, Reason, Ring, Software};

use super::launcher::Finished;
use super::server::{Answer, Answering};
use super::straying::StrayingCheck;
use crate::child::Ended;
use crate::control::lease::Lease;

/// The counters of one execution.
pub(super) struct MsrSet<'a> {
    lease: &'a Lease<'static>,
    /// The index of the pass whose events are programmed. It becomes `None` if someone else changes the
    /// registers.
    programmed: &'a mut Option<usize>,
    cpus: Vec<CpuCounts>,
    /// Keeps this thread off the measured CPUs. It is `None` if the thread may run on no other CPU.
    keeping_off: Option<Confinement>,
    straying: Option<StrayingCheck>,
    /// Whether another task was running on the CPUs at the first snapshot.
    saw_other_task: bool,
    /// The first failure to read a register.
    failure: Option<Error>,
}

struct CpuCounts {
    cpu: usize,
    generation: Option<Vec<u8>>,
    counters: Vec<WrappingCounter>,
}

struct WrappingCounter {
    event: Event,
    mask: u64,
    /// The register's value at the last snapshot.
    last: Option<u64>,
    /// The increase since the first snapshot, less the library's own work.
    total: u64,
    /// The total when the library began work that is to be left out.
    before_work: Option<u64>,
    has_jumped: bool,
}

impl<'a> MsrSet<'a> {
    pub(super) fn new(lease: &'a Lease<'static>, programmed: &'a mut Option<usize>) -> Self {
        let cpus = lease.blueprints().iter().map(|(&cpu, blueprint)| {
            let counters = blueprint.counters.iter().map(|placed| WrappingCounter {
                event: blueprint.selection.events[placed.programmed.event].clone(),
                mask: u64::MAX >> (64 - placed.programmed.width),
                last: None,
                total: 0,
                before_work: None,
                has_jumped: false,
            });
            CpuCounts { cpu, generation: generation_of(cpu), counters: counters.collect() }
        });
        let keeping_off = affinity::avoid(gettid(), lease.blueprints().keys().copied().collect()).ok();
        Self {
            lease,
            programmed,
            cpus: cpus.collect(),
            keeping_off,
            straying: None,
            saw_other_task: false,
            failure: None,
        }
    }

    pub(super) fn cpus(&self) -> CpuList {
        self.cpus.iter().map(|it| it.cpu).collect()
    }

    /// The region of the whole command, with its hardware events and its verdict.
    pub(super) fn total(mut self, finished: &Finished) -> Result<Region, Error> {
        self.failure.take().map_or(Ok(()), Err)?;
        let saw_other_task = self.saw_other_task || self.sees_other_task()?;
        let Ended { usage, last_cpus, .. } = &finished.command;
        let mut sample = finished.sample.clone();
        let mut switched =
            |code: Code, cause| sample.disturbances.push((Verdict::Switched, code.because(cause)));
        // One voluntary switch is allowed, since the kernel's count may include the one at the process's
        // exit.
        if usage.preemptions > 0 || usage.sleeps > 1 {
            switched(Code::Switched, "the command left its CPU for a while");
        } else if saw_other_task {
            switched(Code::SharedCpu, "another task was running on the CPU");
        }
        if self.keeping_off.is_none() {
            switched(Code::SharedCpu, "rawpmc had no other CPU to wait on");
        }
        let mut total = region_of_one_call(TOTAL, &self.columns(), &[], &sample);
        let used = Duration::from_nanos(usage.count(Software::TaskClock));
        if let Some(reason) = self.straying.as_ref().and_then(|it| it.objection(used, last_cpus.as_ref())) {
            total.invalidate(&reason);
        }
        if let Some(reason) = self.tampering()? {
            total.invalidate(&reason);
            *self.programmed = None;
        }
        Ok(total)
    }

    /// Adds each register's increase since the last snapshot to its total.
    fn update(&mut self) -> Result<(), Error> {
        let is_first = self.straying.is_none();
        if is_first {
            self.straying = Some(StrayingCheck::begin(&self.cpus()));
        }
        for CpuCounts { cpu, counters, .. } in &mut self.cpus {
            for (counter, value) in counters.iter_mut().zip(self.lease.counts(*cpu)?) {
                let increase =
                    counter.last.replace(value).map_or(0, |last| value.wrapping_sub(last) & counter.mask);
                // No counter goes half way round between two snapshots.
                counter.has_jumped |= increase > counter.mask / 2;
                counter.total += increase;
            }
        }
        self.saw_other_task |= is_first && self.sees_other_task()?;
        Ok(())
    }

    /// The events that every CPU counts, each with its sum over the CPUs.
    fn sums(&self) -> impl Iterator<Item = (&Event, u64)> {
        self.cpus[0].counters.iter().filter_map(|WrappingCounter { event, .. }| {
            // The library's work is taken off when it ends, and a sum must never fall.
            let so_far = |counter: &WrappingCounter| counter.before_work.unwrap_or(counter.total);
            let on = |cpu: &CpuCounts| cpu.counters.iter().find(|it| it.event.name == event.name).map(so_far);
            Some((event, self.cpus.iter().map(on).sum::<Option<u64>>()?))
        })
    }

    /// Whether user-mode counts have risen since the last snapshot, which this process cannot have caused.
    fn sees_other_task(&self) -> Result<bool, Error> {
        for CpuCounts { cpu, counters, .. } in self.cpus.iter().filter(|_| self.keeping_off.is_some()) {
            let mut values = counters.iter().zip(self.lease.counts(*cpu)?);
            if values.any(|(counter, now)| counter.event.ring == Ring::User && counter.last != Some(now)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// How someone else has changed the registers, if anyone has.
    fn tampering(&self) -> Result<Option<Reason>, Error> {
        for CpuCounts { cpu, generation, counters } in &self.cpus {
            let what = match self.lease.differences(*cpu)?.first() {
                _ if *generation != generation_of(*cpu) => "it was set up again or reset".into(),
                Some(difference) => difference.to_string(),
                None if counters.iter().any(|it| it.has_jumped) => "a count was overwritten".into(),
                None => continue,
            };
            let cause = format!("the registers of CPU {cpu} were changed during the run: {what}");
            return Ok(Some(Code::SetUpChanged.because(cause).with_cure("keep other counting tools off it")));
        }
        Ok(None)
    }
}

impl Source for MsrSet<'_> {
    type Snapshot = Vec<u64>;

    fn columns(&self) -> Vec<Column> {
        let extent = Extent::Cpus(self.cpus());
        self.sums().map(|(event, _)| Column { event: event.clone(), extent: extent.clone() }).collect()
    }

    fn empty_snapshot(&self) -> Vec<u64> {
        Vec::new()
    }

    fn take_snapshot(&mut self, into: &mut Vec<u64>) {
        self.failure = self.failure.take().or_else(|| self.update().err());
        *into = self.sums().map(|(_, sum)| sum).collect();
    }

    fn between(&self, start: &Vec<u64>, end: &Vec<u64>) -> Sample {
        let count =
            |(start, end)| if self.failure.is_none() { Count::Exact(end - start) } else { Count::Missing };
        Sample { counts: start.iter().zip(end).map(count).collect(), ..Sample::default() }
    }

    /// This is often enough to see every wrap. Each snapshot interrupts the measured CPUs.
    fn longest_gap(&self) -> Option<Duration> {
        Some(Duration::from_secs(1))
    }
}

impl Answering for MsrSet<'_> {
    /// The registers count every thread of their CPU. So the library's work can be told from the program's only
    /// while the command has one thread.
    fn answer(&mut self, question: Question, _: ThreadId, is_alone: bool) -> Result<Answer, Error> {
        let is_beginning = match question {
            Question::BeginWork { .. } => true,
            Question::EndWork(_) => false,
            _ => return Err(Error::unavailable("`rawpmc run -c` opens no perf events")),
        };
        if is_alone {
            self.failure = self.failure.take().or_else(|| self.update().err());
        }
        for counter in self.cpus.iter_mut().flat_map(|cpu| &mut cpu.counters) {
            let before = counter.before_work.take().filter(|_| is_alone && !is_beginning);
            counter.total = before.unwrap_or(counter.total);
            counter.before_work = (is_alone && is_beginning).then_some(counter.total);
        }
        Ok(Answer::Done)
    }
}

fn generation_of(cpu: usize) -> Option<Vec<u8>> {
    fs::read(generation_path(cpu)).ok()
}
