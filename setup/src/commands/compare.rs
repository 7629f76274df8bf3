//! `rawpmc compare`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use nix::unistd::{AccessFlags, access};
use rawpmc_linux::save::extension;
use rawpmc_model::Error;
use rawpmc_model::report::Report;
use rawpmc_model::report::text::printable;

use crate::child::Ending;
use crate::compare::{Options, conclude, needs_more_runs, parts_of};
use crate::html;
use crate::output::{check_outputs, tell};
use crate::results::{Loaded, load_jobs, protect_inputs};
use crate::run::{self, MoreRuns};
use crate::simulate::SimulateOption;
use crate::user::act_as;

/// The default number of runs of each command. Fewer give a confidence interval that is too wide to use.
const RUNS: u32 = 10;
/// A simulation is slow, and has no noise of its own. This many runs show whether the program has any.
const SIMULATED_RUNS: u32 = 3;
/// While a gate cannot tell, runs are added up to this number.
const MOST_RUNS: u32 = 100;
/// No run is added once the runs have taken this long.
const LONGEST: Duration = Duration::from_secs(300);
/// Without a warm-up, the command that runs first would pay for filling the caches.
const WARM_UPS: u32 = 1;

/// Show how each region and event changed between saved results, commands, or regions of one result
#[derive(Debug, clap::Args)]
#[command(mut_group("measuring", |group| group.args(measuring_options()).requires("commands")))]
pub(crate) struct Args {
    /// The result before the change as JSON, and then each that is compared with it. One alone must be a sweep, or
    /// come with --region
    #[arg(required = true, value_name = "RESULT")]
    results: Vec<OsString>,

    #[command(flatten)]
    options: Options,

    /// Take each RESULT as a command line, and measure them with their runs interleaved
    #[arg(long)]
    commands: bool,

    /// While a gate cannot tell, go on up to N runs [default: 100 within five minutes; with -r, no more]
    #[arg(long, value_name = "N", requires = "commands", help_heading = "With --commands")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_runs: Option<u32>,

    #[command(flatten, next_help_heading = "With --commands")]
    measuring: run::RunOptions,

    #[command(flatten)]
    simulation: SimulateOption,
}

/// The options that need `--commands`. They must be listed, because clap derives an empty group for a struct
/// that flattens another.
fn measuring_options() -> Vec<clap::Id> {
    let options = <run::RunOptions as clap::Args>::augment_args(clap::Command::default());
    let options = <SimulateOption as clap::Args>::augment_args(options);
    options.get_arguments().map(|option| option.get_id().clone()).collect()
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if args.commands {
        return compare_commands(args);
    }
    protect_inputs(args.options.output.as_deref(), args.results.iter().map(Path::new))?;
    // A second execution may rename the first one's result to a name that looks like a part of its own job.
    // So the earlier results are kept out of the parts of each later one.
    let mut results = Vec::new();
    for path in &args.results {
        results.push(load_result(path.as_ref(), &results)?);
    }
    let mut options = args.options.clone();
    if let [only] = &results[..] {
        results = parts_of(only, &std::mem::take(&mut options.region))?;
    }
    conclude(&results, &options, html::comparison_page)
}

fn load_result(path: &Path, apart: &[Loaded]) -> Result<Loaded, Error> {
    match load_jobs(&[path.into()], apart) {
        Ok(mut jobs) => Ok(jobs.remove(0)),
        Err(error) if looks_like_a_command(path) => {
            Err(error.with_cure("--commands, to measure two commands; without it, name two saved results"))
        }
        Err(error) => Err(error),
    }
}

fn looks_like_a_command(path: &Path) -> bool {
    let is_program = |path: &Path| path.is_file() && access(path, AccessFlags::X_OK).is_ok();
    let is_installed = || {
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|place| is_program(&place.join(path)))
    };
    match path.exists() {
        true => is_program(path) && extension(path) != "json",
        false => path.to_string_lossy().contains(' ') || is_installed(),
    }
}

