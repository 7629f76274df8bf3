//! Reads the energy domains through every source at once, so that the sources check each other.

use std::ops::Range;
use std::slice;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use rawpmc_linux::energy::{Interface, Meter, SensorRequest, Sensors};
use rawpmc_model::report::Energy;
use rawpmc_read::sys::cpu::spin;

use super::{Finding, Findings, judged, passes_if};

const BUSY: Duration = Duration::from_millis(1200);
/// By what share the sources may differ. A wrong unit is off by a factor of 4 or more.
const AGREEMENT: f64 = 0.1;
const BUSY_PACKAGE_WATTS: Range<f64> = 0.1..2000.0;

pub(super) fn each_domain() -> Findings {
    let (mut findings, mut meters) = (Vec::new(), Vec::new());
    for source in Interface::ALL {
        let request = SensorRequest { sources: slice::from_ref(source), ..SensorRequest::MACHINE };
        match Sensors::open(&request).required() {
            Ok(sensors) => meters.push((source, Meter::new(sensors))),
            Err(error) => findings.push((format!("energy/{source}"), judged(Err(error)))),
        }
    }
    meters.iter_mut().for_each(|(_, meter)| meter.start());
    let start = Instant::now();
    while !meters.is_empty() && start.elapsed() < BUSY {
        spin(100_000);
    }
    meters.iter_mut().for_each(|(_, meter)| meter.end());

    let mut domains: IndexMap<String, Vec<(Interface, f64)>> = IndexMap::new();
    for (&source, meter) in meters {
        for Energy { domain, watts, .. } in meter.totals().figures().0 {
            domains.entry(domain).or_default().push((source, watts));
        }
    }
    findings.extend(domains.into_iter().map(|(domain, figures)| (domain.clone(), judge(&domain, &figures))));
    findings
}

fn judge(domain: &str, figures: &[(Interface, f64)]) -> Finding {
    let all = || figures.iter().map(|&(_, watts)| watts);
    let (least, most) = (all().fold(f64::INFINITY, f64::min), all().fold(0.0, f64::max));
    // Each source reads AMD's `core` on a core of its own choosing. A step of the coarsest unit is 1 J.
    let agree = domain == "core" || most - least <= AGREEMENT * most + 1.0 / BUSY.as_secs_f64();
    let is_plausible =
        !domain.starts_with("package") || all().all(|watts| BUSY_PACKAGE_WATTS.contains(&watts));
    let texts: Vec<String> =
        figures.iter().map(|(source, watts)| format!("{watts:.2} W by {source}")).collect();
    passes_if(agree && is_plausible, texts.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Level;

    #[test]
    fn a_wrong_unit_or_an_idle_package_fails() {
        let level =
            |domain, msr, perf| judge(domain, &[(Interface::Msr, msr), (Interface::Perf, perf)]).level;
        assert_eq!(level("dram", 7.1, 7.0), Level::Ok);
        assert_eq!(level("dram", 28.0, 7.0), Level::Failed);
        assert_eq!(level("package", 0.0, 0.0), Level::Failed);
    }
}
