//! Counting one pass of a command, and making its total.

use std::ffi::OsString;

use indicatif::{ProgressBar, ProgressStyle};
use rawpmc_linux::affinity::RUN_CPUS;
use rawpmc_linux::energy::{SensorRequest, Sensors, Totals};
use rawpmc_linux::source::SharedCounters;
use rawpmc_linux::sys::clock::monotonic;
use rawpmc_linux::uncore::{Pmus, Uncore};
use rawpmc_linux::usage::Usage;
use rawpmc_model::report::{Region, Report, Value, Verdict};
use rawpmc_model::{CpuList, Error, Event, Origin, Software};
use rawpmc_read::sys::tsc;

use super::exchange::Exchange;
use super::input::Replay;
use super::kernel_events::KernelEvents;
use super::launcher::{Finished, Launcher, command_line};
use super::options::RunOptions;
use super::passes::Kinds;
use super::plan::{Method, Plan};
use super::recorded::Timeline;
use super::task_check::TaskCheck;
use super::{perf, simulated};
use crate::child::{Ending, Launch, Waiter};
use crate::control::{self, State};
use crate::machine::{Host, Machine};
use crate::timeline::Recording;
use crate::trace;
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

impl<'a> Executor<'a> {
    /// From here on a signal waits until the machine has been put back.
    pub(super) fn new(
        options: &RunOptions,
        user: Option<&'a User>,
        kinds: Kinds,
        discards_output: bool,
    ) -> anyhow::Result<Self> {
        let (wanted, outside_cores) = options.counting()?.split_uncore()?;
        let (waiter, exchange) = (Waiter::new()?, Exchange::new(user)?);
        if let Err(cause) = clear_leftovers() {
            Host.note(&cause.reason().to_string());
        }
        let mut plan = Plan::new(options, &wanted, kinds)?;
        // The plan may have taken CPUs offline, and the kernel has then chosen others to read the uncore.
        let uncore = (!outside_cores.is_empty()).then(|| Pmus::here().plan(&outside_cores)).transpose()?;
        let uncore = uncore.map(Uncore::open).inspect(|uncore| uncore.plan().extend(&mut plan.whole));
        // The first execution then serves to measure the TSC's frequency, if that must be measured.
        tsc::begin_measuring();
        // `package` is the socket of the first of the measured CPUs.
        let cpu = plan.cpus.as_ref().and_then(|cpus| cpus.iter().next());
        let energy = options.energy.then(|| Sensors::open(&SensorRequest { cpu, ..SensorRequest::MACHINE }));
        let launcher = Launcher {
            shared: SharedCounters { energy, uncore },
            tables: wanted.tables.clone(),
            input: None,
            replay: Replay::Same,
            timeline: None,
            discards_output,
            trace: options.trace.clone(),
            waiter,
            exchange,
            user,
        };
        Ok(Self {
            software: software_events(&plan, options.implies_software(&wanted)),
            plan,
            launcher,
            progress: ProgressBar::hidden(),
        })
    }

    /// Has `recording` decide when the counting is on, and gives it the intervals.
    pub(super) fn record(&mut self, recording: &'a mut Recording) {
        let Plan { backend, ring, whole, .. } = &self.plan;
        let (report, whole) = (Report::of_selection(*backend, *ring, whole), whole.clone());
        self.launcher.timeline = Some(Timeline { recording, report, whole, software: self.software.clone() });
    }

    /// Shows the progress of this many executions. The bar shows only on a terminal, and only between executions,
    /// since the command may write there too.
    pub(super) fn expect(&mut self, executions: u64) {
        let style = || ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left");
        self.progress = match executions {
            ..2 => ProgressBar::hidden(),
            _ => ProgressBar::new(executions).with_style(style().expect("the template is well formed")),
        };
    }