fn compare_commands(args: &Args) -> anyhow::Result<ExitCode> {
    let lines = &args.results;
    if lines.len() < 2 {
        return Err(Error::invalid("--commands needs two commands or more")
            .with_cure("each in quotes")
            .into());
    }
    let mut measuring = args.measuring.clone().simulating(args.simulation.simulate);
    let (runs, warm_ups) = if args.simulation.simulate { (SIMULATED_RUNS, 0) } else { (RUNS, WARM_UPS) };
    let (most, longest) = match args.max_runs.or(measuring.repeat) {
        Some(most) => (most, None),
        None => (MOST_RUNS, Some(LONGEST)),
    };
    if *measuring.repeat.get_or_insert(runs.min(most)) > most {
        return Err(Error::invalid("-r asks for more runs than --max-runs allows")
            .with_cure("a larger --max-runs")
            .into());
    }
    measuring.warm_up.get_or_insert(warm_ups);
    let user = measuring.user()?;
    act_as(user.as_ref(), || check_outputs(&args.options.output))?;
    let are_needed = |reports: Vec<Report>| {
        reports.len() == lines.len() && needs_more_runs(&named(lines, reports), &args.options)
    };
    let more = args.options.has_gates().then_some(MoreRuns { most, longest, are_needed: &are_needed });
    let commands = lines.iter().map(|line| words(line)).collect::<Result<Vec<_>, _>>()?;
    let commands = Vec::from_iter(commands.iter().map(Vec::as_slice));
    let measured = run::measure(&commands, &measuring, user.as_ref(), more)?;

    // A command's exit status is not passed on, since it could be mistaken for that of a failed gate.
    if let Some((line, stopped)) = lines.iter().zip(&measured).find(|(_, measured)| measured.is_stopped) {
        let line = printable(&line.to_string_lossy());
        let error = Error::unavailable(format!("`{line}` {}, so nothing was compared", stopped.ending));
        if let Ending::Exited(_) = stopped.ending {
            return Err(error.with_cure("--ignore-failure, if that status is expected").into());
        }
        tell(format_args!("error: {error}"));
        return Ok(stopped.ending.status());
    }
    let results = named(lines, measured.into_iter().filter_map(|measured| measured.report));
    act_as(user.as_ref(), || Ok(conclude(&results, &args.options, html::comparison_page)))?
}

/// Two commands are the old and the new one, and more are called by their `lines`.
fn named(lines: &[OsString], reports: impl IntoIterator<Item = Report>) -> Vec<Loaded> {
    let name = |at: usize| match lines.len() {
        2 => format!("the {} command", ["old", "new"][at]),
        _ => printable(&lines[at].to_string_lossy()),
    };
    reports.into_iter().enumerate().map(|(at, report)| Loaded { name: name(at), report }).collect()
}

/// Splits `line` into words as a shell does. No shell runs the command, since the shell would be counted too.
fn words(line: &OsStr) -> Result<Vec<OsString>, Error> {
    match line.to_str().map(shell_words::split) {
        Some(Ok(words)) if has_operator(&line.to_string_lossy(), &words) => {
            let line = printable(&line.to_string_lossy());
            Err(Error::invalid(format!("`{line}` needs a shell, and none runs it"))
                .with_cure("\"sh -c 'COMMAND'\", which counts the shell too"))
        }
        Some(Ok(words)) if has_expansion(&line.to_string_lossy(), &words) => {
            let line = printable(&line.to_string_lossy());
            Err(Error::invalid(format!("`{line}` needs a shell to expand its `$`, and none runs it"))
                .with_cure("double quotes around the command, so that your shell expands it; or \\$ for the sign itself"))
        }
        Some(Ok(words)) if !words.is_empty() => Ok(words.into_iter().map(OsString::from).collect()),
        _ => Err(Error::invalid(format!("`{}` is not a command line", printable(&line.to_string_lossy())))
            .with_cure("a program and its arguments in UTF-8, with every quote closed")),
    }
}

fn has_operator(line: &str, words: &[String]) -> bool {
    has_unquoted(line, words, |text| text.replace(['<', '>', '|', '&', ';', '`'], " "))
}

/// A program that gets `$N` in place of a number may do no work, and then every gate would pass.
fn has_expansion(line: &str, words: &[String]) -> bool {
    let begins_name = |c: char| c.is_ascii_alphanumeric() || "_{(".contains(c);
    has_unquoted(line, words, |text| {
        let blank = |(at, c): (usize, char)| {
            if c == '$' && text[at + 1..].starts_with(begins_name) { ' ' } else { c }
        };
        text.char_indices().map(blank).collect()
    })
}

/// Whether `line`, which splits into `words`, has outside quotes a sign that `blank` replaces by a space. That
/// changes the splitting only where the sign was not quoted.
fn has_unquoted(line: &str, words: &[String], blank: impl Fn(&str) -> String) -> bool {
    shell_words::split(&blank(line)) != Ok(words.iter().map(|word| blank(word)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_a_shell_would_expand_is_refused() {
        for line in ["./a $N", "./a --size=${N}", "./a $(nproc)", "./a `nproc`"] {
            assert!(words(line.as_ref()).unwrap_err().to_string().contains("needs a shell"), "{line}");
        }
        for (line, last) in [("./a sort$", "sort$"), (r"./a \$N", "$N"), ("sh -c 'a $N'", "a $N")] {
            assert_eq!(words(line.as_ref()).unwrap().pop().unwrap(), last);
        }
    }
}
