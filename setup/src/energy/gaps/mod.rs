//! How often the package's energy counter changes. The experiment is that of mhirki's rapl-tools.

mod poll;
mod print;

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rawpmc_linux::energy::{Interface, Sensors};
use rawpmc_read::sys::tsc;

use self::poll::{Poller, Polling};

/// Measuring the TSC for this long is good to about a part in a million, so phases drift by about a microsecond each second.
const CALIBRATION: Duration = Duration::from_millis(200);

pub(crate) struct Findings {
    cpu: usize,
    source: Interface,
    /// The frequency of the TSC.
    hertz: u64,
    run: Polling,
}

/// Measures `count` gaps. The thread must be pinned to `cpu`, whose socket comes first in `sensors`.
pub(crate) fn measure(sensors: &Sensors, cpu: usize, count: u32) -> anyhow::Result<Findings> {
    let package = sensors.availability().into_iter().find(|(name, _)| *name == "package");
    let source = package.ok_or_else(|| anyhow::anyhow!("CPU {cpu} is in no package"))?.1?;
    let hertz = tsc::measure_hertz(CALIBRATION);
    let style = ProgressStyle::with_template("{bar:40} {pos} of {len} gaps")?;
    let progress = ProgressBar::new(count.into()).with_style(style);
    let poller = Poller { read: || sensors.raw(), clock: tsc::now, hertz };
    let run = poller.run(count as usize, |done| progress.set_position(done as u64));
    progress.finish_and_clear();
    Ok(Findings { cpu, source, hertz, run: run? })
}
