//! Noticing that part of a command has left the counters behind.

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use rawpmc::internal::event::Absent;
use rawpmc::internal::report::Region;
use rawpmc::internal::{CpuList, TaskLog, record};
use rawpmc::{Backend, Error, Verdict};

use super::combine::set_verdict;
use super::counting::Counting;
use crate::machine::{Host, Machine, kernel};

/// A command may have any number of threads.
const MOST_NAMED: usize = 4;

/// The unit of `/proc/stat`.
const USER_TICK: Duration = Duration::from_millis(10);
/// For each CPU. Two fields are rounded down, and a kernel with a steady tick only samples them.
const IDLE_ERROR: Duration = USER_TICK.saturating_mul(3);

/// Follows every thread of one execution through the kernel's records.
pub(super) enum Trail {
    /// The counts cannot miss anything.
    Needless,
    /// perf loses a program that is privileged, and gets no counter on a CPU that is set up.
    Perf(nix::Result<TaskLog>),
    /// With `-c`, the other CPUs count nothing.
    Raw(nix::Result<TaskLog>),
}

impl Trail {
    pub(super) fn begin(counting: &dyn Counting) -> Result<Self, Error> {
        let Some(cpus) = counting.cpus() else {
            let open = || Self::Perf(TaskLog::of_commands(&record::set_up_cpus()));
            return Ok(if counting.backend() == Backend::Perf { open() } else { Self::Needless });
        };
        let others: CpuList = kernel::online_cpus(&Host)?.iter().filter(|&cpu| !cpus.contains(cpu)).collect();
        Ok(if others.is_empty() { Self::Needless } else { Self::Raw(TaskLog::of_commands(&others)) })
    }

    /// One of these can be read when it is time to [`update`](Self::update).
    pub(super) fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        match self {
            Self::Perf(Ok(log)) | Self::Raw(Ok(log)) => log.descriptors(),
            _ => Vec::new(),
        }
    }

    pub(super) fn update(&mut self) {
        if let Self::Perf(Ok(log)) | Self::Raw(Ok(log)) = self {
            log.update();
        }
    }

    /// Marks `total` if it is only a part. It takes the counts away if they say nothing of the command.
    pub(super) fn judge(mut self, command: Option<Pid>, total: &mut Region) {
        const UNKNOWN: &str = "it is unknown whether all of the command was counted";
        self.update();
        let (log, is_raw) = match self {
            Self::Needless => return,
            Self::Perf(Ok(log)) => (log, false),
            Self::Raw(Ok(log)) => (log, true),
            Self::Perf(Err(errno)) | Self::Raw(Err(errno)) => {
                let cure = "a higher `ulimit -l` and `ulimit -n`";
                let reason = format!("{UNKNOWN}: cannot log its tasks: {}; try: {cure}", errno.desc());
                return set_verdict(total, Verdict::Unchecked, &reason);
            }
        };
        for program in log.detached().iter().filter(|_| !is_raw) {
            set_verdict(
                total,
                Verdict::Unchecked,
                &format!("part of the command was not counted: {}", program.reason()),
            );
            if Some(program.process) == command {
                take_counts(total, &program.reason());
            }
        }
        let visits: BTreeSet<_> = log.visitors().map(|visitor| (&visitor.name, visitor.cpu)).collect();
        for &(name, cpu) in visits.iter().take(MOST_NAMED) {
            let visit = format!("thread `{name}` ran on CPU {cpu}");
            if is_raw {
                let cure = "-c with every CPU that the command uses, or no -c";
                set_verdict(
                    total,
                    Verdict::Unchecked,
                    &format!("{visit}, and its work there is missing; try: {cure}"),
                );
            } else {
                let cure = format!("sudo rawpmc run -c {cpu}, or sudo rawpmc reset -c {cpu}");
                let reason = format!("{visit}, which is set up and gives perf no counter; try: {cure}");
                set_verdict(total, Verdict::Unchecked, &reason);
                take_counts(total, &reason);
            }
        }
        if log.overflows() > 0 && visits.is_empty() {
            set_verdict(
                total,
                Verdict::Unchecked,
                &format!("{UNKNOWN}: the kernel's log of its tasks overflowed"),
            );
        }
    }
}

