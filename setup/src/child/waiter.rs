//! Waiting for time to pass, for the measured command to end, or for the user to interrupt.

use std::fmt;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitCode, ExitStatus};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::resource::UsageWho;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use rawpmc::internal::{CpuList, affinity};

use super::launch::Launch;
use super::sys;
use super::usage::Usage;

/// Once one exists, Ctrl-C and its kin no longer end this process, which can so finish tidily.
pub(crate) struct Waiter {
    signals: SignalFd,
    original_mask: SigSet,
    interruption: Option<Signal>,
    running: Option<Running>,
}

struct Running {
    child: Child,
    earlier_children: Usage,
    before_exec: Usage,
}

impl Running {
    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// It leaves the process unreaped, so that it can still be looked at.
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
        let mut mask = SigSet::from_iter([Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGCHLD]);
        if !sys::is_ignored(Signal::SIGHUP) {
            mask.add(Signal::SIGHUP);
        }
        sys::keep_ended_children()?;
        Ok(Self {
            signals: SignalFd::with_flags(&mask, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?,
            original_mask: mask.thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
            interruption: None,
            running: None,
        })
    }

    pub(crate) fn start(&mut self, launch: &Launch<'_>) -> anyhow::Result<()> {
        let mut earlier_children = Usage::read(UsageWho::RUSAGE_CHILDREN)?;
        // The time runs from the `exec` alone.
        earlier_children.ticks = 0;
        let (child, before_exec) = launch.spawn(self.original_mask)?;
        self.running = Some(Running { child, earlier_children, before_exec });
        Ok(())
    }

    /// Waits for at most `time`. Returns false once the command has ended or, if there is none, once
    /// the user has interrupted.
    pub(crate) fn wait(&mut self, time: Duration) -> anyhow::Result<bool> {
        if self.is_over()? {
            return Ok(false);
        }
        match ppoll(&mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)], Some(time.into()), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        self.interruption()?;
        Ok(!self.is_over()?)
    }

    /// The last signal that asked this process to end. Each is passed on to the command.
    pub(crate) fn interruption(&mut self) -> anyhow::Result<Option<Signal>> {
        while let Some(info) = self.signals.read_signal()? {
            let signal = Signal::try_from(info.ssi_signo.cast_signed())?;
            if signal == Signal::SIGCHLD {
                continue;
            }
            self.interruption = Some(signal);
            // The terminal sends its signals, which have no sender, to the command as well.
            if let Some(running) = self.running.as_ref().filter(|_| info.ssi_pid != 0) {
                // A command that has become another user is waited for.
                let _ = kill(running.pid(), signal);
            }
        }
        Ok(self.interruption)
    }

    fn is_over(&self) -> anyhow::Result<bool> {
        match &self.running {
            Some(running) => Ok(running.has_ended()?),
            None => Ok(self.interruption.is_some()),
        }
    }

    /// Where the command's first thread may run, or last could. Ask before [`finish`](Self::finish).
    pub(crate) fn cpus(&self) -> Option<CpuList> {
        affinity::allowed(self.running.as_ref()?.pid()).ok()
    }

    /// Waits for the command, if there is one. Gives what it used from its `exec` on, together with
    /// the children that it waited for.
    pub(crate) fn finish(&mut self) -> anyhow::Result<(Ending, Usage)> {
        let Some(mut running) = self.running.take() else { return Ok((Ending::SUCCESS, Usage::default())) };
        let ending = Ending::from(running.child.wait()?);
        let all = Usage::read(UsageWho::RUSAGE_CHILDREN)?;
        Ok((ending, all.less(running.earlier_children).less(running.before_exec)))
    }
}

impl Ending {
    pub(crate) const SUCCESS: Self = Self::Exited(0);

    /// As a shell would give it.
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
