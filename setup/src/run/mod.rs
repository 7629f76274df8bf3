//! Measuring whole commands.
//!
//! An *execution* starts the command once. A *pass* is a set of events that fit the counters together,
//! and a *run* is one execution for each pass.

mod combine;
mod exchange;
mod executor;
mod input;
mod isolation;
mod launcher;
mod more;
mod msr_set;
mod options;
mod other_tasks;
mod passes;
mod perf;
mod plan;
mod raw;
mod straying;
mod subject;
mod task_check;

use std::ffi::OsString;
use std::ops::Range;
use std::time::Instant;

use rawpmc_linux::energy::{SensorRequest, Sensors};
use rawpmc_linux::options::Options;
use rawpmc_model::report::Report;
use rawpmc_model::{CpuList, Error, Event, Software};
use rawpmc_read::sys::tsc;

use self::exchange::Exchange;
use self::executor::Executor;
use self::input::Replay;
use self::launcher::Launcher;
pub(crate) use self::more::MoreRuns;
pub(crate) use self::options::RunOptions;
use self::plan::Plan;
use self::subject::Subject;
use crate::child::{Ending, Waiter};
use crate::control::{self, State};
use crate::machine::{Host, Machine};
use crate::user::User;

/// What came of one command.
pub(crate) struct Measured {
    /// `None` if it never ran.
    pub(crate) report: Option<Report>,
    pub(crate) ending: Ending,
    /// Whether `ending` cut the measurement short, for all commands.
    pub(crate) is_stopped: bool,
}

/// Measures `commands` with their runs interleaved. Of several, the standard output is discarded.
/// With `more`, runs are added while they are needed.
pub(crate) fn measure(
    commands: &[&[OsString]],
    options: &RunOptions,
    user: Option<&User>,
    more: Option<MoreRuns<'_>>,
) -> anyhow::Result<Vec<Measured>> {
    let wanted = options.counting()?;
    let (warm_up, mut repeat) = (options.warm_up.unwrap_or(0), options.repeat.unwrap_or(1));
    // From here on a signal waits until the machine has been put back.
    let waiter = Waiter::new()?;
    let exchange = Exchange::new(user)?;
    if let Err(cause) = clear_leftovers() {
        Host.note(&cause.reason().to_string());
    }
    let plan = Plan::new(options, &wanted)?;
    // Measuring the TSC's frequency may sleep, which must not happen in an execution.
    tsc::hertz();
    more.inspect(|more| more.announce(warm_up, repeat, plan.passes));
    let executions = (u64::from(warm_up) + u64::from(repeat) * plan.passes as u64) * commands.len() as u64;
    // `package` is the socket of the first of the measured CPUs.
    let cpu = plan.cpus.as_ref().and_then(|cpus| cpus.iter().next());
    let launcher = Launcher {
        sensors: options.energy.then(|| Sensors::open(&SensorRequest { cpu, ..SensorRequest::MACHINE })),
        tables: wanted.tables.clone(),
        discards_output: commands.len() > 1,
        input: None,
        replay: Replay::Same,
        waiter,
        exchange,
        user,
    };
    let (software, progress) = (software_events(&plan, &wanted), executor::progress_bar(executions));
    let mut executor = Executor { plan, launcher, software, progress };
    let subject = |words| Subject::new(words, options.ignore_failure, &executor.plan.whole.formulas);
    let mut subjects: Vec<_> = commands.iter().copied().map(subject).collect();
    let mut make_runs = || -> anyhow::Result<()> {
        let start = Instant::now();
        take_turns(&mut executor, &mut subjects, warm_up, 0..warm_up + repeat)?;
        while let Some(more) = more.filter(|_| subjects.iter().all(|subject| !subject.is_stopped)) {
            let added = more.allowed(repeat, start.elapsed());
            let report =
                |subject: &Subject<'_>| subject.report(&executor, wanted.request().ring, repeat).transpose();
            if added == 0 || !(more.are_needed)(subjects.iter().filter_map(report).collect::<Result<_, _>>()?)
            {
                break;
            }
            executor.progress.inc_length(u64::from(added) * (executor.plan.passes * subjects.len()) as u64);
            take_turns(&mut executor, &mut subjects, warm_up, warm_up + repeat..warm_up + repeat + added)?;
            repeat += added;
        }
        Ok(())
    };
    let outcome = make_runs();
    executor.progress.finish_and_clear();
    outcome?;

    let measured = |subject: &Subject<'_>| {
        let (ending, is_stopped) = (subject.ending, subject.is_stopped);
        Ok(Measured { report: subject.report(&executor, wanted.request().ring, repeat)?, ending, is_stopped })
    };
    subjects.iter().map(measured).collect()
}

/// Every other round goes backwards, so that neither a drift nor going first favours one command.
fn take_turns(
    executor: &mut Executor<'_>,
    subjects: &mut [Subject<'_>],
    warm_up: u32,
    rounds: Range<u32>,
) -> anyhow::Result<()> {
    for round in rounds {
        executor.progress.set_message(if round < warm_up { "Warming up" } else { "Measuring" });
        for turn in 0..subjects.len() {
            let subject = &mut subjects[if round % 2 == 0 { turn } else { subjects.len() - 1 - turn }];
            if round < warm_up {
                subject.warm_up(executor)?
            } else {
                subject.run(executor)?
            }
            if subject.is_stopped {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Releases the CPUs of a `run` that was killed.
fn clear_leftovers() -> Result<(), Error> {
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

/// The software events that were named. If no event was, it is all of them, because they cost nothing.
fn software_events(plan: &Plan, wanted: &Options) -> Vec<Event> {
    if !wanted.names_events() {
        return Software::ALL.map(Software::event).into();
    }
    plan.whole.events.iter().filter(|event| !event.is_hardware()).cloned().collect()
}
