//! What it costs to measure a command that does nothing.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::rulers::CPU;

const EVENTS: &str = "instructions,cycles,ref-cycles";

/// Prints a table of the least that each tool adds to `true`, over `rounds`. `now` is a running total in `unit`.
pub fn print(rawpmc: &Path, unit: &str, rounds: usize, now: &dyn Fn() -> Result<u64>) -> Result<()> {
    let least = |line: &str| -> Result<u64> {
        let words = line.split(' ').map(|word| if word == "rawpmc" { rawpmc } else { Path::new(word) });
        let mut command = Command::new("taskset");
        command.args(["-c", &CPU.to_string()]).args(words).stdout(Stdio::null()).stderr(Stdio::null());
        let mut once = |_| {
            let before = now()?;
            ensure!(command.status()?.success(), "it does not run here");
            Ok(now()? - before)
        };
        (0..rounds).map(&mut once).try_fold(u64::MAX, |least, took| Ok(least.min(took?)))
    };
    let bare = least("true")?;
    println!("\n| Command | {unit} beyond `true` |\n|---|--:|");
    for line in [
        "rawpmc run -- true",
        "perf stat -- true",
        "hyperfine --shell=none --runs 1 true",
        &format!("rawpmc run -e {EVENTS} -- true"),
        &format!("perf stat -e {EVENTS} -- true"),
    ] {
        let cell =
            least(line).map_or_else(|error| error.to_string(), |took| took.saturating_sub(bare).to_string());
        println!("| `{line}` | {cell} |");
    }
    Ok(())
}
