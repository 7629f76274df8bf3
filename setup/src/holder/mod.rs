//! The holder: what keeps a set-up CPU for its user.
//!
//! Each set-up CPU has one holder thread, which sleeps nearly all the time. It holds the perf events
//! that [reserve](events::reserve) the CPU's counters, and hands the allowed user's programs what
//! they need to read them. After `setup` the threads live in a [`process`] of their own, and during
//! `run -c` in that command. A thread ends when its CPU's generation has moved on and someone connects.

mod events;
mod log;
pub(crate) mod process;
mod readers;
mod server;
mod sys;

use std::io::{self, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Sender};
use std::thread;

use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use nix::unistd::Pid;
use rawpmc_linux::set_up::set_up_cpus;
use rawpmc_linux::topology::Topology;
use rawpmc_model::record::socket_path;
use rawpmc_model::{CpuList, Error};
use rawpmc_read::holder::TIMEOUT;

pub(crate) use self::events::allow_rdpmc;
pub(crate) use self::log::Writer;
pub(crate) use self::readers::Readers;
use self::server::Server;
pub(crate) use self::server::remove_if_there;
pub(crate) use self::sys::MappedWord;

/// How many descriptors one thread has open at the most.
const DESCRIPTORS: u64 = 12;

/// Starts a thread for each of `cpus`, and returns once all are ready. With `force`, a CPU that cannot be
/// reserved is held all the same. Each thread finally sends `ended` the connection that [`end`] waits on.
pub(crate) fn start(
    cpus: &CpuList,
    readers: Readers,
    force: bool,
    ended: &Sender<Option<UnixStream>>,
) -> Result<(), Error> {
    make_room_for(DESCRIPTORS * cpus.len() as u64);
    let set_up = set_up_cpus();
    let mut elsewhere = CpuSet::new();
    for cpu in Topology::HERE.online()?.iter().filter(|&cpu| !cpus.contains(cpu) && !set_up.contains(cpu)) {
        let _ = elsewhere.set(cpu);
    }
    for cpu in cpus.iter() {
        let ((tell, told), ended) = (mpsc::channel(), ended.clone());
        let hold = move || {
            // This fails if every CPU is set up, and the thread then runs where it may.
            let _ = sched_setaffinity(Pid::from_raw(0), &elsewhere);
            // Signals are for the main thread.
            let _ = SigSet::all().thread_block();
            match Server::open(cpu, readers, force) {
                Ok(server) => {
                    let _ = tell.send(Ok(()));
                    let _ = ended.send(server.serve());
                }
                Err(error) => drop(tell.send(Err(error))),
            }
        };
        let spawned = thread::Builder::new().name(format!("holder-{cpu}")).spawn(hold);
        spawned.map_err(|cause| Error::io(format_args!("start the holder of CPU {cpu}"), cause))?;
        told.recv().expect("the thread answers")?;
    }
    Ok(())
}

/// Waits until the holder of `cpu`, if it has one, has let go. The generation must have moved on.
pub(crate) fn end(cpu: usize) -> io::Result<()> {
    let wait_for_close = |mut stream: UnixStream| {
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.read_to_end(&mut Vec::new()).map(drop)
    };
    if let Err(cause) = UnixStream::connect(socket_path(cpu)).and_then(wait_for_close) {
        use ErrorKind::{ConnectionRefused, ConnectionReset, NotFound};
        if !matches!(cause.kind(), NotFound | ConnectionRefused | ConnectionReset) {
            return Err(cause);
        }
    }
    remove_if_there(&socket_path(cpu))
}

/// Raises the limit on open files, but only if that many CPUs need it, since a measured command inherits the
/// limit.
fn make_room_for(descriptors: u64) {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
        && descriptors > soft / 2
    {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(soft + descriptors), hard);
    }
}
