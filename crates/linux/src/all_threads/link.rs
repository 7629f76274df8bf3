//! How a thread of a measured command asks `rawpmc run`.
//!
//! `run` opens the thread's own events and keeps them. So the thread needs no right to use perf, and `run` has
//! its counts even if a signal ends it. Each question is one connection to a Unix socket, so the program is
//! left no descriptor.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, socket};
use nix::unistd::{getpid, gettid};
use rawpmc_model::{Code, Error, Reason, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::descriptor::Descriptor;
use crate::options::Options;
use crate::per_process::PerProcess;
use crate::perf::{OpenEvent, Scheduling, Scope};
use crate::sys::{environment, socket as messages};
use crate::uncore::Uncore;
use crate::usage::Usage;

/// The variable that names the socket. A release that changes the messages takes another name.
pub const VARIABLE: &str = "RAWPMC_RUN_SOCKET";
/// The variable that is set if `run` has uncore counters, so that no other program need ask.
pub const HAS_UNCORE: &str = "RAWPMC_RUN_UNCORE";
/// `run` answers in microseconds, unless it has been stopped.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A question, and the numbers that the asking process and thread have in their own PID namespace.
pub type Request = (Question, [i32; 2]);
/// An answer, or the reason why there is none.
pub type Reply<T> = std::result::Result<T, Reason>;

/// What a thread asks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Question {
    /// The library begins work of its own on this thread.
    BeginWork {
        /// Whether to open the thread's own events first, so that they count that work.
        with_events: bool,
    },
    /// That work has ended, and has used this much.
    EndWork(Usage),
    /// The thread wants its own events. The answer is an [`EventSet`].
    Events,
    /// The thread has pinned this many events that the program chose.
    HasPinned(usize),
    /// The answer is the [`Totals`](super::Totals) of the thread's process.
    ProcessTotals,
    /// The answer is the plan of `run`'s uncore counters. Their descriptors come with it, from this index on.
    Uncore(usize),
}

/// Describes a thread's own events. Their descriptors come with it, for each event and each kind of core.
#[derive(Debug, Serialize, Deserialize)]
pub struct EventSet {
    names: Vec<String>,
    scheduling: Scheduling,
    is_partial: bool,
}

impl EventSet {
    /// Describes `events`.
    pub fn of(events: &[OpenEvent]) -> Self {
        Self {
            names: events.iter().map(|event| event.name.clone()).collect(),
            scheduling: events.first().map_or(Scheduling::Shared, |event| event.scope.scheduling),
            is_partial: events.iter().any(|event| event.is_partial),
        }
    }
}

/// The way to the `rawpmc run` that measures this process.
#[derive(Clone, Debug)]
pub struct Link(PathBuf);

impl Uncore {
    /// The part of `options` that is left to the cores, and the counters for the rest.
    ///
    /// If there is no rest, the counters are those that `run` has. With those, a program needs no privilege and
    /// takes no further counter, even if it names them itself.
    pub fn for_options(options: &Options) -> Result<(Options, Option<Self>)> {
        let (cores, plan) = options.plan_uncore()?;
        let run = environment::variable(HAS_UNCORE).and_then(|_| Link::from_environment());
        let adopted = run.map(|run| Self::adopt(|first| run.exchange(Question::Uncore(first))));
        if !plan.is_empty() {
            // While `adopted` lives, opening one of its counters shares the descriptor.
            return Ok((cores, Some(Self::open(plan))));
        }
        Ok((cores, adopted.map(|adopted| adopted.unwrap_or_else(|error| Self::lacking(&error)))))
    }
}

impl Link {
    /// `None` outside `rawpmc run`.
    pub fn from_environment() -> Option<Self> {
        environment::variable(VARIABLE).map(|path| Self(path.into()))
    }

    /// The calling thread's own events.
    pub fn events(&self) -> Result<Vec<OpenEvent>> {
        let (EventSet { names, scheduling, is_partial }, files) = self.exchange(Question::Events)?;
        let files = Vec::from_iter(files.into_iter().map(Descriptor::of_event).map(Arc::new));
        let (scope, kinds) = (Scope::this_thread(scheduling), files.len() / names.len().max(1));
        let event = |(name, files): (_, &[_])| OpenEvent { name, files: files.to_vec(), scope, is_partial };
        Ok(names.into_iter().zip(files.chunks(kinds.max(1))).map(event).collect())
    }

    /// Asks a question whose answer has no descriptors.
    pub fn ask<T: DeserializeOwned>(&self, question: Question) -> Result<T> {
        self.exchange(question).map(|(answer, _)| answer)
    }

    fn exchange<T: DeserializeOwned>(&self, question: Question) -> Result<(T, Vec<File>)> {
        // A thousand threads that all waited for an answer would take all of the program's descriptors.
        static ONE_AT_A_TIME: PerProcess<()> = PerProcess::new(());
        let _turn = ONE_AT_A_TIME.lock();
        let attempt = || -> io::Result<(Reply<T>, Vec<File>)> {
            let run = socket(AddressFamily::Unix, SockType::SeqPacket, SockFlag::SOCK_CLOEXEC, None)?;
            let run = UnixStream::from(run);
            run.set_read_timeout(Some(TIMEOUT))?;
            connect(run.as_raw_fd(), &UnixAddr::new(&self.0)?)?;
            messages::send(run.as_fd(), &(question, [getpid().as_raw(), gettid().as_raw()]), &[])?;
            messages::receive(run.as_fd(), matches!(question, Question::Events | Question::Uncore(_)))
        };
        let unreachable = |cause| {
            let cause = format!("`rawpmc run` has the counters, and cannot be asked for them: {cause}");
            Error::from(Code::RunHasCounters.because(cause).with_cure("rawpmc run -c"))
        };
        let (reply, files) = attempt().map_err(unreachable)?;
        Ok((reply.map_err(|reason| Error::from(reason).with_code(Code::RunHasCounters))?, files))
    }
}
