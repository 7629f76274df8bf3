//! `rawpmc roofline`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rawpmc_linux::save::{expand_path, extension, is_web_page, replace_file};
use rawpmc_model::CpuList;

use crate::child::{Ending, NotStarted};
use crate::output::{Format, check_outputs, tell};
use crate::results::protect_inputs;
use crate::roofline::{self, Cache, Ceilings, Plan, Precision, Roofline};
use crate::run::RunOptions;
use crate::user::{User, act_as};

/// Measure this machine's peak flops and bandwidths, and show which of them limits a command
#[derive(Debug, clap::Args)]
#[command(
    args_override_self = true,
    after_help = "The roofs are those of all CPUs that it may use; `taskset` chooses them."
)]
pub(crate) struct Args {
    /// Measure the ceilings again, although they are cached
    #[arg(long)]
    fresh: bool,
    /// Take the ceilings from a file that `roofline` saved as JSON
    #[arg(long, value_name = "FILE", conflicts_with = "fresh")]
    ceilings: Option<PathBuf>,
    /// The precision of flops that have no known one [default: double]
    #[arg(long, ignore_case = true)]
    precision: Option<Precision>,
    /// Count no flops or bytes: place only regions that declare their work, from one execution
    #[arg(long, requires = "command")]
    declared: bool,
    /// Execute the command once; events that do not fit together take turns, and are estimates
    #[arg(long, requires = "command")]
    once: bool,
    /// First run the command N times unmeasured
    #[arg(short, long, alias = "warmup", value_name = "N", requires = "command")]
    warm_up: Option<u16>,
    /// Go on although the command exits with a status other than 0
    #[arg(short, long, requires = "command")]
    ignore_failure: bool,
    /// The form of the output [default: by the extension of FILE, which may be .html; else table]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write to FILE instead of standard output, or with a command instead of standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The command to place under the roofs
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let user = User::sudo_caller()?;
    let (user, output) = (user.as_ref(), args.output.as_deref().map(expand_path).transpose()?);
    protect_inputs(output.as_deref(), args.ceilings.as_deref())?;
    act_as(user, || check_outputs(&output))?;
    let mut plan = Plan::new(args.options_of_run())?;
    if !args.command.is_empty() && !args.declared {
        plan.count_what_is_possible();
    }
    let mut roofline = Roofline::new(args.ceilings(&plan.cpus, user)?, args.precision);
    let mut ending = Ending::SUCCESS;
    if !args.command.is_empty() {
        let (measured, busy) = match plan.execute(&args.command, user) {
            Ok(outcome) => outcome,
            Err(error) => {
                let not_started = error.downcast::<NotStarted>()?;
                tell(format_args!("error: {not_started}"));
                return Ok(not_started.status());
            }
        };
        ending = measured.ending;
        let Some(report) = measured.report else { return Ok(ending.status()) };
        roofline.place(report, &plan, busy);
    }

    let text = args.render(&roofline, output.as_deref().unwrap_or("".as_ref()));
    let delivered: anyhow::Result<()> = match output {
        // If the file cannot be saved, the measurement is not lost.
        Some(path) => {
            act_as(user, || replace_file(&path, &text)).inspect_err(|_| tell(&roofline)).map_err(Into::into)
        }
        None if args.command.is_empty() => io::stdout().write_all(text.as_bytes()).map_err(Into::into),
        None => io::stderr().write_all(text.as_bytes()).map_err(Into::into),
    };
    if ending == Ending::SUCCESS {
        return delivered.map(|()| ExitCode::SUCCESS);
    }
    delivered.unwrap_or_else(|error| tell(format_args!("error: {error}")));
    Ok(ending.status())
}

impl Args {
    /// Whether a program reads the output from standard error, so that nothing else may go there.
    fn is_quiet(&self) -> bool {
        let is_for_people = io::stderr().is_terminal() || matches!(self.format, None | Some(Format::Table));
        !self.command.is_empty() && self.output.is_none() && !is_for_people
    }

    fn options_of_run(&self) -> RunOptions {
        RunOptions {
            warm_up: self.warm_up.map(u32::from),
            once: self.once || self.declared,
            ignore_failure: self.ignore_failure,
            is_quiet: self.is_quiet(),
            ..RunOptions::default()
        }
    }

    fn ceilings(&self, cpus: &CpuList, user: Option<&User>) -> anyhow::Result<Ceilings> {
        if let Some(path) = &self.ceilings {
            return Ok(act_as(user, || Ceilings::load(path, cpus))?);
        }
        let cache = Cache::new(cpus, user);
        if let Some(cached) = cache.as_ref().filter(|_| !self.fresh).and_then(Cache::load) {
            return Ok(cached);
        }
        if io::stderr().is_terminal() {
            tell(format_args!("measuring the ceilings of CPU {cpus}, which takes 4 to 8 seconds"));
        }
        let ceilings = roofline::measure(cpus)?;
        if let Some(Err(error)) = cache.map(|cache| cache.store(&ceilings)).filter(|_| !self.is_quiet()) {
            tell(format_args!("note: the ceilings are not cached: {}", error.reason()));
        }
        Ok(ceilings)
    }

    fn render(&self, roofline: &Roofline, output: &Path) -> String {
        match (self.format, &extension(output)[..]) {
            (Some(Format::Json), _) | (None, "json") => roofline.to_json(),
            (Some(Format::Csv), _) | (None, "csv") => roofline.to_csv(),
            (None, _) if is_web_page(output) => roofline.to_html(),
            (Some(Format::Table) | None, _) => roofline.to_string(),
        }
    }
}
