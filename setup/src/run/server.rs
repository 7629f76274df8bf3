//! Answering the threads of a command, which ask for their own events and announce the library's work.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::{fs, io, iter};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr, sockopt};
use nix::unistd::{Pid, Uid};
use procfs::process::{Process, Task};
use rawpmc_linux::all_threads::link::{EventSet, Question, Reply, Request};
use rawpmc_linux::all_threads::{ThreadId, Totals};
use rawpmc_linux::perf::OpenEvent;
use rawpmc_linux::sys::socket::{MOST_DESCRIPTORS, receive, send};
use rawpmc_linux::task;
use rawpmc_linux::uncore::Uncore;
use rawpmc_linux::usage::Usage;
use rawpmc_model::{Code, Error};

/// The counters of an execution, as its threads see them.
pub(super) trait Answering {
    /// `is_alone` says that the command has no other thread.
    fn answer(&mut self, question: Question, thread: ThreadId, is_alone: bool) -> Result<Answer, Error>;

    /// Closes whatever was opened on the threads of `process`.
    fn leave(&mut self, _process: Pid) {}
}

pub(super) enum Answer {
    Done,
    Events(Vec<OpenEvent>),
    Totals(Totals),
    /// These counters, from the descriptor with this index on.
    Uncore(Uncore, usize),
}

/// The socket of one execution.
pub(super) struct Server {
    path: PathBuf,
    listener: UnixListener,
    /// Connections whose question has not arrived yet.
    waiting: Vec<UnixStream>,
    /// The uncore counters, which the command's regions read too.
    pub(super) uncore: Option<Uncore>,
    /// What the library's own work has used in all threads.
    pub(super) own_usage: Usage,
    /// The limits on descriptors that the next command is to start with, once they have been raised.
    original_limits: Option<(u64, u64)>,
}

impl Server {
    pub(super) fn listen(path: &Path) -> io::Result<Self> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let listener = socket::socket(AddressFamily::Unix, SockType::SeqPacket, flags, None)?;
        socket::bind(listener.as_raw_fd(), &UnixAddr::new(path)?)?;
        socket::listen(&listener, Backlog::MAXCONN)?;
        let (waiting, uncore, own_usage, original_limits) = Default::default();
        Ok(Self { path: path.into(), listener: listener.into(), waiting, uncore, own_usage, original_limits })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// One of these can be read when it is time to [`serve`](Self::serve).
    pub(super) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.waiting.iter().map(AsFd::as_fd).chain([self.listener.as_fd()])
    }

    /// Answers the questions that have arrived. It never waits for a thread, which may have been stopped.
    pub(super) fn serve(&mut self, counters: &mut impl Answering, is_alone: bool) {
        let arrivals = self.listener.incoming().map_while(Result::ok);
        self.waiting.extend(arrivals.filter(|client| client.set_nonblocking(true).is_ok()));
        for client in std::mem::take(&mut self.waiting) {
            match receive::<Request>(client.as_fd(), false) {
                // A thread that has gone needs no answer.
                Ok((request, _)) => _ = reply(&client, self.answer(&client, request, counters, is_alone)),
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => self.waiting.push(client),
                Err(_) => {}
            }
        }
    }

    fn answer(
        &mut self,
        client: &UnixStream,
        (question, numbers): Request,
        counters: &mut impl Answering,
        is_alone: bool,
    ) -> Result<Answer, Error> {
        let refusal =
            || Error::from(Code::Forbidden.because("`rawpmc run` does not count this thread for it"));
        let peer = socket::getsockopt(client, sockopt::PeerCredentials).map_err(|_| refusal())?;
        let process = Pid::from_raw(peer.pid());
        let thread = find_thread(process, numbers).filter(|_| is_descendant(process)).ok_or_else(refusal)?;
        if let Question::EndWork(mut used) = question {
            // The thread is now waiting for this answer.
            used.sleeps += 1;
            self.own_usage = self.own_usage.plus(used);
        }
        self.raise_limit();
        let answer = match (question, &self.uncore) {
            (Question::Uncore(first), Some(uncore)) => Ok(Answer::Uncore(uncore.clone(), first)),
            _ => counters.answer(question, thread, is_alone),
        };
        // The peer may have executed a privileged program since it connected. Once the events are open, the kernel
        // would take them off such a program, so this check comes last.
        if Uid::effective().is_root() && peer.uid() != 0 && owner_of(thread) != Some(peer.uid()) {
            counters.leave(process);
            return Err(refusal());
        }
        answer
    }

    /// Each thread's events take descriptors of this process.
    fn raise_limit(&mut self) {
        if self.original_limits.is_none() {
            self.original_limits = getrlimit(Resource::RLIMIT_NOFILE).ok();
            let _ = self.original_limits.map(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.original_limits.map(|(soft, hard)| setrlimit(Resource::RLIMIT_NOFILE, soft, hard));
    }
}

fn reply(client: &UnixStream, answer: Result<Answer, Error>) -> io::Result<()> {
    match answer {
        Ok(Answer::Done) => send(client.as_fd(), &Reply::Ok(()), &[]),
        Ok(Answer::Totals(totals)) => send(client.as_fd(), &Reply::Ok(totals), &[]),
        Ok(Answer::Events(events)) => {
            let files = events.iter().flat_map(|event| &event.files).map(|file| file.as_raw_fd());
            send(client.as_fd(), &Reply::Ok(EventSet::of(&events)), &Vec::from_iter(files))
        }
        Ok(Answer::Uncore(uncore, first)) => {
            let (plan, files) = uncore.offer();
            let files = files.iter().skip(first).take(MOST_DESCRIPTORS).map(|file| file.as_raw_fd());
            send(client.as_fd(), &Reply::Ok(plan), &Vec::from_iter(files))
        }
        Err(error) => send(client.as_fd(), &Reply::<()>::Err(error.into()), &[]),
    }
}

/// The thread of `process` that gave these numbers. In another PID namespace it has others here.
fn find_thread(process: Pid, [own_process, own_thread]: [i32; 2]) -> Option<ThreadId> {
    let is_it =
        |task: &Task| task.status().is_ok_and(|it| it.nspid.iter().flatten().last() == Some(&own_thread));
    let thread = match own_process == process.as_raw() {
        true => own_thread,
        false => Process::new(process.as_raw()).ok()?.tasks().ok()?.flatten().find(is_it)?.tid,
    };
    ThreadId::new(process, Pid::from_raw(thread))
}

/// This process adopts the command's orphans, so it is an ancestor of all that the command starts.
fn is_descendant(process: Pid) -> bool {
    iter::successors(Some(process), |&process| task::parent(process)).any(|ancestor| ancestor == Pid::this())
}

/// The files of a thread belong to root while it runs a privileged program.
fn owner_of(ThreadId { process, thread, .. }: ThreadId) -> Option<u32> {
    Some(fs::metadata(format!("/proc/{process}/task/{thread}/stat")).ok()?.uid())
}
