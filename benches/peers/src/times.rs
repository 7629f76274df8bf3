//! The same costs in time, for whatever this user can count on this machine. It changes no setting.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use crate::commands;
use crate::rulers::CPU;
use crate::run::Run;

const REGIONS: u32 = 20_000;

/// A label, whether it is under `rawpmc run`, the program, and the contender's name.
const CONTENDERS: [(&str, bool, &str, &str); 6] = [
    ("rawpmc, Rust", false, "contender", "metrics"),
    ("rawpmc, C", false, "contender-rawpmc", "metrics"),
    ("rawpmc named region, Rust", false, "contender", "named"),
    ("rawpmc named region, C", false, "contender-rawpmc", "named"),
    ("rawpmc named region, C, under `run`", true, "contender-rawpmc", "named"),
    ("google/benchmark, `PauseTiming` and `ResumeTiming`", false, "contender-google-benchmark", "scope"),
];

pub fn print(directory: &Path) -> Result<()> {
    let (rawpmc, backend) = (directory.join("rawpmc"), rawpmc::Metrics::new()?.backend());
    println!("| One region, back end {backend} | Nanoseconds |\n|---|--:|");
    for (label, is_under_run, program, name) in CONTENDERS {
        let mut command = Command::new("taskset");
        command.args(["-c", &CPU.to_string()]).env("RULER", "clock");
        if is_under_run {
            command.arg(&rawpmc).args(["run", "--"]);
        }
        command.arg(directory.join(program)).args([name, "", &REGIONS.to_string()]);
        println!("| {label} | {:.0} |", Run::of(&mut command, REGIONS)?.per_region);
    }
    let began = Instant::now();
    commands::print(&rawpmc, "Microseconds", 100, &|| Ok(began.elapsed().as_micros().try_into()?))
}
