//! Checks of the PMUs outside the cores. They use the real machine, and not the `Machine` that tests replace.

use std::time::Duration;

use rawpmc_linux::options::Options;
use rawpmc_linux::uncore::{DRAM_BYTES, Meter, Pmus, Uncore};
use rawpmc_model::names::UNCORE_TIME;
use rawpmc_model::report::{Backend, Region, Report};
use rawpmc_model::uncore::MEMORY;
use rawpmc_model::{Absent, Error, Ring};

use super::{Finding, Level};

/// A measurement lasts at least this long, so that each channel has its turn. EPYC's data fabric has up to 48 events
/// for its counters, and the kernel moves them on by one in 4 ms.
pub(super) const FULL_TURN: Duration = Duration::from_millis(200);

/// The PMUs that the kernel lists, each usual one that it lacks, and whether this user can count DRAM traffic.
pub(crate) fn examine() -> Vec<(&'static str, Finding)> {
    let pmus = Pmus::here();
    let kinds = pmus.kinds().into_iter().map(|(kind, boxes)| match boxes {
        1 => kind.to_owned(),
        _ => format!("{kind} ({boxes} boxes)"),
    });
    let listed = Some(Vec::from_iter(kinds).join(", ")).filter(|listed| !listed.is_empty());
    let mut findings = Vec::from_iter(listed.map(|listed| ("uncore", Finding::ok(listed))));
    findings.extend(pmus.missing().iter().map(|(name, error)| (*name, Finding::warning(error))));
    findings.push((MEMORY, memory().unwrap_or_else(|error| Finding::warning(&error))));
    findings
}

fn memory() -> Result<Finding, Error> {
    let idle = Dram::open()?.measure(|| std::thread::sleep(FULL_TURN))?;
    let rate = idle.figure(DRAM_BYTES)? / idle.figure(UNCORE_TIME)?;
    let text = format!(
        "DRAM traffic can be counted; other work now moves {rate:.2} GB/s, which `-g memory` includes"
    );
    Ok(match idle.0.uncore_caveat(&idle.0.regions[0], DRAM_BYTES) {
        Some(mark) => Level::Warning.because(format!("{text}; {mark}"), "rawpmc doctor --self-test"),
        None => Finding::ok(text),
    })
}

/// The counters of the group `memory`.
pub(super) struct Dram {
    meter: Meter,
    /// It has the formulas, and no region.
    empty: Report,
}

/// What they counted in one interval.
pub(super) struct Traffic(Report);

impl Dram {
    pub(super) fn open() -> Result<Self, Error> {
        // A lenient request leaves AMD's L3 out, which would only make each reading take longer.
        let options = Options { groups: vec![MEMORY.into()], lenient: true, ..Options::with_tables() };
        let (_, plan) = options.plan_uncore()?;
        let uncore = Uncore::open(plan);
        let selection = &uncore.plan().selection;
        if let Some(absent) = Absent::find(&selection.absent, DRAM_BYTES) {
            return Err(absent.reason.clone().into());
        }
        let empty = Report::of_selection(Backend::Perf, Ring::All, selection);
        Ok(Self { meter: Meter::new(uncore), empty })
    }

    /// It fails, with the reason, if the counts during `work` are known to be wrong.
    pub(super) fn measure(&mut self, work: impl FnOnce()) -> Result<Traffic, Error> {
        self.meter.start();
        work();
        self.meter.end();
        let mut region = Region { calls: 1, ..Region::default() };
        self.meter.totals().add_to(&mut region);
        let traffic = Traffic(Report { regions: vec![region], ..self.empty.clone() });
        traffic.figure(DRAM_BYTES)?;
        Ok(traffic)
    }
}

impl Traffic {
    /// A count or a metric.
    pub(super) fn figure(&self, name: &str) -> Result<f64, Error> {
        let (report, region) = (&self.0, &self.0.regions[0]);
        let count = region.value(name).map(|value| value.total as f64);
        let figure = count.or_else(|| Some(report.metric(region, name)?.value));
        figure.ok_or_else(|| report.first_absence(region, name).unwrap_or_default().into())
    }
}
