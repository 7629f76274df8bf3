//! The options by which `setup` and `run` choose events.

use std::path::PathBuf;

use rawpmc_model::Ring;

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct EventOptions {
    /// Events to count, separated by commas; see `rawpmc list`
    #[arg(short, long)]
    pub(crate) events: Vec<String>,
    /// Groups of events with their derived metrics: ipc, cache, topdown...
    #[arg(short, long = "group", value_name = "GROUP")]
    pub(crate) groups: Vec<String>,
    /// The vendor's metrics or groups of metrics: tma_dram_bound, TopdownL2...; see `rawpmc list --metrics`
    #[arg(short = 'M', long)]
    pub(crate) metrics: Vec<String>,
    /// Where to count: user, kernel or all [default: user]
    #[arg(long)]
    pub(crate) ring: Option<Ring>,
    /// Leave out instructions, cycles and reference cycles
    #[arg(long)]
    pub(crate) no_fixed: bool,
    /// Load another event table
    #[arg(long = "table", value_name = "FILE")]
    pub(crate) tables: Vec<PathBuf>,
}
