//! Starting a command: as whom, where, and with which variables.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::{error, fmt};

use nix::sched::CpuSet;
use nix::sys::signal::SigSet;
use rawpmc::Error;
use rawpmc::internal::CpuList;
use rawpmc::internal::report::text::printable;

use super::sys::LastSteps;
use super::usage::{Usage, Words};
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
}

/// The program could not be started.
#[derive(Debug)]
pub(crate) struct NotStarted {
    program: String,
    cause: io::Error,
}

impl Launch<'_> {
    /// Gives the child, and what it had used when it called `exec`.
    pub(super) fn spawn(&self, signal_mask: SigSet) -> anyhow::Result<(Child, Usage)> {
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
        LastSteps { user: self.user.cloned(), cpus, signal_mask, report }.add_to(&mut command);
        let program = printable(&program.to_string_lossy());
        let child = command.spawn().map_err(|cause| NotStarted { program, cause })?;
        // With it goes this end of the pipe, so a child that was killed early is not waited for.
        drop(command);
        let mut words = Words::default();
        reader
            .read_exact(words.as_flattened_mut())
            .map_err(|_| Error::unavailable("the command was killed before it began"))?;
        Ok((child, Usage::from_words(words)))
    }
}

fn cpu_set(cpus: &CpuList) -> Result<CpuSet, Error> {
    let mut set = CpuSet::new();
    let beyond = |_| Error::unavailable(format!("a command can be pinned to CPUs below {}", CpuSet::count()));
    cpus.iter().try_for_each(|cpu| set.set(cpu)).map(|()| set).map_err(beyond)
}

impl NotStarted {
    /// As a shell gives it.
    pub(crate) fn status(&self) -> ExitCode {
        ExitCode::from(if self.cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
    }
}

impl fmt::Display for NotStarted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cure = match self.cause.kind() {
            io::ErrorKind::NotFound if !self.program.contains('/') && Path::new(&self.program).is_file() => {
                format!("./{}, since the current directory is not on the PATH", self.program)
            }
            io::ErrorKind::NotFound => "a program on the PATH, or its full path".into(),
            _ => "a program that its user may execute".into(),
        };
        Error::io(format_args!("run {}", self.program), &self.cause).with_cure(cure).fmt(f)
    }
}

impl error::Error for NotStarted {}
