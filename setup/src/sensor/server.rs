//! The loop: one message at a time, until a signal ends it.

use std::iter;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::service::Service;
use super::sockets::Socket;
use crate::child::is_ignored;

/// The most messages that one draining serves. It is more than a socket's queue holds, and it stops a client
/// that never pauses from putting off the end.
const MOST_LAST_MESSAGES: usize = 20_000;

/// After a message, the sensor looks this soon for sockets that have closed, and then ever more seldom.
const FIRST_CHECK: Duration = Duration::from_millis(4);
const LONGEST_UNCHECKED: Duration = Duration::from_secs(1);

/// From now on, the signals that end the sensor wait in the descriptor.
pub(crate) fn block_signals() -> nix::Result<SignalFd> {
    // Blocking would make an ignored signal count again, and undo `nohup`.
    let from_terminal =
        [Signal::SIGINT, Signal::SIGHUP].into_iter().filter(|&signal| !is_ignored(signal as i32));
    let signals = SigSet::from_iter(from_terminal.chain([Signal::SIGTERM]));
    signals.thread_block()?;
    SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)
}

pub(crate) struct Server {
    pub sockets: Vec<Box<dyn Socket>>,
    pub signals: SignalFd,
    pub service: Service,
}

impl Server {
    /// Serves until a signal comes, then carries out what is queued and saves what is pending.
    pub fn run(mut self) -> anyhow::Result<()> {
        let served = self.serve();
        drain(&self.sockets, &mut self.service);
        self.service.finish()?;
        Ok(served?)
    }

    fn serve(&mut self) -> nix::Result<()> {
        let descriptors =
            iter::once(self.signals.as_fd()).chain(self.sockets.iter().map(|it| it.descriptor()));
        let mut waits: Vec<_> = descriptors.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
        let is_ready = |wait: &PollFd<'_>| wait.any() != Some(false);
        let [mut tidied, mut checked, mut served] = [Instant::now(); 3];
        loop {
            let tidy_at = self.service.instrument.tidy_interval().map(|interval| tidied + interval);
            let after_quiet = served + FIRST_CHECK.max(2 * checked.saturating_duration_since(served));
            let check_at =
                self.service.clients.remembers_any().then(|| after_quiet.min(checked + LONGEST_UNCHECKED));
            let now = Instant::now();
            if tidy_at.is_some_and(|at| at <= now) {
                self.service.instrument.tidy();
                tidied = Instant::now();
                continue;
            } else if check_at.is_some_and(|at| at <= now) {
                // What a closed socket left in the queue is its own. Anything later is someone else's.
                let closed = self.service.clients.closed();
                checked = Instant::now();
                if !closed.is_empty() && drain(&self.sockets, &mut self.service) {
                    served = Instant::now();
                }
                closed.iter().for_each(|peer| self.service.clients.forget(peer));
                continue;
            }
            let time_left = tidy_at.into_iter().chain(check_at).min().map(|at| at - now);
            match ppoll(&mut waits, time_left.map(Into::into), None) {
                Err(Errno::EINTR) => continue,
                outcome => outcome?,
            };
            if is_ready(&waits[0]) {
                return Ok(());
            }
            for (socket, _) in self.sockets.iter().zip(&waits[1..]).filter(|(_, wait)| is_ready(wait)) {
                socket.serve_one(&mut self.service);
                served = Instant::now();
            }
        }
    }
}

/// Carries out what is queued. Returns whether there was anything.
fn drain(sockets: &[Box<dyn Socket>], service: &mut Service) -> bool {
    let mut count = 0;
    for socket in sockets {
        let served = iter::repeat_with(|| socket.serve_one(service));
        count += served.take(MOST_LAST_MESSAGES).take_while(|&was_waiting| was_waiting).count();
    }
    count > 0
}
