//! The `rawpmc` command.

mod asm;
mod child;
mod commands;
mod compare;
mod control;
mod doctor;
mod energy;
mod event_options;
mod explain;
mod figures;
mod git;
mod history;
mod holder;
mod html;
mod import;
mod list;
mod machine;
mod output;
mod perf_flags;
mod registers;
mod results;
mod roofline;
mod run;
mod sensor;
mod simulate;
mod sweep;
mod timeline;
mod trace;
mod user;
mod watch;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// The status with which `clap` ends.
const USAGE_ERROR: u8 = 2;

fn main() -> ExitCode {
    let cli = match commands::Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let hint = perf_flags::explain(&error).unwrap_or_else(|| error.exit());
            output::tell(format_args!("error: {hint}"));
            return ExitCode::from(USAGE_ERROR);
        }
    };
    cli.run().unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        output::tell(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
