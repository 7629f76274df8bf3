//! Expected wattages are those of vpmu's README.

mod model_host;

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use rawpmc_model::CpuList;
use rawpmc_model::processor::{Cpuid, Identity};
use rawpmc_model::report::{Energy, Region};
use vpmu_model::msr::{DRAM_ENERGY_STATUS, PKG_ENERGY_STATUS};
use vpmu_model::profiles::{NO_PMU, SAPPHIRE_RAPIDS, SKYLAKE, SKYLAKE_SERVER, ZEN4};

use self::model_host::ModelHost;
use super::*;
use crate::topology::Place;

const SECOND: Duration = Duration::from_secs(1);
const MILLISECOND: Duration = Duration::from_millis(1);
/// 2^32 steps of 2^-14 J at 40 W.
const WRAP: Duration = Duration::from_millis(6_553_600);
const ALIGNED: MeterOptions = MeterOptions { aligned: true, idle_baseline: None };

fn skylake() -> ModelHost {
    ModelHost::new(&SKYLAKE, 4, 1)
}

fn sensors(host: &ModelHost, sources: &[Interface]) -> Sensors {
    let selection = SensorRequest { cpu: host.current_cpu(), sources, packages_only: false };
    Sensors::on(Arc::new(host.clone()), &selection)
}

fn meter(host: &ModelHost) -> Meter {
    Meter::new(sensors(host, Interface::ALL))
}

fn measure(meter: &mut Meter, work: impl FnOnce()) -> Region {
    meter.start();
    work();
    meter.end();
    let (energy, unavailable) = meter.totals().figures();
    Region { energy, unavailable, ..Region::default() }
}

fn watts(region: &Region) -> String {
    let each = region.energy.iter().map(|energy| format!("{}={:.0}", energy.domain, energy.watts));
    each.collect::<Vec<_>>().join(" ")
}

fn reason<'a>(region: &'a Region, domain: &str) -> &'a str {
    &region.unavailable.iter().find(|absent| absent.name == domain).expect("it is absent").reason.cause
}

#[track_caller]
fn assert_right(energy: &Energy, joules: f64, within: f64) {
    assert!(
        (energy.joules - joules).abs() <= within && energy.mark().is_none(),
        "{energy:?}, not {joules} J"
    );
}

#[track_caller]
fn assert_marked(energy: &Energy, words: &str) {
    assert!(energy.mark().is_some_and(|mark| mark.contains(words)), "{energy:?}");
}

mod aligned;
mod domains;
mod wraps;
