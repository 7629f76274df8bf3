//! `rawpmc asm`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{ArgGroup, value_parser};
use rawpmc_linux::options::Options;
use rawpmc_linux::save::{expand_path, extension, replace_file};
use rawpmc_model::{CpuList, Error};

use crate::asm::{self, Assembler, Job, MOST_BYTES, Snippet, Syntax};
use crate::control::Cpus;
use crate::event_options::EventOptions;
use crate::output::{Format, check_outputs, tell};
use crate::results::protect_inputs;
use crate::run::RunOptions;
use crate::user::{User, act_as};

/// Measure some instructions: their cycles, their ports, or one's latency and throughput
#[derive(Debug, clap::Args)]
#[command(
    args_override_self = true,
    group = ArgGroup::new("source").required(true),
    after_help = "r14, rdi, rsi, rbp and rsp each point at the middle of 1 MiB of scratch memory. rdx is 0, the other \
                  general registers are 1, and vectors are 0."
)]
pub(crate) struct Args {
    /// Instructions, separated by semicolons or lines; or the name of a .s file
    #[arg(group = "source")]
    snippet: Option<String>,
    /// Read the snippet from FILE; - is standard input
    #[arg(short, long, group = "source")]
    file: Option<PathBuf>,
    /// The snippet is machine code in hex, such as '48 0f af c0'
    #[arg(long)]
    hex: bool,
    /// Instructions to run before the first copy; they are not counted
    #[arg(long, value_name = "INSTRUCTIONS")]
    init: Option<String>,
    /// The assembler's syntax
    #[arg(long, ignore_case = true, default_value = "intel")]
    syntax: Syntax,
    /// Make a dependent chain of the one instruction
    #[arg(long, conflicts_with = "throughput")]
    latency: bool,
    /// Make independent copies of the one instruction
    #[arg(long)]
    throughput: bool,
    /// Compare N copies of the snippet with 2 N [default: up to 256 instructions]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    unroll: Option<u32>,
    /// Run the copies N times in each sample [default: for 3 µs]
    #[arg(long = "loop", value_name = "N", value_parser = value_parser!(u32).range(..=1_000_000_000))]
    loops: Option<u32>,
    /// Take a pass that lasts this long for an endless loop
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = value_parser!(u32).range(1..=86_400))]
    timeout: u32,
    #[command(flatten)]
    counted: EventOptions,
    /// Set this CPU up meanwhile, and read its counters with rdpmc; needs root
    #[arg(short, long, alias = "cpus")]
    cpu: Option<usize>,
    /// Switch the hardware prefetchers of that CPU off meanwhile
    #[arg(long, requires = "cpu")]
    no_prefetch: bool,
    /// Take its SMT sibling offline meanwhile
    #[arg(long, requires = "cpu")]
    no_smt: bool,
    /// Take counters that someone else is using
    #[arg(long, requires = "cpu")]
    force: bool,
    /// Under root, run the snippet as this user [default: the one who called sudo, or nobody]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// The form of the output [default: by the extension of FILE, else table]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write to FILE instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Measure one pass for `asm`
#[derive(Debug, clap::Args)]
pub(crate) struct Worker {
    job: PathBuf,
    answer: PathBuf,
}

impl Worker {
    pub(crate) fn run(&self) -> anyhow::Result<ExitCode> {
        asm::work(&self.job, &self.answer).map(|()| ExitCode::SUCCESS)
    }
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let options = args.options_of_run();
    let (user, output) = (options.user()?, args.output.as_deref().map(expand_path).transpose()?);
    protect_inputs(output.as_deref(), args.file())?;
    act_as(user.as_ref(), || check_outputs(&output))?;
    let job = Job {
        snippet: args.snippet(user.as_ref())?,
        unroll: args.unroll,
        // To nanoBench, 0 means no loop.
        loops: args.loops.map(|loops| loops.max(1)),
        timeout: args.timeout,
        user: args.user.clone(),
        ..Job::default()
    };
    let wanted =
        Options { backend: Options::with_tables().with_environment()?.backend, ..options.counting()? };
    let outcome = asm::measure(job, wanted, args.cpu, &options)?;

    let (text, shows_doubts) = match (args.format, &extension(output.as_deref().unwrap_or("".as_ref()))[..]) {
        (Some(Format::Json), _) | (None, "json") => (outcome.to_json(), false),
        (Some(Format::Csv), _) | (None, "csv") => (outcome.to_csv(), false),
        _ => (outcome.to_string(), output.is_none()),
    };
    if let Some(warning) = outcome.warning().filter(|_| !shows_doubts) {
        tell(format_args!("warning: {warning}"));
    }
    match output {
        // If the file cannot be saved, the measurement is not lost.
        Some(path) => act_as(user.as_ref(), || replace_file(&path, &text)).inspect_err(|_| tell(&outcome))?,
        None => io::stdout().write_all(text.as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    /// The options that `asm` shares with `run`.
    fn options_of_run(&self) -> RunOptions {
        RunOptions {
            cpus: self.cpu.map(|cpu| Cpus::These(CpuList::of(cpu))),
            counted: self.counted.clone(),
            user: self.user.clone(),
            no_prefetch: self.no_prefetch,
            no_smt: self.no_smt,
            force: self.force,
            ..RunOptions::default()
        }
    }

    fn file(&self) -> Option<&Path> {
        let named = self.snippet.as_deref().filter(|it| !it.contains([';', '\n'])).map(Path::new);
        self.file.as_deref().or(named.filter(|path| ["s", "asm", "hex"].contains(&&*extension(path))))
    }

    /// Files are read as `user`.
    fn snippet(&self, user: Option<&User>) -> Result<Snippet, Error> {
        let (text, origin) = match self.file() {
            Some(path) => (act_as(user, || read(path))?, path.display().to_string()),
            None => (self.snippet.clone().unwrap_or_default(), "snippet".into()),
        };
        let unprivileged = asm::least_privileged(self.user.as_deref())?;
        let assembler = Assembler { syntax: self.syntax, user: unprivileged.as_ref() };
        let is_hex = self.hex || self.file().is_some_and(|path| extension(path) == "hex");
        let code = if is_hex { asm::parse_hex(&text)? } else { assembler.assemble(&text, &origin)? };
        let init = self.init.as_ref().map(|init| assembler.assemble(init, "--init")).transpose()?;
        let snippet = Snippet::new(code, init.unwrap_or_default())?;
        match (self.latency, self.throughput) {
            (true, _) => asm::latency(&snippet),
            (_, true) => asm::throughput(&snippet),
            _ => Ok(snippet),
        }
    }
}

fn read(path: &Path) -> Result<String, Error> {
    let (mut bytes, limit) = (Vec::new(), MOST_BYTES as u64 + 1);
    let outcome = match path == Path::new("-") {
        true => io::stdin().take(limit).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    outcome.map_err(|cause| Error::io(format_args!("read {}", path.display()), cause))?;
    if bytes.len() > MOST_BYTES {
        return Err(Error::invalid(format!("{} has more than {MOST_BYTES} bytes", path.display())));
    }
    if bytes.contains(&0) {
        let cause = format!("{} is not text in UTF-8", path.display());
        return Err(
            Error::invalid(cause).with_cure("saving it as UTF-8; for machine code, `xxd -p` and --hex")
        );
    }
    // To the assembler a lone CR ends no line, so a comment would swallow the instructions after it.
    Ok(String::from_utf8_lossy(&bytes)
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}
