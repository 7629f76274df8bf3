//! What KVM puts between a guest and the processor.

use crate::fault::MsrError;
use crate::msr;

/// A hypervisor that passes the counters through, but for some events.
#[derive(Debug)]
pub struct Kvm {
    /// The deny list of its event filter.
    pub denied: &'static [Denied],
}

/// Events whose selector can be written and read back, and whose counter then stands still.
#[derive(Debug)]
pub struct Denied {
    /// The event select.
    pub event: u8,
    /// A unit mask with any of these bits is denied. `None` denies every unit mask.
    pub umask_bits: Option<u8>,
}

impl Kvm {
    /// The filter sees only the event select and the unit mask.
    pub(crate) fn denies(&self, select: u64) -> bool {
        let [event, umask, ..] = select.to_le_bytes();
        self.denied.iter().any(|denied| {
            denied.event == event && denied.umask_bits.is_none_or(|bits| umask & bits != 0)
        })
    }

    /// KVM's own answer to `rdmsr`, for the registers that it hides. Writing to them faults.
    pub(crate) fn hidden(&self, address: u32) -> Option<Result<u64, MsrError>> {
        match address {
            msr::RAPL_POWER_UNIT
            | msr::PKG_ENERGY_STATUS
            | msr::DRAM_ENERGY_STATUS
            | msr::PP0_ENERGY_STATUS
            | msr::PP1_ENERGY_STATUS => Some(Ok(0)),
            msr::APERF | msr::MPERF | msr::PREFETCH_CONTROL | msr::PEBS_ENABLE => {
                Some(Err(MsrError::GeneralProtection))
            }
            _ => None,
        }
    }
}
