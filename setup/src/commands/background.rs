//! The hidden subcommands that `setup` and `reset` leave running.

use std::process::ExitCode;

use rawpmc_model::CpuList;

use crate::control;
use crate::holder::{Readers, process};
use crate::machine::{Host, kernel};

/// Keep perf off set-up CPUs, and let their user read them
#[derive(Debug, clap::Args)]
pub(crate) struct Hold {
    cpus: CpuList,
    readers: Readers,
    #[arg(long)]
    force: bool,
}

impl Hold {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        kernel::require_root(&Host, "hold")?;
        process::hold(&self.cpus, self.readers, self.force)?;
        Ok(ExitCode::SUCCESS)
    }
}

pub(crate) fn restore_rdpmc() -> anyhow::Result<ExitCode> {
    kernel::require_root(&Host, "restore-rdpmc")?;
    process::detach(|| Ok(()))?;
    control::restore_rdpmc_after_readers(&Host)?;
    Ok(ExitCode::SUCCESS)
}
