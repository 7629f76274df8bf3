//! The counters of AMD's L3 caches, data fabrics and unified memory controllers (UMCs).

use std::collections::BTreeMap;

use super::counter::Counter;
use super::dram::{Direction, Occurred, CHANNELS};
use crate::counter::VALUE_MASK;
use crate::fault::MsrError;
use crate::msr::{self, index_in};
use crate::place::Place;

const L3_COUNTERS: usize = 6;
const ZEN3_FABRIC_COUNTERS: usize = 4;
pub(crate) const ZEN4_FABRIC_COUNTERS: usize = 16;
const COUNTERS_PER_UMC: usize = 4;
pub(crate) const UMC_COUNTERS: usize = CHANNELS * COUNTERS_PER_UMC;
pub(crate) const ACTIVE_UMCS: u32 = (1 << CHANNELS) - 1;

const ENABLE: u64 = 1 << 22;
const UMC_ENABLE: u64 = 1 << 31;
/// Both threads, all cores and all slices.
const WHOLE_L3: u64 = 0x0300_c000_0000_0000;
/// An L3 counter that lacks any of those bits sees one event in this many.
const PARTS_OF_L3: u64 = 8;
/// The hits and misses of L3 number 0 in a second.
const L3_HITS: u64 = 45_000_000;
const L3_MISSES: u64 = 5_000_000;
/// Zen 3's fabric has 14 bits of event, in three pieces, and the unit mask.
const FABRIC_EVENT: u64 = 0x1800_000f_0000_ffff;

/// A box, with its number among those of its kind in the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Unit {
    L3(usize),
    Fabric(usize),
    Umc(usize),
}

/// A box and the index of one of its counters.
type Slot = (Unit, usize);

#[derive(Debug)]
pub(super) struct AmdBoxes {
    is_zen4: bool,
    /// Those that have been written.
    counters: BTreeMap<Slot, Counter>,
}

/// A package has two L3s. Linux groups CPUs by the upper bits of their APIC ids, so this is a
/// power of two.
pub(crate) fn cpus_per_l3(place: Place) -> usize {
    place.cpus_per_package().next_power_of_two().div_ceil(2)
}

impl AmdBoxes {
    pub fn new(is_zen4: bool) -> Self {
        Self {
            is_zen4,
            counters: BTreeMap::new(),
        }
    }

    pub fn rdmsr(&self, place: Place, address: u32, events: Occurred) -> Result<u64, MsrError> {
        let (slot, is_count) = self.register(place, address)?;
        let counter = self.counters.get(&slot).copied().unwrap_or_default();
        Ok(if is_count {
            counter.count(|control| total(slot.0, control, events)) & VALUE_MASK
        } else {
            counter.control()
        })
    }

    pub fn wrmsr(
        &mut self,
        place: Place,
        address: u32,
        value: u64,
        events: Occurred,
    ) -> Result<(), MsrError> {
        let (slot, is_count) = self.register(place, address)?;
        let counter = self.counters.entry(slot).or_default();
        let total = |control| total(slot.0, control, events);
        if is_count {
            counter.set_count(value, total);
        } else {
            counter.set_control(value, total);
        }
        Ok(())
    }

    /// The L3's indices lie between those of the fabric's first four counters and of its others.
    pub fn rdpmc(&self, place: Place, index: u32, events: Occurred) -> Option<u64> {
        let (first_control, counter) = match index {
            6..=9 => (msr::AMD_DF_PERF_CTL0, index - 6),
            10..=15 => (msr::AMD_L3_PERF_CTL0, index - 10),
            16..=27 => (msr::AMD_DF_PERF_CTL0, index - 12),
            _ => return None,
        };
        self.rdmsr(place, first_control + 2 * counter + 1, events)
            .ok()
    }

    /// The counter that `address` belongs to, and whether it is the count and not the control.
    fn register(&self, place: Place, address: u32) -> Result<(Slot, bool), MsrError> {
        let among = |first, counters| index_in(first, 2 * counters, address).map(|at| at / 2);
        let package = place.package();
        let (slot, exists) = if let Some(index) = among(msr::AMD_L3_PERF_CTL0, L3_COUNTERS) {
            let l3s_per_package = place.cpus_per_package().div_ceil(cpus_per_l3(place));
            let l3 = place.index % place.cpus_per_package() / cpus_per_l3(place);
            ((Unit::L3(package * l3s_per_package + l3), index), true)
        } else if let Some(index) = among(msr::AMD_DF_PERF_CTL0, ZEN4_FABRIC_COUNTERS) {
            let exists = self.is_zen4 || index < ZEN3_FABRIC_COUNTERS;
            ((Unit::Fabric(package), index), exists)
        } else if let Some(index) = among(msr::AMD_UMC_PERF_CTL0, UMC_COUNTERS) {
            let umc = Unit::Umc(package * CHANNELS + index / COUNTERS_PER_UMC);
            ((umc, index % COUNTERS_PER_UMC), self.is_zen4)
        } else {
            return Err(MsrError::NotModelled);
        };
        let register = exists.then_some((slot, address % 2 == 1));
        register.ok_or(MsrError::GeneralProtection)
    }
}

/// The occurrences so far of the event that `control` selects in `unit`.
fn total(unit: Unit, control: u64, events: Occurred) -> u64 {
    match unit {
        Unit::L3(number) if control & ENABLE != 0 => {
            let whole = match control & 0xffff {
                0x0104 => events.flow(number, L3_MISSES),
                0xfe04 => events.flow(number, L3_HITS),
                0xff04 => events.flow(number, L3_HITS + L3_MISSES),
                _ => events.other(number, control),
            };
            if control & WHOLE_L3 == WHOLE_L3 {
                whole
            } else {
                whole / PARTS_OF_L3
            }
        }
        Unit::Fabric(package) if control & ENABLE != 0 => match control & FABRIC_EVENT {
            0x3807 => events.all_lines(package * CHANNELS),
            0x3847 => events.all_lines(package * CHANNELS + 1),
            _ => events.other(package, control),
        },
        Unit::Umc(channel) if control & UMC_ENABLE != 0 => match control & 0x3ff {
            0x00a => events.all_lines(channel),
            0x10a => events.lines(channel, Direction::Read),
            0x20a => events.lines(channel, Direction::Write),
            _ => events.other(channel, control),
        },
        _ => 0,
    }
}
