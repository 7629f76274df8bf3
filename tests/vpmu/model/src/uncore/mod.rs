//! The counters outside the cores, which all processors of a machine share.
//!
//! Their events flow at constant rates in time, so no processor has to hand its work over before
//! another reads them. Each box has a rate of its own, so a sum shows which boxes are in it.

mod amd;
mod counter;
mod dram;
mod imc;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use self::amd::AmdBoxes;
pub(crate) use self::amd::{cpus_per_l3, ACTIVE_UMCS, UMC_COUNTERS, ZEN4_FABRIC_COUNTERS};
pub use self::dram::Direction;
use self::dram::Dram;
use self::imc::Imc;
pub use self::imc::{MCHBAR, MCHBAR_BYTES};
use crate::fault::MsrError;
use crate::place::Place;
use crate::profile::{Pmu, Profile};

/// AMD's L3, data fabric and UMC, or an Intel client's memory controllers.
#[derive(Debug)]
pub struct Uncore {
    dram: Dram,
    amd: Option<Mutex<AmdBoxes>>,
    imc: Option<Mutex<Imc>>,
}

impl Uncore {
    /// That of a machine just out of reset.
    pub fn new(profile: &Profile, packages: usize) -> Self {
        let amd = match profile.pmu {
            Pmu::Amd { perfmon_v2 } => Some(Mutex::new(AmdBoxes::new(perfmon_v2))),
            _ => None,
        };
        Self {
            dram: Dram::new(packages),
            amd,
            imc: profile.has_imc.then(Mutex::default),
        }
    }

    /// Executes `rdmsr` on the processor at `place`, at `now` after power-on.
    pub fn rdmsr(&self, place: Place, address: u32, now: Duration) -> Result<u64, MsrError> {
        let boxes = locked(&self.amd).ok_or(MsrError::NotModelled)?;
        boxes.rdmsr(place, address, self.dram.at(now))
    }

    /// Executes `wrmsr`, likewise.
    pub fn wrmsr(
        &self,
        place: Place,
        address: u32,
        value: u64,
        now: Duration,
    ) -> Result<(), MsrError> {
        let mut boxes = locked(&self.amd).ok_or(MsrError::NotModelled)?;
        boxes.wrmsr(place, address, value, self.dram.at(now))
    }

    /// Executes an `rdpmc` that is allowed, if `index` is that of a counter outside the core.
    pub fn rdpmc(&self, place: Place, index: u32, now: Duration) -> Option<u64> {
        locked(&self.amd)?.rdpmc(place, index, self.dram.at(now))
    }

    /// Reads the register at `offset` from [`MCHBAR`].
    pub fn read_mchbar(&self, offset: u64, now: Duration) -> u64 {
        locked(&self.imc).map_or(0, |imc| imc.read(offset, self.dram.at(now)))
    }

    /// Writes the register at `offset` from [`MCHBAR`].
    pub fn write_mchbar(&self, offset: u64, value: u64, now: Duration) {
        if let Some(mut imc) = locked(&self.imc) {
            imc.write(offset, value, self.dram.at(now));
        }
    }

    /// Adds `bytes` that the processor at `place` has moved past the caches.
    pub fn stream(&self, place: Place, direction: Direction, bytes: u64) {
        self.dram.stream(place.package(), direction, bytes);
    }
}

fn locked<T>(part: &Option<Mutex<T>>) -> Option<MutexGuard<'_, T>> {
    let guard = part.as_ref()?.lock();
    Some(guard.unwrap_or_else(PoisonError::into_inner))
}
