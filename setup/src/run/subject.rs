//! One command: its runs, and the report that they make.

use std::ffi::OsString;

use indexmap::{IndexMap, IndexSet};
use rawpmc_linux::energy::Totals;
use rawpmc_model::names::INSTRUCTIONS;
use rawpmc_model::report::text::plural;
use rawpmc_model::report::{Backend, Region, Report, TIME, TSC, Value, Verdict};
use rawpmc_model::{Absent, Code, Formula, Ring};

use super::combine;
use super::executor::{Execution, Executor, set_energy};
use super::input::Replay;
use super::launcher::command_line;
use super::plan::Method;
use crate::child::Ending;

const PIPE: &str = "standard input is a pipe, so what one execution read the next did not get";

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
    /// How often the command has been executed, warm-ups included.
    executions: u64,
    /// Whether the only run is one that was cut short.
    has_no_whole_run: bool,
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
            executions: 0,
            has_no_whole_run: false,
            passes_with_instructions: 0,
            settings: Vec::new(),
            formulas: formulas.iter().map(|formula| (formula.name.clone(), formula.clone())).collect(),
            notes: IndexSet::new(),
        }
    }

    /// Executes the command once. The result is kept only if the command fails, so that there is one to show.
    pub(super) fn warm_up(&mut self, executor: &mut Executor<'_>) -> anyhow::Result<()> {
        let trace = executor.launcher.trace.take();
        let (totals, regions) = self.count(executor, 1)?;
        executor.launcher.trace = trace;
        if self.is_stopped {
            self.keep(totals, &regions);
        } else if let Some(timeline) = &mut executor.launcher.timeline {
            timeline.recording.forget_times();
        }
        Ok(())
    }

    /// Makes every pass. A run that is cut short is kept only if it is the first.
    pub(super) fn run(&mut self, executor: &mut Executor<'_>) -> anyhow::Result<()> {
        let (totals, regions) = self.count(executor, executor.plan.passes)?;
        if !self.is_stopped || self.runs.is_empty() {
            self.keep(totals, &regions);
        }
        Ok(())
    }

    /// Makes every pass and keeps none. Each has its total, and then its regions.
    pub(super) fn passes(&mut self, executor: &mut Executor<'_>) -> anyhow::Result<Passes> {
        let (totals, regions) = self.count(executor, executor.plan.passes)?;
        self.has_no_whole_run = self.is_stopped;
        Ok(totals.into_iter().zip(regions).map(|(it, regions)| [vec![it.total], regions].concat()).collect())
    }

    /// Executes the first `passes`, and gives the total and the regions of each.
    fn count(
        &mut self,
        executor: &mut Executor<'_>,
        passes: usize,
    ) -> anyhow::Result<(Vec<Execution>, Passes)> {
        let (mut totals, mut regions) = (Vec::new(), Vec::new());
        while totals.len() < passes && self.may_go_on(executor)? {
            let mut execution =
                executor.progress.clone().suspend(|| executor.count(self.words, totals.len()))?;
            let (total, mut own) = (&execution.total, self.after_execution(executor, execution.ending)?);
            if execution.spoils_regions {
                // A counter that someone else has taken can look plausible from inside.
                own.iter_mut().for_each(|region| region.invalidate(&total.reasons[0]));
            }
            withhold_contradicted(&mut execution.total, &own);
            totals.push(execution);
            regions.push(own);
        }
        Ok((totals, regions))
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
        self.executions += 1;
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
        if let Method::Simulated(simulator) = &executor.plan.method {
            saved.iter_mut().for_each(|file| simulator.complete(&mut file.report));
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
        self.runs.push([&totals, regions].map(|passes| combine::passes(passes)).concat());
    }

    /// `None` if the command never ran.
    pub(super) fn report(&self, executor: &Executor<'_>, repeat: u32) -> anyhow::Result<Option<Report>> {
        if self.runs.is_empty() {
            return Ok(None);
        }
        let mut regions = combine::runs(&self.runs)?;
        // Runs that are each too short for RAPL may be long enough together.
        if let Some(energy) = Totals::sum(&self.energy) {
            set_energy(&mut regions[0], &energy);
        }
        self.explain_gaps(&mut regions[0], executor);
        regions.iter_mut().for_each(|region| sort_values(region, executor));
        let mut report = Report { runs: self.runs.len() as u64, ..self.report_of(regions, executor) };
        report.notes.splice(..0, self.notes_on_runs(executor.plan.passes, repeat));
        Ok(Some(report))
    }

    /// A report of this command with these regions.
    pub(super) fn report_of(&self, mut regions: Vec<Region>, executor: &Executor<'_>) -> Report {
        for region in &mut regions {
            self.mark_failure(region);
            if executor.launcher.replay == Replay::Differs {
                region.downgrade(Verdict::Unchecked, &Code::PassesDisagree.because(PIPE).with_cure("< FILE"));
            }
        }
        Report {
            machine: Some(rawpmc_linux::machine::current()),
            command: Some(command_line(self.words)),
            executions: Some(self.executions),
            notes: self.notes(executor).into_iter().collect(),
            formulas: self.formulas.values().cloned().collect(),
            regions,
            ..Report::new(executor.plan.backend, executor.plan.ring)
        }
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
            _ if executor.plan.cores.iter().any(|core| !core.taken.is_empty()) => Code::NoCounter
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

    fn notes_on_runs(&self, passes: usize, repeat: u32) -> Vec<String> {
        let mut notes = Vec::new();
        if self.ending != Ending::SUCCESS {
            let is_whole = !self.is_stopped || (repeat, passes) == (1, 1);
            notes.push(match self.ending {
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
            notes.push(format!("the events took {passes} passes of the command{unchecked}"));
        }
        notes
    }

    fn notes(&self, executor: &Executor<'_>) -> IndexSet<String> {
        let mut notes = IndexSet::new();
        if executor.launcher.replay == Replay::Unknown {
            notes.insert(
                "standard input is a pipe, which cannot be replayed: if the command reads it, use < FILE"
                    .into(),
            );
        }
        for (backend, ring) in
            self.settings.iter().filter(|own| **own != (executor.plan.backend, executor.plan.ring))
        {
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

/// Takes an estimate out of `total` if a region alone has counted more.
fn withhold_contradicted(total: &mut Region, regions: &[Region]) {
    let is_contradicted = |estimate: &mut Value| {
        let mut counted = regions.iter().filter_map(|region| region.value(&estimate.name));
        estimate.estimated && counted.any(|part| !part.estimated && part.total > estimate.total)
    };
    let reason = Code::NoCounter.because("the command's own events had the counters");
    let withheld =
        total.values.extract_if(.., is_contradicted).map(|it| Absent::new(&it.name, reason.clone()));
    total.unavailable.extend(withheld);
}

/// Sorts the values into the order in which they were asked for.
fn sort_values(region: &mut Region, executor: &Executor<'_>) {
    region.values.sort_by_cached_key(|value| {
        let place = executor.plan.whole.position(&value.name);
        (value.name == TSC, value.name == TIME, place.unwrap_or(usize::MAX))
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_estimate_that_is_less_than_a_regions_exact_count_is_withheld() {
        let region = |estimated, counts: [u64; 2]| {
            let value = |(name, count)| Value { estimated, ..Value::single(name, name, count, count) };
            Region { values: ["a", "b"].into_iter().zip(counts).map(value).collect(), ..Region::default() }
        };
        let mut total = region(true, [300, 700]);
        withhold_contradicted(&mut total, &[region(false, [600, 600]), region(true, [900, 900])]);
        assert!(total.value("a").is_none() && total.why_absent("a").is_some());
        assert_eq!(total.value("b").unwrap().total, 700);
    }
}
