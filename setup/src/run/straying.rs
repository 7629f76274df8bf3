//! Noticing that a command has left the CPUs that count it.

use std::time::{Duration, Instant};

use rawpmc_model::{Code, CpuList, Reason};

use crate::machine::{Host, Machine, kernel};

/// The unit of `/proc/stat`.
const USER_TICK: Duration = Duration::from_millis(10);
/// The error of one CPU's idle time. Two fields are rounded down, and a kernel with a steady tick only samples them.
const IDLE_ERROR: Duration = USER_TICK.saturating_mul(3);

/// Compares the time of one execution with that of its CPUs. Unlike a log of tasks, it also sees a privileged program.
pub(super) struct StrayingCheck {
    cpus: CpuList,
    began: Instant,
    idle: Option<Duration>,
}

impl StrayingCheck {
    pub(super) fn begin(cpus: &CpuList) -> Self {
        Self { cpus: cpus.clone(), began: Instant::now(), idle: idle_time(&Host, cpus) }
    }

    /// Why the CPUs cannot have counted the whole command, if they cannot. `used` is its CPU time.
    pub(super) fn objection(&self, used: Duration, last_cpus: Option<&CpuList>) -> Option<Reason> {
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
        Some(Code::Moved.because(sign).with_cure("-c with every CPU that it uses, or no -c"))
    }

    fn most_busy_time(&self) -> Option<Duration> {
        let idle = idle_time(&Host, &self.cpus)?.saturating_sub(self.idle?);
        let count = u32::try_from(self.cpus.len()).ok()?;
        let busy = (self.began.elapsed() * count).saturating_sub(idle);
        Some(busy + busy / 10 + IDLE_ERROR * count)
    }
}

/// For how long `cpus` together have been idle.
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
        let check = StrayingCheck::begin(&cpus("0"));
        assert!(
            check
                .objection(Duration::from_secs(3600), None)
                .is_some_and(|why| why.cause.contains("elsewhere"))
        );
        assert_eq!(check.objection(USER_TICK, None), None);
    }

    #[test]
    fn a_command_may_narrow_its_cpus_but_neither_widen_nor_leave_them() {
        let check = StrayingCheck::begin(&cpus("1-2"));
        for (last, has_strayed) in [("1-2", false), ("2", false), ("0-3", true), ("3", true)] {
            assert_eq!(check.objection(Duration::ZERO, Some(&cpus(last))).is_some(), has_strayed, "{last}");
        }
    }
}
