//! `rawpmc run`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rawpmc_linux::save::{expand_path, replace_file};
use rawpmc_model::report::text::printable;
use rawpmc_model::report::{Report, Verdict};

use super::report::render;
use crate::child::{Ending, NotStarted};
use crate::output::{Format, check_outputs, tell};
use crate::results::{self, Loaded};
use crate::run::{self, Measured};
use crate::user::{User, act_as};

/// Measure a command, with any number of events
#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
pub(crate) struct Args {
    #[command(flatten)]
    options: run::RunOptions,
    #[command(flatten)]
    destination: Destination,
    /// The command to measure
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

// Where the report of `run` or `explain` goes. A doc comment here would replace the subcommand's help.
#[derive(Debug, clap::Args)]
pub(super) struct Destination {
    /// The form of the report [default: by the extension of FILE, else table]
    #[arg(long, ignore_case = true)]
    pub(super) format: Option<Format>,
    /// Write the report to FILE instead of standard error
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let measure =
        |options: &_, user: Option<&_>| Ok(run::measure(&[&args.command], options, user, None)?.remove(0));
    args.destination.measure(&args.options, measure)
}

impl Destination {
    /// Checks that the report can be saved, calls `measure`, delivers the report, and gives the exit status.
    pub(super) fn measure(
        &self,
        options: &run::RunOptions,
        measure: impl FnOnce(&run::RunOptions, Option<&User>) -> anyhow::Result<Measured>,
    ) -> anyhow::Result<ExitCode> {
        let user = options.user()?;
        let output = self.output.as_deref().map(expand_path).transpose()?;
        act_as(user.as_ref(), || check_outputs(&output))?;
        let mut options = options.clone();
        let is_for_people = io::stderr().is_terminal() || matches!(self.format, None | Some(Format::Table));
        options.is_quiet = output.is_none() && !is_for_people;
        let Measured { report, ending, .. } = match measure(&options, user.as_ref()) {
            Ok(measured) => measured,
            Err(error) => {
                let not_started = error.downcast::<NotStarted>()?;
                tell(format_args!("error: {not_started}"));
                return Ok(not_started.status());
            }
        };
        let is_delivered = match (report, output) {
            (Some(report), Some(path)) => save(report, &path, self.format, user.as_ref()),
            (Some(report), None) => {
                let text = results::render(&report, self.format.unwrap_or_default());
                let failure = io::stderr().write_all(text.as_bytes()).err();
                failure.is_none_or(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
            }
            (None, _) => true,
        };
        Ok(if is_delivered || ending != Ending::SUCCESS { ending.status() } else { ExitCode::FAILURE })
    }
}

/// Saves `report`, and says whether that worked. If not, it goes to standard error, so that the runs are not lost.
fn save(report: Report, path: &Path, format: Option<Format>, user: Option<&User>) -> bool {
    let result = Loaded { name: path.display().to_string(), report };
    let text = render(&result, format, path);
    let saved = act_as(user, || replace_file(path, &text));
    match &saved {
        Ok(()) => warn_of_doubts(&result.report),
        Err(error) => tell(format_args!("{}\nerror: {error}", result.report)),
    }
    saved.is_ok()
}

/// Prints the doubtful verdicts of a saved report, since a script may use the file without anyone reading it.
fn warn_of_doubts(report: &Report) {
    for region in &report.regions {
        if region.calls_with(Verdict::Unchecked) + region.calls_with(Verdict::Invalid) > 0 {
            tell(printable(&format!("warning: `{}`: {}", region.title(), report.verdict_line(region))));
        }
    }
}
