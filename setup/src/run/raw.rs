//! Counting a command by the registers of the CPUs that it is pinned to.

use std::fs;
use std::time::Duration;

use nix::unistd::gettid;
use rawpmc::{Backend, Error, Ring, Verdict};
use rawpmc_linux::affinity::Confinement;
use rawpmc_linux::perf::Loan;
use rawpmc_linux::{affinity, probe};
use rawpmc_model::cpu_list::CpuList;
use rawpmc_model::event::{Event, Request, Selection, Software};
use rawpmc_model::events::select;
use rawpmc_model::names::TOTAL;
use rawpmc_model::reason::{Code, Reason};
use rawpmc_model::record::generation_path;
use rawpmc_model::report::{Region, Value};

use super::counting::Counting;
use super::options::Options;
use super::passes::{Core, split};
use super::quiet;
use super::straying::Watch;
use crate::child::Usage;
use crate::control::lease::Lease;
use crate::control::{self, Blueprints};
use crate::machine::{Host, Machine, kernel};

pub(super) struct Raw {
    lease: Lease<'static>,
    cpus: CpuList,
    whole: Selection,
    passes: Vec<Blueprints>,
    /// The pass that the registers are known to hold.
    programmed: Option<usize>,
    tallies: Vec<Tally>,
    /// Whether another task was seen on the CPUs.
    had_company: bool,
    keeping_off: Option<Confinement>,
    watch: Option<Watch>,
}

/// One CPU's counts since the start, in the order of its blueprint's counters.
struct Tally {
    cpu: usize,
    generation: Option<Vec<u8>>,
    last: Vec<u64>,
    sums: Vec<u64>,
    has_jumped: bool,
}

impl Raw {
    pub(super) fn new(cpus: CpuList, request: &Request, options: &Options) -> Result<Self, Error> {
        let cores = cores_of(&cpus)?;
        let mut whole = common_selection(request, &cores)?;
        let plan = |request: &Request| control::for_this_machine(&Host, &cpus, request, options.energy);
        let passes = split(request, &mut whole, &cores)?.iter().map(plan).collect::<Result<Vec<_>, _>>()?;
        let changes = quiet::changes(&Host, &passes[0], options)?;
        let lease = Lease::take(&Host, passes[0].clone(), options.readers()?, options.force)?;
        changes.iter().try_for_each(|change| lease.change(change))?;
        whole.notes.push(format!(
            "the total is all that CPU {cpus} did meanwhile. Clean means that the command never left it, \
             and that no other task was seen there"
        ));
        whole.notes.extend(quiet::notes(options));
        let (tallies, had_company, keeping_off, watch) = Default::default();
        Ok(Self { lease, cpus, whole, passes, programmed: Some(0), tallies, had_company, keeping_off, watch })
    }

    /// Whether user-mode counts have risen since the last reading, which this process cannot have caused.
    fn sees_another_task(&self) -> Result<bool, Error> {
        for tally in self.tallies.iter().filter(|_| self.keeping_off.is_some()) {
            let blueprint = &self.lease.blueprints()[&tally.cpu];
            let rings = blueprint
                .counters
                .iter()
                .map(|placed| blueprint.selection.events[placed.programmed.event].ring);
            let readings = self.lease.counts(tally.cpu)?.into_iter().zip(&tally.last);
            if rings.zip(readings).any(|(ring, (now, last))| ring == Ring::User && now != *last) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Why the counts are void, if they are.
    fn tampering(&self) -> Result<Option<Reason>, Error> {
        for Tally { cpu, generation, has_jumped, .. } in &self.tallies {
            let what = match self.lease.differences(*cpu)?.first() {
                _ if *generation != generation_of(*cpu) => "it was set up again or reset".into(),
                Some(difference) => difference.to_string(),
                None if *has_jumped => "a count was overwritten".into(),
                None => continue,
            };
            return Ok(Some(
                Code::SetUpChanged
                    .because(format_args!("the registers of CPU {cpu} were changed during the run: {what}"))
                    .with_cure("keep other counting tools off it"),
            ));
        }
        Ok(None)
    }

    /// Each event that every CPU counted, summed over them.
    fn values(&self) -> Vec<Value> {
        let counts_of = |tally: &'_ Tally| {
            let blueprint = &self.lease.blueprints()[&tally.cpu];
            let events =
                blueprint.counters.iter().map(|placed| &blueprint.selection.events[placed.programmed.event]);
            events.zip(tally.sums.clone()).collect::<Vec<_>>()
        };
        let all: Vec<_> = self.tallies.iter().map(counts_of).collect();
        let values = all[0].iter().filter_map(|(event, _)| {
            let counts = all.iter().map(|cpu| Some(cpu.iter().find(|(own, _)| own.name == event.name)?.1));
            counts.sum::<Option<u64>>().map(|sum| Value::single(&event.name, &event.label, sum, sum))
        });
        values.collect()
    }
}

fn generation_of(cpu: usize) -> Option<Vec<u8>> {
    fs::read(generation_path(cpu)).ok()
}

/// One for each of `cpus`.
fn cores_of(cpus: &CpuList) -> Result<Vec<Core>, Error> {
    kernel::require_online(&Host, cpus)?;
    let view = kernel::view(&Host);
    let core = |cpu| {
        let processor = Host.processor(cpu, &view)?;
        kernel::require_pmu(&Host, &processor, &view)?;
        Ok(Core { processor, taken: Vec::new() })
    };
    cpus.iter().map(core).collect()
}

/// What all of `cores` can count.
fn common_selection(request: &Request, cores: &[Core]) -> Result<Selection, Error> {
    let differs = Error::unavailable("the kinds of core among these CPUs count these events differently")
        .with_cure("-c with CPUs of one kind");
    let mut common = select(Some(&cores[0].processor), request)?;
    for pair in cores.windows(2).filter(|pair| pair[0].processor != pair[1].processor) {
        let other = select(Some(&pair[1].processor), request)?;
        if common.formulas != other.formulas {
            return Err(differs);
        }
        common.intersect(&other, &differs);
    }
    Ok(common)
}

impl Counting for Raw {
    fn backend(&self) -> Backend {
        Backend::Raw
    }

