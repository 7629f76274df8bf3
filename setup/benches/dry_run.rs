//! The time of a whole dry run, from start to exit, on the smallest and the largest table.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const RUNS: usize = 51;

fn median_time(arguments: &str) -> io::Result<Duration> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
    command.args(arguments.split(' ')).stdout(Stdio::null()).stderr(Stdio::null());
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let start = Instant::now();
        assert!(command.status()?.success(), "rawpmc {arguments} failed");
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[RUNS / 2])
}

fn main() -> io::Result<()> {
    for arguments in [
        "setup --dry-run --model lunarlake/atom",
        "setup --dry-run --model skylake",
        "setup --dry-run --model cascadelakex -e OCR.DEMAND_DATA_RD.ANY_RESPONSE -g branch",
    ] {
        writeln!(io::stdout(), "{:>8.1?}  rawpmc {arguments}", median_time(arguments)?)?;
    }
    Ok(())
}
