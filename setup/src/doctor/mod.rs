//! What works on this machine, what does not, and the cure. Only the self-test changes anything.

mod access;
mod counters;
mod noise;
pub(crate) mod self_test;
#[cfg(test)]
mod tests;
pub(crate) mod trials;
pub(crate) mod uncore;

use rawpmc_linux::energy::{Meter, SensorRequest, Sensors};
use rawpmc_model::processor::{KernelView, Processor};
use rawpmc_model::report::text::printable_lines;
use rawpmc_model::{CpuList, Error, Reason};

use crate::control::{self, Cpus, DEFAULT_CPU, Status};
use crate::machine::{Machine, kernel};

const AS_ROOT: &str = "sudo rawpmc doctor";

/// A check returns `None` if it does not apply to this machine.
type Check = fn(&Facts<'_>) -> Option<Finding>;

const CHECKS: &[(&str, Check)] = &[
    ("pmu", access::pmu),
    ("lockdown", access::lockdown),
    ("msr-module", access::msr_module),
    ("msr-writes", access::msr_writes),
    ("watchdog", access::watchdog),
    ("rdpmc", access::rdpmc),
    ("paranoid", access::paranoid),
    ("set-up", access::set_up),
    ("counters", counters::left_running),
    ("smt", noise::busy_sibling),
    ("governor", noise::governor),
];

/// What the checks look at.
struct Facts<'m> {
    machine: &'m dyn Machine,
    /// The CPUs that the user will measure on.
    cpus: CpuList,
    kernel: KernelView,
    /// The processor of the first of `cpus`.
    processor: Result<Processor, Error>,
    status: Result<Status, Error>,
    /// Whether a perf event could be opened.
    perf: Result<(), Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Ok,
    /// Counting works, but the user should know of this.
    Warning,
    /// A back end cannot work.
    Obstacle,
    /// This user cannot find out.
    Unknown,
    /// A self-test that this machine or user cannot run.
    Skipped,
    /// A self-test gave a wrong figure.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Finding {
    pub(crate) level: Level,
    pub(crate) text: String,
    pub(crate) cure: Option<String>,
}

/// Runs each check for `cpus`. The default is the CPUs that are set up, or else the one that `setup` would take.
pub(crate) fn examine(
    machine: &dyn Machine,
    cpus: Option<CpuList>,
    perf: Result<(), Error>,
) -> Result<Vec<(&'static str, Finding)>, Error> {
    let status = control::status(machine, None);
    let usable = Cpus::All.resolve(machine)?;
    let cpus = cpus.unwrap_or_else(|| {
        let set_up = status.iter().flat_map(|status| &status.cpus).map(|status| status.cpu);
        let set_up: CpuList = set_up.filter(|&cpu| usable.contains(cpu)).collect();
        let default = usable.iter().find(|&cpu| cpu >= DEFAULT_CPU).or(usable.iter().next());
        if set_up.is_empty() { default.into_iter().collect() } else { set_up }
    });
    kernel::require_online(machine, &cpus)?;
    let kernel = kernel::view(machine);
    let processor = machine.processor(cpus.iter().next().unwrap_or(DEFAULT_CPU), &kernel);
    let facts = Facts { machine, cpus, kernel, processor, status, perf };
    Ok(CHECKS.iter().filter_map(|(name, check)| Some((*name, check(&facts)?))).collect())
}

/// Which energy domains this user can read. It looks at the real machine, not through [`Machine`].
pub(crate) fn energy() -> Finding {
    let readable = Sensors::open(&SensorRequest::MACHINE).required().and_then(|sensors| {
        let domains = sensors.availability().into_iter();
        let present = domains.filter_map(|(domain, source)| Some(format!("{domain} ({})", source.ok()?)));
        let text = present.collect::<Vec<_>>().join(", ");
        require_advancing(Meter::new(sensors)).map(|()| Finding::ok(text))
    });
    readable.unwrap_or_else(|error| Finding::warning(&error))
}

/// A hypervisor may show energy counters that never move.
fn require_advancing(mut meter: Meter) -> Result<(), Error> {
    meter.start();
    std::thread::sleep(std::time::Duration::from_millis(20));
    meter.end();
    if meter.totals().figures().0.is_empty() {
        return Err(Error::unavailable("no energy counter advances").with_cure("bare metal"));
    }
    Ok(())
}

impl Level {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Obstacle => "obstacle",
            Self::Unknown => "unknown",
            Self::Skipped => "skipped",
            Self::Failed => "FAILED",
        }
    }

    fn because(self, text: impl Into<String>, cure: impl Into<String>) -> Finding {
        Finding { level: self, text: text.into(), cure: Some(cure.into()) }
    }
}

impl Finding {
    fn ok(text: impl Into<String>) -> Self {
        Self { level: Level::Ok, text: text.into(), cure: None }
    }

    /// The same as an obstacle, for a facility that counting can do without.
    fn warning(error: &Error) -> Self {
        Self { level: Level::Warning, ..Self::obstacle(error) }
    }

    /// An obstacle with the cause and the cure of `error`, as another subcommand would print them.
    fn obstacle(error: &Error) -> Self {
        let Reason { cause, cure, .. } = error.reason();
        Self {
            level: Level::Obstacle,
            text: printable_lines(cause),
            cure: cure.as_deref().map(printable_lines),
        }
    }
}