fn take_counts(total: &mut Region, reason: &str) {
    let lost = total.values.drain(..).map(|value| Absent { name: value.name, reason: reason.into() });
    total.unavailable.extend(lost);
}

/// Spans one execution with `-c`. It also sees a privileged program, of which the kernel keeps no records.
pub(super) struct Watch {
    cpus: CpuList,
    began: Instant,
    idle: Option<Duration>,
}

impl Watch {
    pub(super) fn begin(cpus: &CpuList) -> Self {
        Self { cpus: cpus.clone(), began: Instant::now(), idle: idle_time(&Host, cpus) }
    }

    /// Why the CPUs cannot have counted the whole command, if they cannot. `used` is its CPU time.
    pub(super) fn objection(&self, used: Duration, last_cpus: Option<&CpuList>) -> Option<String> {
        let cpus = &self.cpus;
        let sign = match last_cpus {
            Some(last) if last.iter().any(|cpu| !cpus.contains(cpu)) => {
                format!("the command moved itself to CPU {last}, and only CPU {cpus} was counting")
            }
            _ if used > self.most_busy_time()? => {
                format!("part of the command ran elsewhere: it used more time than CPU {cpus} was busy")
            }
            _ => return None,
        };
        Some(format!("{sign}; try: -c with every CPU that it uses, or no -c"))
    }

    fn most_busy_time(&self) -> Option<Duration> {
        let idle = idle_time(&Host, &self.cpus)?.saturating_sub(self.idle?);
        let count = u32::try_from(self.cpus.len()).ok()?;
        let busy = (self.began.elapsed() * count).saturating_sub(idle);
        Some(busy + busy / 10 + IDLE_ERROR * count)
    }
}

/// Summed over `cpus`.
fn idle_time(machine: &dyn Machine, cpus: &CpuList) -> Option<Duration> {
    let ticks = kernel::ticks(machine)?;
    let idle: u64 = cpus.iter().map(|cpu| Some(ticks.get(&cpu)?.idle)).sum::<Option<_>>()?;
    Some(USER_TICK.mul_f64(idle as f64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::model::Model;

    fn cpus(list: &str) -> CpuList {
        list.parse().unwrap()
    }

    #[test]
    fn idle_time_is_idle_and_iowait_of_the_listed_cpus() {
        let stat =
            "cpu  9 9 9 999 9 9\ncpu0 1 1 1 700 1 1\ncpu1 5 5 5 100 50 5\ncpu10 5 5 5 40 10 5\nintr 1\n";
        let model = Model::boot(&vpmu_model::profiles::SKYLAKE);
        model.set("/proc/stat", stat);
        assert_eq!(idle_time(&model, &cpus("1,10")), Some(Duration::from_secs(2)));
        assert_eq!(idle_time(&model, &cpus("1,2")), None);
    }

    #[test]
    fn more_cpu_time_than_the_cpus_had_was_spent_elsewhere() {
        let watch = Watch::begin(&cpus("0"));
        assert!(
            watch.objection(Duration::from_secs(3600), None).is_some_and(|why| why.contains("elsewhere"))
        );
        assert_eq!(watch.objection(USER_TICK, None), None);
    }

    #[test]
    fn a_command_may_narrow_its_cpus_but_neither_widen_nor_leave_them() {
        let watch = Watch::begin(&cpus("1-2"));
        for (last, has_strayed) in [("1-2", false), ("2", false), ("0-3", true), ("3", true)] {
            assert_eq!(watch.objection(Duration::ZERO, Some(&cpus(last))).is_some(), has_strayed, "{last}");
        }
    }
}
