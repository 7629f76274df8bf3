//! `rawpmc import`.

use std::path::PathBuf;
use std::process::ExitCode;

use rawpmc_model::events::Models;

use crate::import::{self, ImportOptions, Kind};
use crate::output::tell;
use crate::results;

/// Turn a vendor's events and metrics, or a LIKWID group, into a table
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A file of core events or metrics from Intel's perfmon, one processor's directory of Linux's pmu-events, or a LIKWID group file
    path: PathBuf,
    /// The kind of core to take from a hybrid processor's directory
    #[arg(long, ignore_case = true)]
    kind: Option<Kind>,
    /// The processors that the table is for [default: from Intel's map file, or the name of PATH]
    #[arg(long, value_name = "MODEL", value_delimiter = ',', value_parser = model)]
    model: Vec<String>,
    /// Where the list came from, for the table's head [default: the name of PATH]
    #[arg(long, value_name = "TEXT")]
    source: Option<String>,
    /// Leave out the vendor's descriptions
    #[arg(long)]
    no_descriptions: bool,
    /// Write the table here instead of to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn model(text: &str) -> Result<String, String> {
    text.parse::<Models>().map(|_| text.trim().into())
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    results::protect_inputs(args.output.as_deref(), [args.path.as_path()])?;
    let options = ImportOptions {
        kind: args.kind,
        models: &args.model,
        source: args.source.as_deref(),
        with_descriptions: !args.no_descriptions,
    };
    let imported = import::import(&args.path, &options)?;
    results::deliver(args.output.as_deref(), &imported.text)?;
    imported.notes.iter().for_each(|note| tell(format_args!("note: {note}")));
    Ok(ExitCode::SUCCESS)
}
