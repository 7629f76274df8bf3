//! Following every thread of one execution, to tell whether the counts are of all of it and of nothing else.

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::process;
use std::time::Duration;

use nix::unistd::Pid;
use rawpmc_linux::counters::{Detached, TaskLog};
use rawpmc_linux::topology::Topology;
use rawpmc_linux::usage::Usage;
use rawpmc_model::names::INSTRUCTIONS;
use rawpmc_model::report::{Backend, Region, Verdict};
use rawpmc_model::{Absent, Code, CpuList, Error, Reason, Selection, Software};
use rawpmc_read::sys::tsc;

use super::other_tasks::{OtherTasks, Share};
use crate::child::Ended;

/// The most threads that the reasons name. A command may have any number.
const MOST_NAMED: usize = 4;
const UNKNOWN: &str = "it is unknown whether the counts are exactly the command's";

pub(super) enum TaskCheck {
    /// There are no counters.
    Needless,
    /// perf loses a program that is privileged, and gets no counter on a CPU that is set up.
    Perf(TaskLog),
    /// With `-c`, the other CPUs count nothing, and the measured ones count any task.
    Raw(TaskLog, OtherTasks),
    /// The kernel would not open a log.
    Refused(std::io::Error),
}

impl TaskCheck {
    pub(super) fn for_perf(backend: Backend) -> Self {
        if backend != Backend::Perf {
            return Self::Needless;
        }
        TaskLog::of_commands(&rawpmc_linux::set_up::set_up_cpus()).map_or_else(Self::Refused, Self::Perf)
    }

    pub(super) fn for_raw(cpus: &CpuList, counted: &Selection) -> Result<Self, Error> {
        let others = Topology::HERE.online()?.iter().filter(|&cpu| !cpus.contains(cpu)).collect();
        let counts_kernel =
            counted.events.iter().any(|event| event.is_hardware() && event.ring.counts_kernel());
        let open = || {
            Ok(Self::Raw(
                TaskLog::of_commands(&others)?.remembering(),
                OtherTasks::begin(cpus, counts_kernel)?,
            ))
        };
        Ok(open().unwrap_or_else(Self::Refused))
    }

    /// One of these can be read when it is time to [`update`](Self::update).
    pub(super) fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        match self {
            Self::Perf(log) | Self::Raw(log, _) => log.descriptors(),
            Self::Needless | Self::Refused(_) => Vec::new(),
        }
    }

    pub(super) fn update(&mut self) {
        if let Self::Perf(log) | Self::Raw(log, _) = self {
            log.update();
        }
        if let Self::Raw(_, other_tasks) = self {
            other_tasks.update();
        }
    }

    /// Whether the command is known to have just one thread now.
    pub(super) fn has_one_thread(&self) -> bool {
        matches!(self, Self::Perf(log) | Self::Raw(log, _) if log.overflows() == 0 && log.running_threads() == 1)
    }

    /// Why perf has missed some of the command's work so far.
    pub(super) fn losses(&self) -> Vec<Reason> {
        let Self::Perf(log) = self else { return Vec::new() };
        log.detached()
            .iter()
            .take(MOST_NAMED)
            .map(lost_program)
            .chain(visits(log).map(on_set_up_cpu))
            .collect()
    }

    /// Marks `total` if it is only a part. It takes the counts away if they say nothing of the command.
    pub(super) fn judge(mut self, command: &Ended, total: &mut Region) {
        self.update();
        let log = match self {
            Self::Needless => return,
            Self::Refused(cause) => {
                let reason =
                    Code::Unconfirmed.because(format_args!("{UNKNOWN}: cannot log its tasks: {cause}"));
                return mark(total, &reason.with_cure("a higher `ulimit -l` and `ulimit -n`"));
            }
            Self::Perf(log) => {
                judge_perf(&log, command.process, total);
                log
            }
            Self::Raw(log, other_tasks) => {
                judge_raw(&log, other_tasks, &command.usage, total);
                log
            }
        };
        if log.overflows() > 0 && log.visitors().next().is_none() {
            let cause = format!("{UNKNOWN}: the kernel's log of its tasks overflowed");
            mark(total, &Code::Unconfirmed.because(cause));
        }
    }
}

fn judge_perf(log: &TaskLog, command: Pid, total: &mut Region) {
    for program in log.detached() {
        mark(total, &lost_program(program));
        if program.process == command {
            take_counts(total, &program.reason());
        }
    }
    for reason in visits(log).map(on_set_up_cpu) {
        mark(total, &reason);
        take_counts(total, &reason);
    }
}

fn lost_program(program: &Detached) -> Reason {
    program.reason().in_context("part of the command was not counted")
}

fn on_set_up_cpu((name, cpu): (&str, usize)) -> Reason {
    Code::Moved
        .because(format_args!("thread `{name}` ran on CPU {cpu}, which is set up and gives perf no counter"))
        .with_cure(format_args!("sudo rawpmc run -c {cpu}, or sudo rawpmc reset -c {cpu}"))
}

fn judge_raw(log: &TaskLog, other_tasks: OtherTasks, usage: &Usage, total: &mut Region) {
    // If this process has to wait on a measured CPU, the total already says so.
    let is_own = |thread| log.has_seen(thread) || thread == process::id();
    let knows_every_thread = log.detached().is_empty() && log.overflows() == 0;
    let used = Duration::from_nanos(usage.count(Software::TaskClock));
    // A cycle takes about a tick of the TSC, and so does an instruction.
    let ticks =
        [INSTRUCTIONS, "cycles", "ref-cycles"].into_iter().filter_map(|name| Some(total.value(name)?.total));
    let counted = ticks.max().map(tsc::nanoseconds);
    let share = knows_every_thread.then(|| other_tasks.share(&is_own, used, counted));
    if share == Some(Share::TooMuch) && !total.is_invalid() {
        let cause = "other tasks had over 1 % of the counted time";
        total.invalidate(&Code::SharedCpu.because(cause).with_cure("-c with an idle CPU, or no -c"));
    } else if share != Some(Share::Nothing) {
        // The counts may include the work of whoever ran while the command was away.
        let switches = total.reasons.iter_mut().filter(|reason| reason.code == Code::Switched);
        switches.for_each(|reason| reason.code = Code::SharedCpu);
    }
    for (name, cpu) in visits(log) {
        let cure = "-c with every CPU that the command uses, or no -c";
        let cause = format!("thread `{name}` ran on CPU {cpu}, and its work there is missing");
        mark(total, &Code::Moved.because(cause).with_cure(cure));
    }
}

/// The names of the threads that ran on a watched CPU, each with that CPU. A thread's number is left out, so
/// that many runs give one reason.
fn visits(log: &TaskLog) -> impl Iterator<Item = (&str, usize)> {
    let visits: BTreeSet<_> = log.visitors().map(|visitor| (&visitor.name[..], visitor.cpu)).collect();
    visits.into_iter().take(MOST_NAMED)
}

fn mark(total: &mut Region, reason: &Reason) {
    total.downgrade(Verdict::Unchecked, reason);
}

fn take_counts(total: &mut Region, reason: &Reason) {
    let lost = total.values.drain(..).map(|value| Absent { name: value.name, reason: reason.clone() });
    total.unavailable.extend(lost);
}
