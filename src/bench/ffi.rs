//! The parts of benchmarking that the C library and `rawpmc asm` build on.

use std::io;

use rawpmc_linux::counters::Targets;
use rawpmc_linux::options::Options;
use rawpmc_model::Result;

use super::micro::Benchmark;
pub use super::passes::split as passes;
use super::rows::Rows;
pub use super::sampling::{Sampler, Samples};

/// Benchmarks `work`, and subtracts `nothing`. The caller has applied the environment to `options`.
pub fn run(options: &Options, work: Sampler<'_>, nothing: Sampler<'_>) -> Result<Benchmark> {
    Benchmark::run(options, work, nothing)
}

/// As [`Rows::new`], for `options` to which the environment has been applied.
pub fn open_rows(options: Options, targets: Targets) -> Result<Rows<'static>> {
    Rows::open(options, targets)
}

/// Begins a block, as [`Rows::row`] does.
pub fn start_block(rows: &mut Rows<'_>) {
    rows.counters().start();
}

/// Ends that block.
pub fn stop_block(rows: &mut Rows<'_>) {
    rows.counters().stop();
}

/// Prints the row of the block that has ended. Each parameter is a name and a value.
pub fn print_block(rows: &mut Rows<'_>, scale: u64, parameters: Vec<(String, String)>) -> io::Result<()> {
    rows.print_block(scale, parameters)
}
