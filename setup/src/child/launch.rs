//! Starting a command: as whom, where, and with which variables.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::{error, fmt, thread};

use nix::sched::CpuSet;
use nix::sys::signal::SigSet;
use rawpmc_linux::usage::Usage;
use rawpmc_model::report::text::printable;
use rawpmc_model::{CpuList, Error};

use super::sys::PreExec;
use crate::user::User;

/// A command. By default it inherits everything.
#[derive(Debug, Default)]
pub(crate) struct Launch<'a> {
    /// The program, then its arguments.
    pub(crate) words: &'a [OsString],
    pub(crate) user: Option<&'a User>,
    pub(crate) cpus: Option<&'a CpuList>,
    /// `None` removes the variable.
    pub(crate) environment: Vec<(&'static str, Option<OsString>)>,
    pub(crate) discards_output: bool,
    /// The soft and the hard limit on its descriptors, where this process has raised its own.
    pub(crate) descriptor_limits: Option<(u64, u64)>,
}

/// Runs when the child has been forked, and waits just before its `exec`.
pub(super) type WhenReady<'a> = &'a mut (dyn FnMut() + Send);

/// The program could not be started.
#[derive(Debug)]
pub(crate) struct NotStarted {
    program: String,
    cause: io::Error,
}

impl Launch<'_> {
    /// Gives the child, the time in ticks at which it called `exec`, and what it had used by then.
    pub(super) fn spawn(
        &self,
        signal_mask: SigSet,
        when_ready: Option<WhenReady<'_>>,
    ) -> anyhow::Result<(Child, u64, Usage)> {
        let (program, arguments) =
            self.words.split_first().ok_or_else(|| Error::invalid("the command is empty"))?;
        let mut command = Command::new(program);
        command.args(arguments).envs(self.user.iter().flat_map(|user| user.environment()));
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if self.discards_output {
            command.stdout(Stdio::null());
        }
        let (mut reader, report) = io::pipe()?;
        let cpus = self.cpus.map(cpu_set).transpose()?;
        let (ours, theirs) = when_ready.is_some().then(UnixStream::pair).transpose()?.unzip();
        let handshake = theirs.zip(ours.as_ref().map(AsRawFd::as_raw_fd));
        let (user, descriptor_limits) = (self.user.cloned(), self.descriptor_limits);
        PreExec { user, cpus, descriptor_limits, signal_mask, report, handshake }.add_to(&mut command);
        let spawned = thread::scope(|scope| {
            // `spawn` returns only after the `exec`, so another thread has to answer the child.
            if let Some((mut socket, when_ready)) = ours.as_ref().zip(when_ready) {
                thread::Builder::new().spawn_scoped(scope, move || {
                    socket.read_exact(&mut [0])?;
                    when_ready();
                    socket.write_all(&[0])
                })?;
            }
            let spawned = command.spawn();
            // With it go our copies of the child's ends, so a child that was killed early is not waited for.
            drop(command);
            spawned
        });
        let program = printable(&program.to_string_lossy());
        let child = spawned.map_err(|cause| NotStarted { program, cause })?;
        let mut so_far = Vec::new();
        reader.read_to_end(&mut so_far)?;
        let killed = |_| Error::unavailable("the command was killed before it began");
        let (began, usage) = postcard::from_bytes(&so_far).map_err(killed)?;
        Ok((child, began, usage))
    }
}

fn cpu_set(cpus: &CpuList) -> Result<CpuSet, Error> {
    let mut set = CpuSet::new();
    let beyond = |_| Error::unavailable(format!("a command can be pinned to CPUs below {}", CpuSet::count()));
    cpus.iter().try_for_each(|cpu| set.set(cpu)).map(|()| set).map_err(beyond)
}

impl NotStarted {
    /// The exit status that a shell would give.
    pub(crate) fn status(&self) -> ExitCode {
        ExitCode::from(self.code())
    }

    pub(crate) fn code(&self) -> u8 {
        if self.cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl fmt::Display for NotStarted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cure = match self.cause.kind() {
            io::ErrorKind::NotFound if !self.program.contains('/') && Path::new(&self.program).is_file() => {
                format!("./{}, since the current directory is not on the PATH", self.program)
            }
            io::ErrorKind::NotFound if self.program.split('/').next().is_some_and(|it| it.contains('=')) => {
                "`env` before it, since no shell runs the command".into()
            }
            io::ErrorKind::NotFound => "a program on the PATH, or its full path".into(),
            _ => "a program that its user may execute".into(),
        };
        Error::io(format_args!("run {}", self.program), &self.cause).with_cure(cure).fmt(f)
    }
}

impl error::Error for NotStarted {}
