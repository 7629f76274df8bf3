//! [`Target`]: the threads that counters follow.

use nix::unistd::{Pid, gettid};
use rawpmc_model::{CpuList, Error, Result};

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

impl Target {
    /// The CPUs on which it is counted.
    pub(super) fn cpus(self) -> Result<CpuList> {
        match self {
            Self::ThreadOnCpu(cpu) => Ok(CpuList::from_iter([online(cpu)?])),
            Self::ThreadAndChildren => affinity::allowed(gettid()),
            Self::Thread(id) | Self::Process(id) => affinity::allowed(thread_id(id)?),
        }
    }

    pub(super) fn scopes(self) -> Result<Vec<Scope>> {
        let own = Scope::this_thread(Scheduling::Shared);
        Ok(match self {
            Self::ThreadAndChildren => vec![Scope { inherit: Inherit::All, ..own }],
            Self::ThreadOnCpu(cpu) => {
                vec![Scope { cpu: Some(online(cpu)?), scheduling: Scheduling::Pinned, ..own }]
            }
            Self::Thread(id) => vec![Scope { thread: thread_id(id)?, ..own }],
            Self::Process(id) => {
                let threads = task::threads_of(thread_id(id)?);
                let scopes: Vec<_> =
                    threads.map(|thread| Scope { thread, inherit: Inherit::All, ..own }).collect();
                if scopes.is_empty() { return Err(no_such(id)) } else { scopes }
            }
        })
    }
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
