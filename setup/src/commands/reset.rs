//! `rawpmc reset`.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::control::{self, Cpus};
use crate::machine::{Host, kernel};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The CPUs to release: 1, 0,2-5 or all [default: all]
    #[arg(short, long)]
    cpus: Option<Cpus>,
    /// Go ahead although programs are reading the counters or `rawpmc run` is measuring
    #[arg(long)]
    force: bool,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        kernel::require_root(&Host, "reset")?;
        let cpus = self.cpus.as_ref().and_then(Cpus::listed);
        cpus.map_or(Ok(()), |cpus| kernel::require_present(&Host, cpus))?;
        let released = control::reset(&Host, cpus, self.force)?;
        let line = match cpus {
            _ if !released.is_empty() => format!("CPU {released}: released"),
            Some(cpus) => format!("CPU {cpus}: not set up"),
            None => "No CPU is set up".into(),
        };
        writeln!(io::stdout(), "{line}")?;
        Ok(ExitCode::SUCCESS)
    }
}
