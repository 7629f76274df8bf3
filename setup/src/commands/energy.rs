//! `rawpmc energy` and `rawpmc energy gaps`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use rawpmc_linux::affinity;
use rawpmc_linux::energy::{Interface, SensorRequest, Sensors};
use rawpmc_linux::save::{expand_path, replace_file};

use super::report::render;
use crate::child::{Launch, Waiter};
use crate::energy::{Live, Plot, Timeline, Trace, gaps};
use crate::output::{Format, check_outputs};
use crate::results::{self, Loaded};
use crate::user::{User, act_as};

/// Show power live, or the energy of a command
#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_value_name = "EXPERIMENT")]
pub(crate) struct Args {
    #[command(subcommand)]
    experiment: Option<Experiment>,
    #[command(flatten)]
    shared: Shared,
    /// Seconds between live rows
    #[arg(short, long, value_name = "SECONDS", default_value = "1", value_parser = seconds, conflicts_with = "command")]
    interval: Duration,
    /// Stop after this long, not at Ctrl-C
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds, conflicts_with = "command")]
    duration: Option<Duration>,
    /// First measure the idle machine for this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    idle: Option<Duration>,
    /// Write samples to FILE as CSV
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Draw power over time
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Samples a second for --trace and --plot, up to 1000
    #[arg(long = "rate", value_name = "HZ", default_value = "50", value_parser = period_of_rate)]
    period: Duration,
    /// Save the totals too: JSON for .json, CSV for .csv, a page for .html, else the table
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The command to measure
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(Debug, clap::Subcommand)]
enum Experiment {
    /// Measure how often the package's energy counter updates
    Gaps(Gaps),
}

#[derive(Debug, clap::Args)]
struct Gaps {
    #[command(flatten)]
    shared: Shared,
    /// The CPU to poll on [default: the first one allowed]
    #[arg(short, long)]
    cpu: Option<usize>,
    /// How many gaps to measure
    #[arg(short = 'n', long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    count: u32,
    /// Add a line for each update to the table
    #[arg(long)]
    updates: bool,
    /// Where the gaps go, in TSC ticks, one a line
    #[arg(short, long, value_name = "FILE", default_value = "gaps.csv")]
    output: PathBuf,
}

#[derive(Debug, clap::Args)]
struct Shared {
    /// Read through this source only [default: the first that works]
    #[arg(long, ignore_case = true, value_parser = source_parser())]
    source: Option<Interface>,
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
}

impl Shared {
    fn open(&self, request: SensorRequest) -> anyhow::Result<Sensors> {
        let sources = self.source.as_ref().map_or(Interface::ALL, std::slice::from_ref);
        Ok(Sensors::open(&SensorRequest { sources, ..request }).required()?)
    }
}

fn source_parser() -> impl TypedValueParser<Value = Interface> {
    let sources = || Interface::ALL.iter().copied();
    let named = move |name: String| sources().find(|source| source.name().eq_ignore_ascii_case(&name));
    PossibleValuesParser::new(sources().map(Interface::name))
        .try_map(move |name| named(name).ok_or("no such source"))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.01..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds, 0.01 or more")
}

fn period_of_rate(text: &str) -> Result<Duration, &'static str> {
    let rate = text.trim().parse().ok().filter(|rate: &f64| (0.001..=1000.0).contains(rate));
    let period = rate.map(|rate| Duration::from_secs_f64(rate.recip()));
    period.ok_or("expected a number from 0.001 to 1000, which is as often as RAPL updates")
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    match &args.experiment {
        Some(Experiment::Gaps(gaps)) => run_gaps(gaps).map(|()| ExitCode::SUCCESS),
        None => run_timeline(args),
    }
}

fn run_timeline(args: &Args) -> anyhow::Result<ExitCode> {
    let mut sensors = args.shared.open(SensorRequest::MACHINE)?;
    let saved = args.output.as_deref().map(expand_path).transpose()?;
    let caller = User::sudo_caller()?;
    let user = caller.as_ref();
    act_as(user, || check_outputs([&args.trace, &args.plot, &saved].into_iter().flatten()))?;
    args.idle.into_iter().for_each(|time| sensors.measure_idle(time));

    let format = args.shared.format;
    let is_live = args.command.is_empty() && format != Format::Json;
    let command = (!args.command.is_empty()).then(|| args.command.join(" ".as_ref()).display().to_string());
    let mut timeline = Timeline::begin(sensors);
    add_series(&mut timeline, args, command.as_deref());
    let mut waiter = Waiter::new()?;
    if command.is_some() {
        waiter.start(&Launch { words: &args.command, user, ..Launch::default() })?;
    }
    let wait = |time, has_failed| if has_failed && command.is_none() { Ok(false) } else { waiter.wait(time) };
    let mut report = act_as(user, || Ok(timeline.run(args.duration, wait)))??;
    report.command = command;
    let status = waiter.finish()?.map_or(ExitCode::SUCCESS, |ended| ended.ending.status());
    if let Some(reason) = waiter.left_running() {
        let energies = report.regions.iter_mut().flat_map(|region| &mut region.energy);
        energies.for_each(|energy| energy.marks.insert(0, reason.clone()));
    }

    let saved = saved.map_or(Ok(()), |path| {
        let result = Loaded { name: path.display().to_string(), report: report.clone() };
        act_as(user, || replace_file(&path, &render(&result, None, &path)))
    });
    let totals = match format {
        Format::Csv if is_live => String::new(),
        _ if is_live => format!("\n{}", results::render(&report, format)),
        _ => results::render(&report, format),
    };
    let printed = io::stdout().write_all(totals.as_bytes());
    saved?;
    act_as(user, || Ok(timeline.finish()))??;
    // `main` turns a closed pipe into status 0, which must not replace the status of a command that failed.
    if status == ExitCode::SUCCESS
        || printed.as_ref().is_err_and(|cause| cause.kind() != io::ErrorKind::BrokenPipe)
    {
        printed?;
    }
    Ok(status)
}

/// Attaches the outputs that sample the energy while it is measured: live rows, the trace and the plot.
fn add_series(timeline: &mut Timeline, args: &Args, command: Option<&str>) {
    match (command, args.shared.format) {
        (None, Format::Table) => timeline.every(args.interval, Live::default()),
        (None, Format::Csv) => timeline.every(args.interval, Trace::to_stdout()),
        _ => {}
    }
    if let Some(path) = &args.trace {
        timeline.every(args.period, Trace::to_file(path));
    }
    if let Some(path) = &args.plot {
        timeline.every(args.period, Plot::new(path, command));
    }
}

fn run_gaps(args: &Gaps) -> anyhow::Result<()> {
    let first_allowed = affinity::allowed(nix::unistd::gettid())?.iter().next();
    let cpu = args.cpu.or(first_allowed).unwrap_or(0);
    let _pinned = affinity::pin(cpu)?;
    let sensors =
        args.shared.open(SensorRequest { cpu: Some(cpu), packages_only: true, ..SensorRequest::MACHINE })?;
    let user = User::sudo_caller()?;
    act_as(user.as_ref(), || check_outputs([&args.output]))?;
    let findings = gaps::measure(&sensors, cpu, args.count)?;
    let saved = act_as(user.as_ref(), || replace_file(&args.output, &findings.gaps_file()));
    let printed = io::stdout().write_all(findings.render(args.shared.format, args.updates).as_bytes());
    saved?;
    Ok(printed?)
}
