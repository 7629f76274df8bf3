//! Waiting for time to pass, for the measured command to end, or for the user to interrupt.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitCode};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rawpmc::Error;

pub(crate) struct Waiter {
    child: Option<Child>,
    signals: SignalFd,
}

impl Waiter {
    /// Starts `command`, unless it is empty.
    pub fn start(command: &[OsString]) -> anyhow::Result<Self> {
        let mask = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGCHLD]);
        let signals = SignalFd::with_flags(&mask, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        let spawn = |(program, arguments): (&OsString, &[OsString])| {
            Command::new(program).args(arguments).spawn().map_err(|cause| {
                Error::io(format_args!("run {}", program.display()), cause)
                    .with_cure("a program on the PATH, or its full path")
            })
        };
        let child = command.split_first().map(spawn).transpose()?;
        // Only now, since the command would inherit the mask.
        mask.thread_block()?;
        Ok(Self { child, signals })
    }

    /// Waits for at most `time`. Returns false once the measurement should end.
    pub fn wait(&mut self, time: Duration) -> anyhow::Result<bool> {
        if self.has_ended()? {
            return Ok(false);
        }
        match ppoll(&mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)], Some(time.into()), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        while let Some(info) = self.signals.read_signal()? {
            match (Signal::try_from(info.ssi_signo.cast_signed())?, &self.child) {
                (Signal::SIGCHLD, _) => {}
                (_, None) => return Ok(false),
                // The terminal sends its signals, which have no sender, to the command as well.
                (_, Some(_)) if info.ssi_pid == 0 => {}
                (signal, Some(child)) => kill(Pid::from_raw(child.id().cast_signed()), signal)?,
            }
        }
        Ok(!self.has_ended()?)
    }

    fn has_ended(&mut self) -> anyhow::Result<bool> {
        Ok(self.child.as_mut().map(Child::try_wait).transpose()?.flatten().is_some())
    }

    /// The command's status, as a shell would give it.
    pub fn status(mut self) -> anyhow::Result<ExitCode> {
        let Some(status) = self.child.as_mut().map(Child::wait).transpose()? else {
            return Ok(ExitCode::SUCCESS);
        };
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
    }
}
