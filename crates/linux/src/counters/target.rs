//! [`Target`] and [`Targets`]: the threads or CPUs that counters follow.

use std::collections::BTreeSet;

use nix::unistd::{Pid, gettid};
use rawpmc_model::{CpuList, Error, Result};

use super::cgroup::Cgroup;
use crate::perf::{Inherit, Scheduling, Scope};
use crate::topology::Topology;
use crate::{affinity, task};

/// What [`Counters`](super::Counters) follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The calling thread, and every thread and process that it starts from now on.
    ThreadAndChildren,
    /// The calling thread, only while it is on this CPU. It is not pinned there.
    ThreadOnCpu(usize),
    /// The one thread with this id, in any process of the same user.
    Thread(u32),
    /// All threads of this process, and all that they start from now on.
    Process(u32),
}

/// All that one set of counters can follow. The command and the C library have more targets than [`Target`].
#[derive(Debug)]
pub enum Targets {
    /// One target of the library.
    One(Target),
    /// All threads of some processes and some further threads, with all that they start from now on.
    Tasks {
        /// The ids of the processes.
        processes: Vec<u32>,
        /// The ids of the threads.
        threads: Vec<u32>,
    },
    /// Every task on these CPUs, or only the tasks of a cgroup.
    Cpus(CpuList, Option<Cgroup>),
}

impl From<Target> for Targets {
    fn from(target: Target) -> Self {
        Self::One(target)
    }
}

impl Targets {
    /// Every task, or every task of `cgroup`, on `cpus` or else on all that are online.
    pub fn of_cpus(cpus: Option<CpuList>, cgroup: Option<&str>) -> Result<Self> {
        let cpus = match cpus {
            Some(cpus) if cpus.is_empty() => {
                return Err(Error::invalid("the list of CPUs is empty").with_cure("1, or 0,2-5"));
            }
            Some(cpus) => cpus.iter().map(online).collect::<Result<_>>()?,
            None => Topology::HERE.online()?,
        };
        let cgroup = cgroup.map(|name| Cgroup::open(name, cpus.iter().next().unwrap_or(0))).transpose()?;
        Ok(Self::Cpus(cpus, cgroup))
    }

    /// The CPUs on which they are counted.
    pub fn cpus(&self) -> Result<CpuList> {
        match *self {
            Self::One(Target::ThreadOnCpu(cpu)) => Ok(CpuList::of(online(cpu)?)),
            Self::One(Target::ThreadAndChildren) => affinity::allowed(gettid()),
            Self::One(Target::Thread(id) | Target::Process(id)) => affinity::allowed(thread_id(id)?),
            Self::Tasks { .. } => {
                let masks = Vec::from_iter(self.scopes()?.iter().flat_map(|it| affinity::allowed(it.thread)));
                Ok(masks.iter().flat_map(CpuList::iter).collect())
            }
            Self::Cpus(ref cpus, _) => Ok(cpus.clone()),
        }
    }

    /// Whether they are counted while a CPU is idle too.
    pub fn include_idle_time(&self) -> bool {
        matches!(self, Self::Cpus(_, cgroup) if cgroup.as_ref().is_none_or(|cgroup| cgroup.is_root))
    }

    /// Whether they are threads or processes that were named, and all of those have ended.
    pub fn have_ended(&self) -> bool {
        let Self::Tasks { processes, threads } = self else { return false };
        let pid = |&id: &u32| Pid::from_raw(id.cast_signed());
        // The first thread of a process may end before the others.
        let is_over = |process| task::has_ended(process) && task::threads_of(process).all(task::has_ended);
        processes.iter().map(pid).all(is_over) && threads.iter().map(pid).all(task::has_ended)
    }

    pub(super) fn scopes(&self) -> Result<Vec<Scope>> {
        let own = Scope::this_thread(Scheduling::Shared);
        Ok(match *self {
            Self::One(Target::ThreadAndChildren) => vec![Scope { inherit: Inherit::All, ..own }],
            Self::One(Target::ThreadOnCpu(cpu)) => {
                vec![Scope { cpu: Some(online(cpu)?), scheduling: Scheduling::Pinned, ..own }]
            }
            Self::One(Target::Thread(id)) => vec![Scope { thread: thread_id(id)?, ..own }],
            Self::One(Target::Process(id)) => with_descendants(&[id], &[])?,
            Self::Tasks { ref processes, ref threads } => with_descendants(processes, threads)?,
            Self::Cpus(ref cpus, ref cgroup) => {
                let cgroup = cgroup.as_ref().map(Cgroup::descriptor);
                cpus.iter().map(|cpu| Scope { cgroup, ..Scope::of_cpu(cpu) }).collect()
            }
        })
    }
}

/// A scope for each thread, however often it is named.
fn with_descendants(processes: &[u32], threads: &[u32]) -> Result<Vec<Scope>> {
    let mut all: BTreeSet<Pid> = threads.iter().map(|&id| thread_id(id)).collect::<Result<_>>()?;
    for &id in processes {
        let mut threads = task::threads_of(thread_id(id)?).peekable();
        threads.peek().ok_or_else(|| no_such(id))?;
        all.extend(threads);
    }
    let inherited = Scope { inherit: Inherit::All, ..Scope::this_thread(Scheduling::Shared) };
    Ok(all.into_iter().map(|thread| Scope { thread, ..inherited }).collect())
}

/// The kernel refuses a CPU that is not there with the same error as an event that is not.
fn online(cpu: usize) -> Result<usize> {
    match Topology::HERE.online() {
        Ok(online) if !online.contains(cpu) => Err(Error::unavailable(format!("there is no CPU {cpu}"))
            .with_cure(format!("one that is online: {online}"))),
        _ => Ok(cpu),
    }
}

/// To the kernel, 0 means the caller.
fn thread_id(id: u32) -> Result<Pid> {
    let thread = i32::try_from(id).ok().filter(|&id| id > 0).map(Pid::from_raw);
    thread.filter(|&thread| task::exists(thread)).ok_or_else(|| no_such(id))
}

fn no_such(id: u32) -> Error {
    Error::unavailable(format!("there is no process or thread {id}"))
}
