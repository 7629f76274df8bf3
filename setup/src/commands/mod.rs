//! The subcommands. Each file holds one's arguments and a `run` that calls the code behind it.

mod compare;
mod energy;
mod report;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Counts what the processor did inside one region of code.
#[derive(Debug, Parser)]
#[command(name = "rawpmc", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    // setup, status, reset, doctor

    // list, import

    // run
    Report(report::Args),
    Compare(compare::Args),

    Energy(energy::Args),
    // sensor

    // manual
}

impl Cli {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            // setup, status, reset, doctor

            // list, import

            // run
            Command::Report(args) => report::run(&args),
            Command::Compare(args) => compare::run(&args),

            Command::Energy(args) => energy::run(&args),
            // sensor

            // manual
        }
    }
}
