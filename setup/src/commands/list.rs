//! `rawpmc list`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use rawpmc_model::Constants;

use crate::list::{self, Listing};
use crate::output::{Format, tell};

/// Show the events, groups and metrics of a processor
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Words that must all occur in the name or description, in any letter case
    pattern: Vec<String>,
    /// Another processor: a table's name, or a model such as GenuineIntel-6-5E
    #[arg(long)]
    model: Option<String>,
    /// Show the vendor's metrics instead, which -M takes
    #[arg(long)]
    metrics: bool,
    /// Show what can be counted outside the cores instead
    #[arg(long, conflicts_with_all = ["metrics", "models", "table"])]
    uncore: bool,
    /// Show the built-in tables and their models instead
    #[arg(long, conflicts_with_all = ["model", "table", "metrics"])]
    models: bool,
    /// A table file to load beside the built-in and installed ones
    #[arg(long, value_name = "FILE")]
    table: Vec<PathBuf>,
    /// The form of the output
    #[arg(long, default_value = "table", ignore_case = true)]
    format: Format,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    io::stdout().write_all(text(args)?.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn text(args: &Args) -> anyhow::Result<String> {
    let pattern = list::Pattern::new(&args.pattern);
    if args.models {
        return list::models(&pattern, args.format);
    }
    if args.uncore {
        return list::uncore(args.model.as_deref(), &pattern, args.format);
    }
    let tables = list::tables(args.model.as_deref(), &args.table)?;
    tables.iter().flat_map(|table| table.notes()).for_each(|note| tell(format_args!("note: {note}")));
    if args.metrics {
        let constants =
            if args.model.is_some() { Constants::default() } else { rawpmc_linux::constants::here() };
        return list::metrics(&tables, &constants, &pattern, args.format);
    }
    let listings: Vec<_> = tables.iter().map(|table| Listing::of(table, &pattern)).collect();
    ensure!(
        listings.iter().any(|listing| !listing.is_empty()),
        "no event or group matches `{}`\n  try: a shorter pattern, or none",
        args.pattern.join(" ")
    );
    list::render(&listings, args.format)
}
