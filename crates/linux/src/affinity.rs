//! Narrowing the CPUs that a thread may use, for as long as a guard lives.
//!
//! Guards may be dropped in any order, so a thread's mask is always derived afresh from the one it
//! came with and the rules still in force.

use std::process;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::unistd::{Pid, gettid};
use rawpmc_model::{Code, CpuList, Error, Result};

use crate::per_process::PerProcess;
use crate::sys::{cpu_mask, environment};
use crate::topology::Topology;

/// The variable in which `rawpmc run -c` names the CPUs that it has set up for its command.
pub const RUN_CPUS: &str = "RAWPMC_RUN_CPUS";

/// Undoes a [`pin`] or an [`avoid`] when dropped.
#[derive(Debug)]
#[must_use]
pub struct Confinement {
    id: u64,
    thread: Pid,
    process: u32,
}

enum Rule {
    Only(usize),
    Avoid(CpuList),
}

struct Confined {
    thread: Pid,
    original: CpuList,
    /// The mask that was last set here. If the thread has another, the program has set it, and it is kept.
    applied: CpuList,
    rules: Vec<(u64, Rule)>,
}

fn confined_threads() -> MutexGuard<'static, Vec<Confined>> {
    static THREADS: PerProcess<Vec<Confined>> = PerProcess::new(Vec::new());
    THREADS.lock()
}

/// The CPUs on which `thread` may run.
pub fn allowed(thread: Pid) -> Result<CpuList> {
    cpu_mask::get(thread)
        .map_err(|errno| Error::io(format_args!("read the CPU mask of thread {thread}"), errno))
}

/// Moves the calling thread to `cpu`.
pub fn pin(cpu: usize) -> Result<Confinement> {
    confine(gettid(), Rule::Only(cpu))
}

/// Keeps `thread` off `cpus`, where perf gets no counter.
pub fn avoid(thread: Pid, cpus: CpuList) -> Result<Confinement> {
    confine(thread, Rule::Avoid(cpus))
}

fn confine(thread: Pid, rule: Rule) -> Result<Confinement> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    let current = allowed(thread)?;
    let mut threads = confined_threads();
    let at = threads.iter().position(|known| known.thread == thread).unwrap_or_else(|| {
        threads.push(Confined {
            thread,
            original: current.clone(),
            applied: current.clone(),
            rules: Vec::new(),
        });
        threads.len() - 1
    });
    threads[at].adopt(current);
    threads[at].rules.push((id, rule));
    let outcome = threads[at].apply();
    drop(threads);
    let guard = Confinement { id, thread, process: process::id() };
    outcome.map(|()| guard)
}

impl Confined {
    /// Takes a mask that the program has set as the new original. It overrides every pin.
    fn adopt(&mut self, current: CpuList) {
        if current != self.applied {
            self.rules.retain(|(_, rule)| matches!(rule, Rule::Avoid(_)));
            self.original = current.clone();
            self.applied = current;
        }
    }

    fn apply(&mut self) -> Result<()> {
        let pinned = self.rules.iter().rev().find_map(|(_, rule)| match rule {
            Rule::Only(cpu) => Some(*cpu),
            Rule::Avoid(_) => None,
        });
        let wanted = pinned.map_or_else(|| self.original.clone(), CpuList::of);
        let is_avoided =
            |cpu| self.rules.iter().any(|(_, rule)| matches!(rule, Rule::Avoid(cpus) if cpus.contains(cpu)));
        let mask: CpuList = wanted.iter().filter(|&cpu| !is_avoided(cpu)).collect();
        if mask.is_empty() {
            return Err(cpu_is_set_up(&wanted));
        }
        if mask != self.applied {
            cpu_mask::set(self.thread, &mask).map_err(|_| cannot_run_on(&mask))?;
            self.applied = allowed(self.thread)?;
        }
        Ok(())
    }
}

impl Drop for Confinement {
    fn drop(&mut self) {
        // In a forked child, `thread` is the parent's.
        if self.process != process::id() {
            return;
        }
        let mut threads = confined_threads();
        if let Some(confined) = threads.iter_mut().find(|known| known.thread == self.thread) {
            confined.rules.retain(|(id, _)| *id != self.id);
            if let Ok(current) = allowed(self.thread) {
                confined.adopt(current);
                // The thread keeps a narrower mask if the wider one has gone offline.
                let _ = confined.apply();
            }
        }
        threads.retain(|confined| !confined.rules.is_empty());
    }
}

/// The refusal to let perf count on CPUs that are set up.
pub(crate) fn cpu_is_set_up(cpus: &CpuList) -> Error {
    let cure = match environment::variable(RUN_CPUS) {
        Some(_) => "pin each thread to one CPU and leave the choice of events to `run`, or no -c".into(),
        None => format!("count on another CPU, or sudo rawpmc reset -c {cpus}"),
    };
    let cause = format!("perf gets no counter on CPU {cpus}, which is set up for raw");
    Code::CpuIsSetUp.because(cause).with_cure(cure).into()
}

fn cannot_run_on(cpus: &CpuList) -> Error {
    let topology = Topology::HERE;
    let online = topology.online().unwrap_or_default();
    let one_online = format!("one of the CPUs {online}");
    if cpus.iter().all(|cpu| topology.is_present(cpu) == Ok(false)) {
        Error::unavailable(format_args!("there is no CPU {cpus}")).with_cure(one_online)
    } else if !online.is_empty() && !cpus.iter().any(|cpu| online.contains(cpu)) {
        Error::unavailable(format_args!("CPU {cpus} is offline")).with_cure(one_online)
    } else {
        Error::unavailable(format_args!("CPU {cpus} is outside this process's cpuset"))
            .with_cure("a CPU that `grep Cpus_allowed_list /proc/self/status` lists")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask() -> CpuList {
        allowed(gettid()).unwrap()
    }

    #[test]
    fn guards_dropped_out_of_order_restore_the_mask() {
        let before = mask();
        let (first, last) = (before.iter().next().unwrap(), before.iter().last().unwrap());
        let outer = pin(first).unwrap();
        let inner = pin(last).unwrap();
        drop(outer);
        assert_eq!(mask(), CpuList::of(last));
        drop(inner);
        assert_eq!(mask(), before);
    }

    #[test]
    fn avoiding_every_cpu_is_refused_and_changes_nothing() {
        let before = mask();
        let error = avoid(gettid(), before.clone()).unwrap_err();
        assert!(error.to_string().contains("perf gets no counter"), "{error}");
        assert_eq!(mask(), before);
    }

    #[test]
    fn a_cpu_that_does_not_exist_is_named() {
        for cpu in [8191, usize::MAX] {
            assert!(pin(cpu).unwrap_err().to_string().starts_with(&format!("there is no CPU {cpu}")));
        }
    }
}
