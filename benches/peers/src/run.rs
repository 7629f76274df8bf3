//! Running a contender, and reading what it printed.

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

/// What one run of a contender printed.
pub struct Run {
    pub per_region: f64,
    pub empty: Option<u64>,
}

impl Run {
    /// Runs a contender that was told to time this many `regions`.
    pub fn of(command: &mut Command, regions: u32) -> Result<Self> {
        let output = succeed(command)?;
        let numbers = |key: &str| -> Vec<u64> {
            let line = output.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
            line.split_whitespace().filter_map(|number| number.parse().ok()).collect()
        };
        let [once, twice] = numbers("ruler ")[..] else { bail!("it printed no figures: {output}") };
        let per_region = twice.saturating_sub(once) as f64 / f64::from(regions);
        Ok(Self { per_region, empty: numbers("empty ").first().copied() })
    }
}

/// The standard output of a command that must succeed.
pub fn succeed(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("{command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", complaint.lines().next().unwrap_or_default());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
