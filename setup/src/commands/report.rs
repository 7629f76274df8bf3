//! `rawpmc report`.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rawpmc_linux::save::{extension, form_of, is_web_page};
use rawpmc_linux::sys::terminal::style_of;
use rawpmc_model::Error;
use rawpmc_model::report::Style;

use crate::compare::Comparison;
use crate::history::{self, History};
use crate::html;
use crate::output::{Format, tell};
use crate::results::{self, Loaded, Relation, ViewOptions};

/// Print a saved result, or merge several and show their spread
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Results saved as JSON
    #[arg(required_unless_present = "history", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Show the results in the folder DIR over their commits; --html plots them
    #[arg(long, value_name = "DIR", conflicts_with_all = ["files", "baseline", "mix_commands", "verbose"])]
    history: Option<PathBuf>,

    /// The form of the output [default: by the extension of the output file, else table]
    #[arg(long, ignore_case = true, conflicts_with = "html")]
    format: Option<Format>,

    #[command(flatten)]
    view: ViewOptions,

    /// Add up results of different commands, such as the ranks of one job with different arguments
    #[arg(long)]
    mix_commands: bool,

    /// Make one self-contained web page
    #[arg(long)]
    html: bool,

    /// Show on the page what changed since this result. May be repeated, to merge several
    #[arg(long, value_name = "FILE", requires = "html")]
    baseline: Vec<PathBuf>,

    /// Write to FILE instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if let Some(directory) = &args.history {
        return show_history(directory, args);
    }
    let output = args.output.as_deref();
    results::protect_inputs(output, args.files.iter().chain(&args.baseline).map(PathBuf::as_path))?;
    let baseline = args.baseline.iter().map(|file| results::load(file)).collect::<Result<Vec<_>, _>>()?;
    let result = load_merged(&args.files, &baseline, args)?;
    args.view.check_form(!args.html && results::is_table(args.format, output.unwrap_or("".as_ref())))?;
    args.view.check(&result.report)?;
    let text = if args.html {
        let result = Loaded { report: args.view.narrowed(&result.report), ..result };
        let compare = || Comparison::new(&load_merged(&args.baseline, &[], args)?, &result, &[]);
        html::page(&result, (!args.baseline.is_empty()).then(compare).transpose()?.as_ref())
    } else {
        show(&result, args.format, output, &args.view, style_of(io::stdout()))
    };
    results::deliver(output, &text)?;
    Ok(ExitCode::SUCCESS)
}

fn show_history(directory: &Path, args: &Args) -> anyhow::Result<ExitCode> {
    let (output, files) = (args.output.as_deref(), history::files_in(directory)?);
    results::protect_inputs(output, files.iter().map(PathBuf::as_path))?;
    let path = output.unwrap_or("".as_ref());
    args.view.check_form(!args.html && results::is_table(args.format, path))?;
    let mut history = History::load(directory, files)?;
    // A region may have come or gone over time, so any one result that has it will do.
    history
        .results
        .iter()
        .map(|result| args.view.check_regions(&result.report))
        .reduce(Result::or)
        .transpose()?;
    history.results.iter_mut().for_each(|result| result.report = args.view.narrowed(&result.report));
    let text = match (args.format, &extension(path)[..]) {
        (None, _) if args.html || is_web_page(path) => html::history_page(&history),
        (None, "json") => history.render(Format::Json, &[])?,
        (None, "csv") => history.render(Format::Csv, &[])?,
        (format, _) => history.render(format.unwrap_or_default(), &args.view.columns())?,
    };
    history.warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
    results::deliver(output, &text)?;
    Ok(ExitCode::SUCCESS)
}

/// As [`render`], but with what `view` chooses. With no `output` file, a table has the `style` of its stream.
pub(super) fn show(
    result: &Loaded,
    format: Option<Format>,
    output: Option<&Path>,
    view: &ViewOptions,
    style: Style,
) -> String {
    let (path, style) = output.map_or(("".as_ref(), style), |path| (path, Style::default()));
    if results::is_table(format, path) {
        return view.table(&result.report, style);
    }
    render(&Loaded { name: result.name.clone(), report: view.narrowed(&result.report) }, format, path)
}

/// `result` in `format`, or else in the form that the name of the `output` file asks for.
pub(super) fn render(result: &Loaded, format: Option<Format>, output: &Path) -> String {
    match format {
        Some(format) => results::render(&result.report, format),
        None if is_web_page(output) => html::page(result, None),
        None => form_of(&extension(output))(&result.report),
    }
}

fn load_merged(files: &[PathBuf], apart: &[Loaded], args: &Args) -> Result<Loaded, Error> {
    let all = results::load_jobs(files, apart)?;
    let relation = if args.mix_commands { Relation::AnyCommands } else { Relation::OneCommand };
    let name = match &all[..] {
        [only] => only.name.clone(),
        _ => format!("{} merged results", all.len()),
    };
    Ok(Loaded { name, report: results::merge(all, relation)? })
}
