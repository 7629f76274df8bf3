//! The `rawpmc` command.

mod child;
mod commands;
mod compare;
mod control;
mod doctor;
mod energy;
mod event_options;
mod explain;
mod holder;
mod html;
mod import;
mod list;
mod machine;
mod output;
mod registers;
mod results;
mod roofline;
mod run;
mod sensor;
mod trace;
mod user;

use std::io;
use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    commands::Cli::parse().run().unwrap_or_else(|error| {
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
