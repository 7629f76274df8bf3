//! Counting one pass of a command, and making its total.

use std::ffi::OsString;

use indicatif::{ProgressBar, ProgressStyle};
use rawpmc_linux::affinity::RUN_CPUS;
use rawpmc_linux::energy::Totals;
use rawpmc_model::report::{Region, Value, Verdict};
use rawpmc_model::{Error, Event, Origin};

use super::launcher::{Finished, Launcher};
use super::perf;
use super::plan::{Method, Plan};
use super::task_check::TaskCheck;
use crate::child::{Ending, Launch};
use crate::user::User;

pub(super) struct Executor<'a> {
    pub(super) plan: Plan,
    pub(super) launcher: Launcher<'a>,
    /// The software events of the total. Regions count only the ones that were named.
    pub(super) software: Vec<Event>,
    pub(super) progress: ProgressBar,
}

/// What came of executing a command once.
pub(super) struct Execution {
    pub(super) total: Region,
    pub(super) ending: Ending,
    pub(super) energy: Option<Totals>,
    /// Whether the total is invalid for a reason that its regions cannot see for themselves.
    pub(super) spoils_regions: bool,
}

impl Executor<'_> {
    /// Executes `words`, and counts `pass` for the whole command and for its regions.
    pub(super) fn count(&mut self, words: &[OsString], pass: usize) -> anyhow::Result<Execution> {
        let Self { plan, launcher, .. } = self;
        let (mut total, finished, tasks) = match &mut plan.method {
            Method::Perf(passes) => {
                let (mut events, settings, mut descriptors) = passes.open(pass)?;
                if is_stranger(launcher.user)? {
                    // The command's regions then need passes of their own.
                    descriptors.clear();
                }
                let launch = launcher.prepare(words, Some(settings))?;
                let mut tasks = TaskCheck::for_perf(plan.backend);
                let finished = launcher.measure(&launch, &mut events, &mut tasks)?;
                (perf::total(&events, &finished), finished, tasks)
            }
            // The command gets no settings, because its regions read the same registers by themselves.
            Method::Raw(passes) => {
                let mut counters = passes.open(pass)?;
                let mut launch = Launch { cpus: plan.cpus.as_ref(), ..launcher.prepare(words, None)? };
                launch.environment.push((RUN_CPUS, Some(counters.cpus().to_string().into())));
                let mut tasks = TaskCheck::for_raw(&counters.cpus(), &plan.whole)?;
                let finished = launcher.measure(&launch, &mut counters, &mut tasks)?;
                (counters.total(&finished)?, finished, tasks)
            }
        };
        let Finished { energy, usage, ending, process, .. } = finished;
        let spoils_regions = total.is_invalid();
        tasks.judge(process, &usage, &mut total);
        if let Some(reason) = launcher.waiter.left_running() {
            total.downgrade(Verdict::Unchecked, &reason);
        }
        energy.iter().for_each(|energy| set_energy(&mut total, energy));
        if !total.is_invalid() {
            for event in &self.software {
                let Origin::Software(software) = event.source else { continue };
                let count = usage.count(software);
                total.values.push(Value::single(&event.name, &event.label, count, count));
            }
            total.push_times(usage.ticks, usage.ticks);
        }
        Ok(Execution { total, ending, energy, spoils_regions })
    }

    /// Executes `words`, and leaves the counters of `pass` to its regions. With `-c` they never need that.
    pub(super) fn count_regions(
        &mut self,
        words: &[OsString],
        pass: usize,
    ) -> anyhow::Result<Option<Ending>> {
        let Method::Perf(passes) = &self.plan.method else { return Ok(None) };
        let launch = self.launcher.prepare(words, Some(passes.for_regions_alone(pass)))?;
        self.launcher.execute(&launch).map(Some)
    }
}

/// Gives `total` this energy, in place of what it had.
pub(super) fn set_energy(total: &mut Region, energy: &Totals) {
    let (figures, absent) = energy.figures();
    let domains = || figures.iter().map(|it| &it.domain).chain(absent.iter().map(|it| &it.name));
    total.unavailable.retain(|earlier| domains().all(|domain| *domain != earlier.name));
    total.unavailable.extend(absent);
    total.energy = figures;
}

/// Whether the command's user is neither this process's nor the one who called `sudo`. Descriptors that
/// root has opened would let such a user count what `perf_event_paranoid` forbids, this process included.
fn is_stranger(user: Option<&User>) -> Result<bool, Error> {
    let Some(user) = user else { return Ok(false) };
    Ok(User::sudo_caller()?.is_none_or(|caller| caller.uid() != user.uid()))
}

/// The bar shows only on a terminal, and only between executions, since the command may write there too.
pub(super) fn progress_bar(executions: u64) -> ProgressBar {
    if executions < 2 {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left");
    ProgressBar::new(executions).with_style(style.expect("the template is well formed"))
}
