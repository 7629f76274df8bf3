//! Measuring whole commands.
//!
//! An *execution* starts the command once. A *pass* is a set of events that fit the counters together,
//! and a *run* is one execution for each pass.

mod attach;
pub(crate) mod combine;
mod detail;
mod exchange;
mod executor;
mod in_order;
mod input;
mod isolation;
mod kernel_events;
mod launcher;
mod more;
mod msr_set;
mod options;
mod other_tasks;
mod passes;
mod perf;
mod plan;
mod raw;
mod recorded;
mod server;
mod session;
mod set_up;
mod simulated;
mod straying;
mod subject;
mod task_check;

use std::ffi::OsString;
use std::ops::Range;
use std::time::Instant;

use nix::unistd::gettid;
use rawpmc_linux::affinity;
use rawpmc_model::report::Report;
use rawpmc_model::{CpuList, Error};

pub(crate) use self::attach::{AttachOptions, Attachment};
use self::executor::Executor;
pub(crate) use self::in_order::measure_in_order;
pub(crate) use self::launcher::command_line;
pub(crate) use self::more::MoreRuns;
pub(crate) use self::options::RunOptions;
use self::passes::Kinds;
use self::plan::Plan;
pub(crate) use self::session::{Round, Session};
pub(crate) use self::set_up::SetUp;
use self::subject::Subject;
use crate::child::Ending;
use crate::machine::{Host, Machine};
use crate::output::tell;
use crate::timeline::Recording;
use crate::user::User;

/// What came of one command.
pub(crate) struct Measured {
    /// `None` if it never ran.
    pub(crate) report: Option<Report>,
    pub(crate) ending: Ending,
    /// Whether `ending` cut the measurement short, for all commands.
    pub(crate) is_stopped: bool,
}

impl Measured {
    /// Prints why an output could not be written. The exit status then says so too, unless the command has failed.
    pub(crate) fn fail(&mut self, error: Error) {
        tell(format_args!("error: {error}"));
        if self.ending == Ending::SUCCESS {
            self.ending = Ending::Exited(1);
        }
    }
}

/// The CPUs that [`measure`] would give a command. It fails as that would if the events cannot be counted.
pub(crate) fn cpus_for(options: &RunOptions) -> Result<CpuList, Error> {
    let plan = Plan::new(options, &options.counting()?, Kinds::Any)?;
    plan.cpus.clone().map_or_else(|| affinity::allowed(gettid()), Ok)
}

/// Measures `commands` with their runs interleaved. Of several, the standard output is discarded.
/// With `more`, runs are added while they are needed.
pub(crate) fn measure(
    commands: &[&[OsString]],
    options: &RunOptions,
    user: Option<&User>,
    more: Option<MoreRuns<'_>>,
) -> anyhow::Result<Vec<Measured>> {
    measure_with(Executor::new(options, user, Kinds::Any, commands.len() > 1)?, commands, options, more)
}

/// Measures `command` as `recording` says. Its events take turns if need be, since another execution would have
/// another timeline.
pub(crate) fn record(
    command: &[OsString],
    options: &RunOptions,
    user: Option<&User>,
    recording: &mut Recording,
) -> anyhow::Result<Measured> {
    let mut options = options.clone();
    options.once = true;
    let mut executor = Executor::new(&options, user, Kinds::Any, false)?;
    executor.record(recording);
    Ok(measure_with(executor, &[command], &options, None)?.remove(0))
}

fn measure_with(
    mut executor: Executor<'_>,
    commands: &[&[OsString]],
    options: &RunOptions,
    more: Option<MoreRuns<'_>>,
) -> anyhow::Result<Vec<Measured>> {
    let (warm_up, mut repeat) = (options.warm_up.unwrap_or(0), options.repeat.unwrap_or(1));
    let passes = executor.plan.passes;
    announce_passes(&executor, options);
    more.inspect(|more| more.announce(warm_up, repeat, passes));
    executor.expect((u64::from(warm_up) + u64::from(repeat) * passes as u64) * commands.len() as u64);
    let subject = |words| Subject::new(words, options.ignore_failure, &executor.plan.whole.formulas);
    let mut subjects: Vec<_> = commands.iter().copied().map(subject).collect();
    let mut make_runs = || -> anyhow::Result<()> {
        let start = Instant::now();
        take_turns(&mut executor, &mut subjects, warm_up, 0..warm_up + repeat)?;
        while let Some(more) = more.filter(|_| subjects.iter().all(|subject| !subject.is_stopped)) {
            let added = more.allowed(repeat, start.elapsed());
            let report = |subject: &Subject<'_>| subject.report(&executor, repeat).transpose();
            if added == 0 || !(more.are_needed)(subjects.iter().filter_map(report).collect::<Result<_, _>>()?)
            {
                break;
            }
            executor.progress.inc_length(u64::from(added) * (passes * subjects.len()) as u64);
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
        Ok(Measured { report: subject.report(&executor, repeat)?, ending, is_stopped })
    };
    subjects.iter().map(measured).collect()
}

fn announce_passes(executor: &Executor<'_>, options: &RunOptions) {
    let passes = executor.plan.passes;
    if passes > 1 && !options.is_quiet {
        let cure = if executor.plan.cpus.is_none() { "; --once gives estimates from one" } else { "" };
        Host.note(&format!(
            "the events do not fit together, so each run executes the command {passes} times{cure}"
        ));
    }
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
