//! Waiting for time to pass, for the measured command to end, or for the user to interrupt.

use std::collections::BTreeSet;
use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitCode, ExitStatus};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::resource::UsageWho;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use rawpmc_linux::affinity;
use rawpmc_linux::usage::Usage;
use rawpmc_model::{Code, CpuList, Reason};
use rawpmc_read::sys::tsc;

use super::launch::{Launch, WhenReady};
use super::orphans::Orphans;
use super::{signals, sys};

/// Starts a command and waits for it. Once a waiter exists, no signal that can be caught ends this process,
/// so that it can always put the machine back.
pub(crate) struct Waiter {
    signals: SignalFd,
    original_mask: SigSet,
    interruption: Option<i32>,
    running: Option<Running>,
    orphans: Orphans,
    left_running: BTreeSet<String>,
}

struct Running {
    child: Child,
    /// The time of its `exec`, in ticks.
    began: u64,
    before_exec: Usage,
}

/// A command that has ended.
pub(crate) struct Ended {
    pub(crate) ending: Ending,
    /// Its first process, and where that was last allowed to run.
    pub(crate) process: Pid,
    pub(crate) last_cpus: Option<CpuList>,
    /// The time from its `exec` on.
    pub(crate) ticks: u64,
    /// What it used in that time, together with all of its descendants that have ended.
    pub(crate) usage: Usage,
}

impl Running {
    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// This leaves the process unreaped, so that it can still be looked at.
    fn has_ended(&self) -> nix::Result<bool> {
        match waitid(Id::Pid(self.pid()), WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT)
        {
            // `nix` has no name for a real-time signal that ended it.
            Err(Errno::EINVAL) => Ok(true),
            status => Ok(status? != WaitStatus::StillAlive),
        }
    }
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Exited(i32),
    Signalled(i32),
}

impl Waiter {
    pub(crate) fn new() -> nix::Result<Self> {
        let mask = signals::deferrable();
        sys::keep_ended_children()?;
        Ok(Self {
            signals: SignalFd::with_flags(&mask, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?,
            original_mask: mask.thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
            interruption: None,
            running: None,
            orphans: Orphans::default(),
            left_running: BTreeSet::new(),
        })
    }

    pub(crate) fn start(&mut self, launch: &Launch<'_>) -> anyhow::Result<()> {
        self.start_with(launch, None)
    }

    pub(crate) fn start_with(
        &mut self,
        launch: &Launch<'_>,
        when_ready: Option<WhenReady<'_>>,
    ) -> anyhow::Result<()> {
        self.orphans.adopt_next();
        let (child, began, before_exec) = launch.spawn(self.original_mask, when_ready)?;
        self.running = Some(Running { child, began, before_exec });
        Ok(())
    }

    /// Waits for at most `time`. Returns false once the command has ended or, if there is none, once
    /// the user has interrupted.
    pub(crate) fn wait(&mut self, time: Duration) -> anyhow::Result<bool> {
        self.wait_for(&[], time)
    }

    /// As [`wait`](Self::wait), but also returns when one of `others` can be read.
    pub(crate) fn wait_for(&mut self, others: &[BorrowedFd<'_>], time: Duration) -> anyhow::Result<bool> {
        if self.is_over()? {
            return Ok(false);
        }
        let watched = others.iter().copied().chain([self.signals.as_fd()]);
        let mut watched: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        match ppoll(&mut watched, Some(time.into()), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let has_signal = watched.last().and_then(PollFd::any) == Some(true);
        self.interruption()?;
        let is_over = self.is_over()?;
        if let Some(running) = self.running.as_ref().filter(|_| has_signal && !is_over) {
            self.orphans.reap(running.pid())?;
        }
        Ok(!is_over)
    }

    /// The last signal that asked this process to end. Each is passed on to the command.
    pub(crate) fn interruption(&mut self) -> anyhow::Result<Option<i32>> {
        while let Some(info) = self.signals.read_signal()? {
            let signal = info.ssi_signo.cast_signed();
            // A script ignores the terminal's signals for its background jobs, and may still send them.
            let is_ignored = sys::is_ignored(signal) && ![SIGINT, SIGQUIT, SIGTERM].contains(&signal);
            if signal == SIGCHLD || is_ignored {
                continue;
            }
            self.interruption = Some(signal);
            // The terminal sends its signals, which have no sender, to the command as well.
            let is_from_terminal = info.ssi_pid == 0 && [SIGINT, SIGQUIT, SIGHUP].contains(&signal);
            if let Some(running) = self.running.as_ref().filter(|_| !is_from_terminal) {
                sys::send(running.pid(), signal);
            }
        }
        Ok(self.interruption)
    }

    /// Ends the command, whatever signals it blocks.
    pub(crate) fn kill(&self) {
        self.running.iter().for_each(|running| sys::send(running.pid(), Signal::SIGKILL as i32));
    }

    fn is_over(&self) -> anyhow::Result<bool> {
        match &self.running {
            Some(running) => Ok(running.has_ended()?),
            None => Ok(self.interruption.is_some()),
        }
    }

    /// Waits for the command. `None` if there is none.
    pub(crate) fn finish(&mut self) -> anyhow::Result<Option<Ended>> {
        let Some(mut running) = self.running.take() else { return Ok(None) };
        let (process, last_cpus) = (running.pid(), affinity::allowed(running.pid()).ok());
        let earlier_children = Usage::read(UsageWho::RUSAGE_CHILDREN);
        let ending = Ending::from(running.child.wait()?);
        let ticks = tsc::now().saturating_sub(running.began);
        let usage = Usage::read(UsageWho::RUSAGE_CHILDREN).minus(earlier_children).minus(running.before_exec);
        self.orphans.reap(process)?;
        self.left_running = self.orphans.leave_behind();
        Ok(Some(Ended { ending, process, last_cpus, ticks, usage: usage.plus(self.orphans.usage) }))
    }

    /// Why the figures of the command that has finished are only a part, if processes of it still run.
    /// Waiting for them would hang on a daemon.
    pub(crate) fn left_running(&self) -> Option<Reason> {
        let names: Vec<String> = self.left_running.iter().map(|name| format!("`{name}`")).collect();
        let cure = "end the command with `wait`, or start its servers beforehand";
        (!names.is_empty()).then(|| {
            let cause = "was still running when the command ended, and the rest of its work is missing";
            Code::Incomplete.because(format_args!("{} {cause}", names.join(", "))).with_cure(cure)
        })
    }
}

impl Ending {
    pub(crate) const SUCCESS: Self = Self::Exited(0);

    /// The exit status that a shell would give.
    pub(crate) fn status(self) -> ExitCode {
        let code = match self {
            Self::Exited(code) => code,
            Self::Signalled(signal) => 128 + signal,
        };
        u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from)
    }
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        status.signal().map_or_else(|| Self::Exited(status.code().unwrap_or(1)), Self::Signalled)
    }
}

/// Completes "the command ...".
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exited(code) => write!(f, "exited with status {code}"),
            Self::Signalled(number) => match Signal::try_from(number) {
                Ok(signal) => write!(f, "was stopped by {signal}"),
                Err(_) => write!(f, "was stopped by signal {number}"),
            },
        }
    }
}
