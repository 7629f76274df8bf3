//! One command: its runs, and the report that they make.

use std::ffi::OsString;
use std::mem;

use indexmap::{IndexMap, IndexSet};
use rawpmc_linux::energy::Totals;
use rawpmc_linux::perf::{core_groups, watchdog_counter};
use rawpmc_model::names::INSTRUCTIONS;
use rawpmc_model::report::combine::Recounts;
use rawpmc_model::report::text::plural;
use rawpmc_model::report::{Backend, Region, Report, TIME, TSC, Verdict};
use rawpmc_model::{Absent, Code, Formula, Ring};

use super::combine;
use super::executor::{Execution, Executor, set_energy};
use super::input::Replay;
use crate::child::Ending;

const PIPE: &str = "standard input is a pipe, so what one execution read the next did not get";

const DENIED: &str = "the command may not use perf, so calls that could not share the counters of the total \
                      have no counts; try: sudo sysctl kernel.perf_event_paranoid=2, or -c";

const PIN: &str = "pin each thread to one CPU, or -c with one CPU, or no -c";

pub(super) struct Subject<'a> {
    words: &'a [OsString],
    ignores_failure: bool,
    /// The last ending that was no success.
    pub(super) ending: Ending,
    /// Whether that ending, or the user, has cut the measurement short.
    pub(super) is_stopped: bool,
    runs: Vec<Vec<Region>>,
    /// For each run, the energy of the pass that gave it its time.
    energy: Vec<Totals>,
    recounts: Recounts,
    /// Whether the only run is one that was cut short.
    has_no_whole_run: bool,
    /// Whether the regions have shown that they cannot share the counters of the total.
    needs_own_passes: bool,
    /// Whether the regions' own passes have shown that the command may not use perf.
    is_denied_perf: bool,
    passes_with_instructions: usize,
    /// The back ends and rings of the processes that saved regions.
    settings: Vec<(Backend, Ring)>,
    formulas: IndexMap<String, Formula>,
    notes: IndexSet<String>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(words: &'a [OsString], ignores_failure: bool, formulas: &[Formula]) -> Self {
        Self {
            words,
            ignores_failure,
            ending: Ending::SUCCESS,
            is_stopped: false,
            runs: Vec::new(),
            energy: Vec::new(),
            recounts: Recounts::default(),
            has_no_whole_run: false,
            needs_own_passes: false,
            is_denied_perf: false,
            passes_with_instructions: 0,
            settings: Vec::new(),
            formulas: formulas.iter().map(|formula| (formula.name.clone(), formula.clone())).collect(),
            notes: IndexSet::new(),
        }
    }

    /// Executes the command once. The result is kept only if the command fails, so that there is one to show.
    pub(super) fn warm_up(&mut self, executor: &mut Executor<'_>) -> anyhow::Result<()> {
        let (totals, regions) = self.count(executor, 1)?;
        if self.is_stopped {
            self.keep(totals, &regions);
        }
        Ok(())
    }

    /// Makes every pass. A run that is cut short is kept only if it is the first.
    pub(super) fn run(&mut self, executor: &mut Executor<'_>) -> anyhow::Result<()> {
        let (totals, mut regions) = self.count(executor, executor.plan.passes)?;
        if self.needs_own_passes && !self.is_denied_perf && !self.is_stopped {
            regions = self.count_regions(executor)?.unwrap_or(regions);
        }
        if !self.is_stopped || self.runs.is_empty() {
            self.keep(totals, &regions);
        }
        Ok(())
    }

    /// Executes the first `passes`, and gives the total and the regions of each.
    fn count(
        &mut self,
        executor: &mut Executor<'_>,
        passes: usize,
    ) -> anyhow::Result<(Vec<Execution>, Passes)> {
        let (mut totals, mut regions) = (Vec::new(), Vec::new());
        while totals.len() < passes && self.may_go_on(executor)? {
            let execution = executor.progress.clone().suspend(|| executor.count(self.words, totals.len()))?;
            let (total, mut own) = (&execution.total, self.after_execution(executor, execution.ending)?);
            if execution.spoils_regions {
                // A counter that someone else has taken can look plausible from inside.
                own.iter_mut().for_each(|region| region.invalidate(&total.reasons[0]));
            }
            self.needs_own_passes |= own.iter().any(could_not_share);
            totals.push(execution);
            regions.push(own);
        }
        Ok((totals, regions))
    }

    /// Executes each pass again, with the counters left to the regions. `None` if that gave them no counts.
    fn count_regions(&mut self, executor: &mut Executor<'_>) -> anyhow::Result<Option<Passes>> {
        let mut regions = Vec::new();
        // The settings and notes so far are about figures that these passes replace.
        let earlier = (mem::take(&mut self.settings), mem::take(&mut self.notes));
        executor.progress.inc_length(executor.plan.passes as u64);
        while regions.len() < executor.plan.passes && self.may_go_on(executor)? {
            let progress = executor.progress.clone();
            let Some(ending) = progress.suspend(|| executor.count_regions(self.words, regions.len()))? else {
                break;
            };
            regions.push(self.after_execution(executor, ending)?);
        }
        self.is_denied_perf = matches!(self.settings[..], [(Backend::Clock, _)]);
        if self.is_denied_perf || regions.len() < executor.plan.passes {
            (self.settings, self.notes) = earlier;
            return Ok(None);
        }
        Ok(Some(regions))
    }

    fn may_go_on(&mut self, executor: &mut Executor<'_>) -> anyhow::Result<bool> {
        if let Some(signal) = executor.launcher.waiter.interruption()?.filter(|_| !self.is_stopped) {
            (self.ending, self.is_stopped) = (Ending::Signalled(signal), true);
        }
        Ok(!self.is_stopped)
    }

    /// Notes how the command ended, and gives the regions that it saved.
    fn after_execution(&mut self, executor: &Executor<'_>, ending: Ending) -> anyhow::Result<Vec<Region>> {
        executor.progress.inc(1);
        if ending != Ending::SUCCESS {
            self.ending = ending;
            self.is_stopped = !self.ignores_failure || matches!(ending, Ending::Signalled(_));
        }
        let (mut saved, mut is_partial) = (Vec::new(), false);
        for file in executor.launcher.exchange.collect()? {
            match file {
                Ok(file) => saved.push(file),
                Err(error) => {
                    is_partial = true;
                    _ = self.notes.insert(format!("the regions of a process are missing: {}", error.reason()))
                }
            }
        }
        for Report { backend, ring, notes, formulas, .. } in saved.iter().map(|file| &file.report) {
            if !self.settings.contains(&(*backend, *ring)) {
                self.settings.push((*backend, *ring));
            }
            self.notes.extend(notes.iter().cloned());
            for formula in formulas {
                self.formulas.entry(formula.name.clone()).or_insert_with(|| formula.clone());
            }
        }
        let mut regions = combine::processes(&saved)?;
        let missing =
            is_partial.then(|| Code::Incomplete.because("the calls of another process may be missing"));
        for reason in missing.into_iter().chain(executor.launcher.waiter.left_running()) {
            regions.iter_mut().for_each(|region| region.downgrade(Verdict::Unchecked, &reason));
        }
        Ok(regions)
    }

    fn keep(&mut self, executions: Vec<Execution>, regions: &Passes) {
        if executions.is_empty() {
            return;
        }
        self.has_no_whole_run = self.is_stopped;
        let first_valid = executions.iter().find(|execution| !execution.total.is_invalid());
        self.energy.extend(first_valid.and_then(|execution| execution.energy.clone()));
        let totals: Passes = executions.into_iter().map(|execution| vec![execution.total]).collect();
        self.passes_with_instructions = totals.iter().filter(|pass| pass[0].lists(INSTRUCTIONS)).count();
        self.recounts = Recounts::of(&totals, self.formulas.values());
        self.runs.push([&totals, regions].map(|passes| combine::passes(passes, &self.recounts)).concat());
    }

    /// `None` if the command never ran.
    pub(super) fn report(
        &self,
        executor: &Executor<'_>,
        ring: Ring,
        repeat: u32,
    ) -> anyhow::Result<Option<Report>> {
        if self.runs.is_empty() {
            return Ok(None);
        }
        let mut report = Report::new(executor.plan.backend, ring);
        report.machine = Some(rawpmc_linux::machine::current());
        report.command = Some(command_line(self.words));
        report.runs = self.runs.len() as u64;
        report.regions = combine::runs(&self.runs)?;
        // Runs that are each too short for RAPL may be long enough together.
        if let Some(energy) = Totals::sum(&self.energy) {
            set_energy(&mut report.regions[0], &energy);
        }
        self.explain_gaps(&mut report.regions[0], executor);
        for region in &mut report.regions {
            sort_values(region, executor);
            self.mark_failure(region);
            if executor.launcher.replay == Replay::Differs {
                region.downgrade(Verdict::Unchecked, &Code::PassesDisagree.because(PIPE).with_cure("< FILE"));
            }
        }
        report.notes = self.notes(executor, ring, repeat).into_iter().collect();
        report.formulas = self.formulas.values().map(|formula| self.recounts.applied_to(formula)).collect();
        Ok(Some(report))
    }

    /// Whole runs keep their verdicts, but a gate must learn of the failure from them too.
    fn mark_failure(&self, region: &mut Region) {
        let failed = |when| {
            Code::CommandFailed.because(format!("the command did not succeed{when}: it {}", self.ending))
        };
        if self.has_no_whole_run {
            region.downgrade(Verdict::Unchecked, &failed(""));
        } else if self.is_stopped {
            region.reasons.push(failed(" in a later run"));
        }
    }

    /// Gives a reason for each event that no pass has counted.
    fn explain_gaps(&self, total: &mut Region, executor: &Executor<'_>) {
        let reason = match (self.is_stopped, total.is_invalid()) {
            (true, _) => Code::NotMeasured.because("the command did not get as far as its pass"),
            (_, true) => Code::Invalid.because("the run is invalid"),
            _ if executor.plan.cpus.is_none() && is_watchdog_on() => Code::NoCounter
                .because("other events and the NMI watchdog need its counter")
                .with_cure("name it with -e, or -c CPU, or sudo sysctl kernel.nmi_watchdog=0"),
            _ => Code::NoCounter.because("other events need its counter").with_cure("name it with -e"),
        };
        let whole = &executor.plan.whole;
        let wanted =
            whole.events.iter().map(|event| Absent { name: event.name.clone(), reason: reason.clone() });
        for absent in wanted.chain(whole.absent.iter().cloned()) {
            if !total.lists(&absent.name) {
                total.unavailable.push(absent);
            }
        }
    }

    fn notes(&self, executor: &Executor<'_>, ring: Ring, repeat: u32) -> IndexSet<String> {
        let mut notes = IndexSet::new();
        let passes = executor.plan.passes;
        if self.ending != Ending::SUCCESS {
            let is_whole = !self.is_stopped || (repeat, passes) == (1, 1);
            notes.insert(match self.ending {
                ending if is_whole => format!("the command {ending}"),
                ending @ Ending::Exited(_) => {
                    format!("the command {ending}, so no more runs were made; try: --ignore-failure")
                }
                ending => format!(
                    "the command {ending}, with {} of {repeat} to report",
                    plural(self.runs.len() as u64, "run")
                ),
            });
        }
        if passes > 1 {
            let unchecked = match passes - self.passes_with_instructions {
                without if without > 0 && !self.is_stopped => {
                    format!("; {without} had no counter for instructions, by which passes are compared")
                }
                _ => String::new(),
            };
            notes.insert(format!("the events took {passes} passes of the command{unchecked}"));
        }
        if self.is_denied_perf {
            notes.insert(DENIED.into());
        } else if self.needs_own_passes && !self.is_stopped {
            notes.insert(
                "the regions could not share the counters of the total, so each pass was made again for them"
                    .into(),
            );
        }
        if executor.launcher.replay == Replay::Unknown {
            notes.insert(
                "standard input is a pipe, which cannot be replayed: if the command reads it, use < FILE"
                    .into(),
            );
        }
        for (backend, ring) in self.settings.iter().filter(|own| **own != (executor.plan.backend, ring)) {
            notes.insert(format!("regions were counted with back end {backend}, ring {ring}"));
        }
        notes.extend(executor.plan.whole.notes.iter().cloned());
        notes.extend(self.notes.iter().cloned());
        let has_clock = self.settings.iter().any(|(backend, _)| *backend == Backend::Clock);
        if let Some(cpus) = executor.plan.cpus.as_ref().filter(|cpus| cpus.len() > 1 && has_clock) {
            notes.insert(format!(
                "a region has no counts if its thread may move among CPUs {cpus}; try: {PIN}"
            ));
        }
        notes
    }
}

/// The regions of each pass.
type Passes = Vec<Vec<Region>>;

fn is_watchdog_on() -> bool {
    core_groups().iter().any(|group| watchdog_counter(group).is_some())
}

fn could_not_share(region: &Region) -> bool {
    let mut reasons = region.reasons.iter().chain(region.unavailable.iter().map(|absent| &absent.reason));
    reasons.any(|reason| reason.code == Code::RunHasCounters)
}

/// Sorts the values into the order in which they were asked for.
fn sort_values(region: &mut Region, executor: &Executor<'_>) {
    region.values.sort_by_cached_key(|value| {
        let place = executor.plan.whole.position(&value.name);
        (value.name == TSC, value.name == TIME, place.unwrap_or(usize::MAX))
    });
}

/// The words, quoted as a shell would need them.
fn command_line(words: &[OsString]) -> String {
    shell_words::join(words.iter().map(|word| word.to_string_lossy()))
}
