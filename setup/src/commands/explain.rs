//! `rawpmc explain`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rawpmc_linux::constants;
use rawpmc_linux::perf::core_groups;
use rawpmc_linux::save::expand_path;
use rawpmc_linux::sys::terminal::style_of;
use rawpmc_model::events::{model_name, processor_named};
use rawpmc_model::explain::{DEEPEST_LEVEL, perf_stat_line, read_counts};
use rawpmc_model::processor::Processor;
use rawpmc_model::report::Machine;
use rawpmc_model::{Code, Constants, Error, Request};

use super::report::show;
use super::run::Destination;
use crate::explain::explain;
use crate::results::{self, Loaded};
use crate::run::RunOptions;

/// The most bytes that a file of counts may have.
const LARGEST_FILE: u64 = 64 << 20;
/// The options of `run` that choose events, which the tree does here.
const CHOOSING: [&str; 5] = ["events", "groups", "metrics", "no_fixed", "once"];
/// The options that need a command.
const EXECUTING: [&str; 7] = ["command", "cpus", "energy", "repeat", "warm_up", "ignore_failure", "user"];

/// Say why a command is slow, and each of its regions
#[derive(Debug, clap::Args)]
#[command(args_override_self = true, mut_args = refuse_choosing)]
#[command(group(clap::ArgGroup::new("subject").args(["command", "counts", "print_events"]).required(true)))]
pub(crate) struct Args {
    /// Measure the whole tree down to level N [default: follow what is over its threshold]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(DEEPEST_LEVEL)))]
    level: Option<u8>,
    #[command(flatten)]
    options: RunOptions,
    #[command(flatten)]
    destination: Destination,
    /// Explain the output of `perf stat` in FILE, and run nothing. `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = EXECUTING, conflicts_with = "ring")]
    counts: Option<PathBuf>,
    /// Print the `perf stat` line that records what --counts needs
    #[arg(long, conflicts_with_all = EXECUTING, conflicts_with_all = ["format", "output"])]
    print_events: bool,
    /// The processor that perf runs on: a table's name, or a model such as GenuineIntel-6-8F [default: this one]
    #[arg(long, conflicts_with = "command")]
    model: Option<String>,
    /// Whether its cores run two threads [default: on with --model, else as here]
    #[arg(long, value_name = "on|off", conflicts_with = "command", hide_possible_values = true)]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    smt: Option<bool>,
    /// The command to explain. It is executed several times, and should do the same work each time
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn refuse_choosing(option: clap::Arg) -> clap::Arg {
    let refuse = |_: &str| Err::<String, _>("`explain` chooses its own events; try: `rawpmc run`");
    match CHOOSING.contains(&option.get_id().as_str()) {
        true if option.get_action().takes_values() => option.hide(true).value_parser(refuse),
        true => option.hide(true).conflicts_with_all(["command", "counts", "print_events"]),
        false => option,
    }
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if let Some(file) = &args.counts {
        explain_file(file, args)?;
    } else if args.print_events {
        let (processor, request) = args.recording_machine()?;
        writeln!(io::stdout(), "{}", perf_stat_line(&processor, &request, args.level)?)?;
    } else {
        return args
            .destination
            .measure(&args.options, |options, user| explain(&args.command, options, user, args.level));
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    /// The processor that perf runs on, and a request with its ring, tables and constants.
    fn recording_machine(&self) -> Result<(Processor, Request), Error> {
        let mut request = self.options.counting()?.request();
        let processor = if let Some(model) = &self.model {
            request.constants = Constants::default();
            processor_named(model, &request.tables)?
        } else {
            request.constants = constants::here();
            let here = core_groups().into_iter().map(|group| group.processor).find(|it| it.pmu.is_some());
            here.ok_or_else(|| {
                Code::NoPmu
                    .because("this machine has no PMU, so it is not the one that perf counts on")
                    .with_cure("--model; `rawpmc list --models` shows the names")
            })?
        };
        request.constants.smt = self.smt.or(request.constants.smt);
        Ok((processor, request))
    }
}

fn explain_file(file: &Path, args: &Args) -> anyhow::Result<()> {
    let output = args.destination.output.as_deref().map(expand_path).transpose()?;
    results::protect_inputs(output.as_deref(), [file])?;
    let (processor, request) = args.recording_machine()?;
    let name = file.display().to_string();
    let text = read(file).map_err(|cause| Error::io(format_args!("read {name}"), cause))?;
    let mut report =
        read_counts(&text, &processor, &request, args.level).map_err(|error| error.in_context(&name))?;

    let smt = request.constants.smt.or(processor.pmu.as_ref().map(|pmu| pmu.smt));
    let (model, state) = (model_name(&processor.identity), if smt == Some(true) { "on" } else { "off" });
    report.notes.push(format!("the counts of {name} are taken to be from {model}, with SMT {state}"));
    report.machine = Some(Machine { model: Some(model), smt, ..Machine::default() });
    let Destination { format, view, .. } = &args.destination;
    view.check(&report)?;
    let text = show(&Loaded { name, report }, *format, output.as_deref(), view, style_of(io::stdout()));
    results::deliver(output.as_deref(), &text)
}

/// The text of `file`. Bytes that are not UTF-8 are replaced, since an older locale may group digits with them.
fn read(file: &Path) -> io::Result<String> {
    let source: Box<dyn Read> =
        if file == "-".as_ref() as &Path { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut bytes = Vec::new();
    if source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 > LARGEST_FILE {
        return Err(io::Error::other("a file of counts may be at most 64 MiB"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