    fn whole(&self) -> &Selection {
        &self.whole
    }

    fn passes(&self) -> usize {
        self.passes.len()
    }

    fn cpus(&self) -> Option<&CpuList> {
        Some(&self.cpus)
    }

    // The command's regions read the same counters by themselves.
    fn prepare(&mut self, pass: usize) -> Result<Option<Loan>, Error> {
        if self.programmed != Some(pass) {
            self.lease.reprogram(self.passes[pass].clone())?;
            self.programmed = Some(pass);
        }
        self.keeping_off = affinity::avoid(gettid(), self.cpus.clone()).ok();
        Ok(None)
    }

    fn for_regions_alone(&self, _: usize) -> Option<Loan> {
        None
    }

    fn start(&mut self) -> Result<(), Error> {
        self.watch = Some(Watch::begin(&self.cpus));
        let tally = |cpu| {
            let (generation, last) = (generation_of(cpu), self.lease.counts(cpu)?);
            Ok(Tally { cpu, generation, sums: vec![0; last.len()], last, has_jumped: false })
        };
        self.tallies = self.cpus.iter().map(tally).collect::<Result<_, Error>>()?;
        self.had_company = self.sees_another_task()?;
        Ok(())
    }

    fn poll(&mut self) -> Result<(), Error> {
        for tally in &mut self.tallies {
            let counts = self.lease.counts(tally.cpu)?;
            for (index, placed) in self.lease.blueprints()[&tally.cpu].counters.iter().enumerate() {
                let mask = u64::MAX >> (64 - placed.programmed.width);
                let increase = counts[index].wrapping_sub(tally.last[index]) & mask;
                // No counter goes half way round between two polls.
                tally.has_jumped |= increase > mask / 2;
                tally.sums[index] += increase;
            }
            tally.last = counts;
        }
        Ok(())
    }

    fn stop(&mut self, usage: &Usage, last_cpus: Option<&CpuList>) -> Result<Region, Error> {
        self.poll()?;
        let had_company = self.had_company || self.sees_another_task()?;
        let mut total = Region {
            cpu: self.cpus.iter().next().filter(|_| self.cpus.len() == 1),
            values: self.values(),
            ..Region::single(TOTAL, Verdict::Clean, None)
        };
        // The last switch of a process, as it ends, may already have been counted.
        if usage.preemptions > 0 || usage.sleeps > 1 {
            total.downgrade(
                Verdict::Switched,
                &Code::Switched.because("the command left its CPU for a while"),
            );
        } else if had_company {
            total
                .downgrade(Verdict::Switched, &Code::Switched.because("another task was running on the CPU"));
        }
        if self.keeping_off.take().is_none() {
            total.downgrade(Verdict::Switched, &Code::Switched.because("rawpmc had no other CPU to wait on"));
        }
        let count = |event: &Event| Some(total.value(&event.name)?.total);
        if let Some(doubt) =
            probe::first_doubt(self.whole.events.iter().filter_map(|it| Some((it, count(it)?))))
        {
            total.downgrade(Verdict::Unchecked, doubt.reason());
        }
        let used = Duration::from_nanos(usage.count(Software::TaskClock));
        if let Some(reason) = self.watch.take().and_then(|watch| watch.objection(used, last_cpus)) {
            total.invalidate(&reason);
        }
        if let Some(reason) = self.tampering()? {
            total.invalidate(&reason);
            self.programmed = None;
        }
        Ok(total)
    }

    fn release(self: Box<Self>) -> Result<(), Error> {
        drop(self.keeping_off);
        self.lease.release()
    }
}
