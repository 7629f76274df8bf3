//! `rawpmc compare`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::compare::{Options, conclude};
use crate::results::{load, protect_inputs};

/// Show how each region and event changed between two saved results
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The result before the change, as JSON
    old: PathBuf,

    /// The result after it
    new: PathBuf,

    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    protect_inputs(args.options.output.as_deref(), [&*args.old, &*args.new])?;
    conclude(&load(&args.old)?, &load(&args.new)?, &args.options)
}
