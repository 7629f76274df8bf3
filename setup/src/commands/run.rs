//! `rawpmc run`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use rawpmc_linux::save::{expand_path, replace_file};
use rawpmc_linux::sys::terminal::style_of;
use rawpmc_model::report::text::printable;
use rawpmc_model::report::{Report, Revision, Verdict};

use super::report::show;
use crate::child::{Ending, NotStarted};
use crate::git;
use crate::output::{Format, check_outputs, tell};
use crate::results::{self, Loaded, ViewOptions};
use crate::run::{self, Measured};
use crate::simulate::SimulateOption;
use crate::sweep::SweepOptions;
use crate::timeline::StreamTarget;
use crate::trace::Trace;
use crate::user::{User, act_as};
use crate::watch::WatchOptions;

/// Measure a command, with any number of events
#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
pub(crate) struct Args {
    #[command(flatten)]
    options: run::RunOptions,
    #[command(flatten)]
    simulation: SimulateOption,
    #[command(flatten)]
    sweep: SweepOptions,
    #[command(flatten)]
    destination: Destination,
    /// Write each call of each region to FILE, with its counts, as a trace that Perfetto opens
    #[arg(long, value_name = "FILE", conflicts_with = "simulate")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    watch: WatchOptions,
    /// The command to measure
    #[arg(required_unless_present_any = WatchOptions::WITHOUT_COMMAND, trailing_var_arg = true, help_heading = None)]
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
    /// Save TEXT with the result, beside the git commit of the current directory
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    #[command(flatten)]
    pub(super) view: ViewOptions,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let sweep = args.sweep.of(&args.command)?;
    let Destination { format, output, view, .. } = &args.destination;
    let output = output.as_deref().map(expand_path).transpose()?;
    args.destination.measure(&args.options.clone().simulating(args.simulation.simulate), |options, user| {
        let target =
            StreamTarget { format: *format, output: output.clone(), view: view.clone(), user: user.cloned() };
        let mut watch = args.watch.begin(target)?;
        let plainly = |options: &_| match &sweep {
            Some(sweep) => sweep.measure(options, user),
            None => Ok(run::measure(&[&args.command], options, user, None)?.remove(0)),
        };
        let mut measure = |options: &_| watch.measure(&args.command, options, user, &plainly);
        let measured = match &args.trace {
            Some(path) => traced(&expand_path(path)?, output.as_ref(), options, user, measure),
            None => measure(options),
        }?;
        Ok(watch.end(measured))
    })
}

/// Calls `measure`, and saves the trace as `path`.
fn traced(
    path: &PathBuf,
    output: Option<&PathBuf>,
    options: &run::RunOptions,
    user: Option<&User>,
    measure: impl FnOnce(&run::RunOptions) -> anyhow::Result<Measured>,
) -> anyhow::Result<Measured> {
    act_as(user, || check_outputs(output.into_iter().chain([path])))?;
    let (mut options, trace) = (options.clone(), Arc::new(Trace::new(user)?));
    options.trace = Some(Arc::clone(&trace));
    let mut measured = measure(&options)?;
    let save = |report: &mut Report| trace.save(path, report, user).map(|note| report.notes.extend(note));
    if let Some(Err(error)) = measured.report.as_mut().map(save) {
        measured.fail(error);
    }
    Ok(measured)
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
        self.view.check_form(results::is_table(self.format, output.as_deref().unwrap_or("".as_ref())))?;
        let mut options = options.clone();
        let is_for_people = io::stderr().is_terminal() || matches!(self.format, None | Some(Format::Table));
        options.is_quiet = output.is_none() && !is_for_people;
        let revision = self.revision(user.as_ref());
        let Measured { report, ending, .. } = match measure(&options, user.as_ref()) {
            Ok(measured) => measured,
            Err(error) => {
                let not_started = error.downcast::<NotStarted>()?;
                tell(format_args!("error: {not_started}"));
                return Ok(not_started.status());
            }
        };
        let named_events = options.named_events()?;
        let is_delivered = report.is_none_or(|report| {
            self.deliver(Report { named_events, revision, ..report }, output.as_deref(), user.as_ref())
        });
        Ok(if is_delivered || ending != Ending::SUCCESS { ending.status() } else { ExitCode::FAILURE })
    }

    /// Only a result that is kept is worth asking git for.
    fn revision(&self, user: Option<&User>) -> Revision {
        let given = rawpmc_linux::machine::given_revision();
        let is_kept = !results::is_table(self.format, self.output.as_deref().unwrap_or("".as_ref()));
        let label = self.label.clone().or(given.label.clone());
        Revision { label, ..if is_kept && given.commit.is_none() { git::revision(user) } else { given } }
    }

    /// Saves or prints `report`, and says whether that worked as asked. A mistake never loses the runs: a report
    /// that cannot be saved is printed, and one that lacks a chosen column or region is given whole.
    fn deliver(&self, report: Report, output: Option<&Path>, user: Option<&User>) -> bool {
        let mistake = self.view.check(&report).err();
        let view = if mistake.is_none() { &self.view } else { &ViewOptions::default() };
        let result = Loaded { name: output.unwrap_or("".as_ref()).display().to_string(), report };
        let text = show(&result, self.format, output, view, style_of(io::stderr()));
        let is_written = match output {
            Some(path) => act_as(user, || replace_file(path, &text))
                .inspect(|()| warn_of_doubts(&result.report))
                .inspect_err(|error| tell(format_args!("{}\nerror: {error}", result.report)))
                .is_ok(),
            None => {
                let failure = io::stderr().write_all(text.as_bytes()).err();
                failure.is_none_or(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
            }
        };
        mistake.iter().for_each(|error| tell(format_args!("error: {error}")));
        is_written && mistake.is_none()
    }
}

/// Prints the doubtful verdicts of a saved report, since a script may use the file without anyone reading it.
fn warn_of_doubts(report: &Report) {
    for region in &report.regions {
        if region.calls_with(Verdict::Unchecked) + region.calls_with(Verdict::Invalid) > 0 {
            tell(printable(&format!("warning: `{}`: {}", region.title(), report.verdict_line(region))));
        }
    }
}