    /// Executes `words`, and counts `pass` for the whole command and for its regions.
    pub(super) fn count(&mut self, words: &[OsString], pass: usize) -> anyhow::Result<Execution> {
        let Self { plan, launcher, .. } = self;
        // A timeline counts these itself.
        let kernel_events =
            KernelEvents::open(if launcher.timeline.is_some() { &[] } else { &self.software })?;
        let began = monotonic();
        let (mut total, finished, tasks) = match &mut plan.method {
            Method::Perf(passes) => {
                let (mut events, settings) = passes.open(pass)?;
                let launch = launcher.prepare(words, Some(settings))?;
                let mut tasks = TaskCheck::for_perf(plan.backend);
                let finished = launcher.measure(launch, &mut events, &mut tasks)?;
                (perf::total(&events, &finished, plan.is_multiplexed), finished, tasks)
            }
            // The command gets no settings, because its regions read the same registers by themselves.
            Method::Raw(passes) => {
                let mut counters = passes.open(pass)?;
                let mut launch = Launch { cpus: plan.cpus.as_ref(), ..launcher.prepare(words, None)? };
                launch.environment.push((RUN_CPUS, Some(counters.cpus().to_string().into())));
                let mut tasks = TaskCheck::for_raw(&counters.cpus(), &plan.whole)?;
                let finished = launcher.measure(launch, &mut counters, &mut tasks)?;
                (counters.total(&finished)?, finished, tasks)
            }
            Method::Simulated(simulator) => {
                let (total, ending) = simulated::execute(simulator, launcher, words)?;
                return Ok(Execution { total, ending, energy: None, spoils_regions: false });
            }
        };
        let Finished { shared, command, software, .. } = finished;
        let spoils_regions = total.is_invalid();
        tasks.judge(&command, &mut total);
        if let Some(reason) = launcher.waiter.left_running() {
            total.downgrade(Verdict::Unchecked, &reason);
        }
        // On AMD the uncore may have a default event that the cores lack.
        total
            .unavailable
            .retain(|absent| launcher.shared.uncore.as_ref().is_none_or(|it| !it.plan().lists(&absent.name)));
        shared.energy.iter().for_each(|energy| set_energy(&mut total, energy));
        if !total.is_invalid() {
            let software = software.unwrap_or_else(|| accounted(&self.software, &command.usage));
            total.values.extend(software.values);
            total.unavailable.extend(software.unavailable);
            kernel_events.add_to(&mut total, &command);
            shared.uncore.iter().for_each(|uncore| uncore.add_to(&mut total));
            total.push_times(command.ticks, command.ticks);
        }
        if let Some(trace) = &launcher.trace {
            let (time, command) = (began..monotonic(), command_line(words));
            trace.add(trace::Execution { time, command, total: total.clone(), spoils_regions });
        }
        Ok(Execution { total, ending: command.ending, energy: shared.energy, spoils_regions })
    }
}

/// Those of `events` that the kernel's accounting has.
fn accounted(events: &[Event], usage: &Usage) -> Region {
    let value = |event: &Event| {
        let Origin::Software(software) = event.source else { return None };
        Some(Value::single(&event.name, &event.label, usage.count(software), usage.count(software)))
    };
    Region { values: events.iter().filter_map(value).collect(), ..Region::default() }
}

/// Gives `total` this energy, in place of what it had.
pub(super) fn set_energy(total: &mut Region, energy: &Totals) {
    let (figures, absent) = energy.figures();
    let domains = || figures.iter().map(|it| &it.domain).chain(absent.iter().map(|it| &it.name));
    total.unavailable.retain(|earlier| domains().all(|domain| *domain != earlier.name));
    total.unavailable.extend(absent);
    total.energy = figures;
}

/// Releases the CPUs of a `run` that was killed.
pub(super) fn clear_leftovers() -> Result<(), Error> {
    let all = control::status(&Host, None)?.cpus.into_iter();
    let left: CpuList =
        all.filter(|status| status.state == State::Abandoned).map(|status| status.cpu).collect();
    if left.is_empty() {
        return Ok(());
    }
    if !Host.is_root() {
        let cause = format!("a `rawpmc run` was killed before it released CPU {left}");
        return Err(Error::unavailable(cause).with_cure("sudo rawpmc reset"));
    }
    Host.note(&format!("undoing what an unfinished `rawpmc run` changed on CPU {left}"));
    control::reset(&Host, Some(&left), false).map(drop)
}

/// The software events that were named, or all if they `are_implied`. They cost the total nothing.
fn software_events(plan: &Plan, are_implied: bool) -> Vec<Event> {
    if are_implied {
        return Software::ALL.map(Software::event).into();
    }
    plan.whole.events.iter().filter(|event| !event.is_hardware()).cloned().collect()
}
