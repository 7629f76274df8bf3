//! The subcommands. Each file has the arguments of one, and a function `run` that carries it out.

mod asm;
mod background;
mod compare;
mod doctor;
mod energy;
mod explain;
mod import;
mod list;
mod manual;
mod report;
mod reset;
mod roofline;
mod run;
mod sensor;
mod setup;
mod status;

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
    /// Program the counters of some CPUs, for programs to read with rdpmc
    Setup(setup::Args),
    /// Show how CPUs are set up, and compare their registers with that
    Status(status::Args),
    /// Put back every register and setting that `setup` changed
    Reset(reset::Args),
    /// Say what works on this machine, what does not, and the cure
    Doctor(doctor::Args),
    List(list::Args),
    Import(import::Args),
    Run(Box<run::Args>),
    Roofline(roofline::Args),
    Explain(explain::Args),
    Asm(asm::Args),
    Report(report::Args),
    Compare(compare::Args),
    Energy(energy::Args),
    Sensor(sensor::Args),
    Manual(manual::Args),
    #[command(hide = true)]
    Hold(background::Hold),
    #[command(hide = true)]
    AsmWorker(asm::Worker),
    /// Put the rdpmc setting back once no program has the counters open
    #[command(hide = true)]
    RestoreRdpmc,
}

impl Cli {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Setup(args) => args.run(),
            Command::Status(args) => args.run(),
            Command::Reset(args) => args.run(),
            Command::Doctor(args) => args.run(),
            Command::List(args) => list::run(&args),
            Command::Import(args) => import::run(&args),
            Command::Run(args) => run::run(&args),
            Command::Roofline(args) => roofline::run(&args),
            Command::Explain(args) => explain::run(&args),
            Command::Asm(args) => asm::run(&args),
            Command::Report(args) => report::run(&args),
            Command::Compare(args) => compare::run(&args),
            Command::Energy(args) => energy::run(&args),
            Command::Sensor(args) => sensor::run(&args),
            Command::Manual(args) => manual::run(&args),
            Command::Hold(args) => args.run(),
            Command::AsmWorker(args) => args.run(),
            Command::RestoreRdpmc => background::restore_rdpmc(),
        }
    }
}
