//! Every register that `setup` may write, and its bits: Intel's SDM vol. 3B chapter "Performance
//! Monitoring", and AMD's APM vol. 2 section 13.2.

use std::fmt;

use rawpmc_model::processor::{Pmu, Vendor};
use rawpmc_model::{Counter, Ring};
use serde::{Deserialize, Serialize};
use x86::msr::{
    IA32_A_PMC0, IA32_FIXED_CTR_CTRL, IA32_FIXED_CTR0, IA32_PERF_GLOBAL_CTRL, IA32_PERF_GLOBAL_OVF_CTRL,
    IA32_PERFEVTSEL0, IA32_PMC0,
};

const IA32_PMC_GP0_CTR: u32 = 0x1900;
const IA32_PMC_GP0_CFG_A: u32 = 0x1901;
const IA32_PMC_FX0_CTR: u32 = 0x1980;
const AMD_LEGACY_PERF_CTL0: u32 = 0xC001_0000;
const AMD_LEGACY_PERF_CTR0: u32 = 0xC001_0004;
const AMD_PERF_CTL0: u32 = 0xC001_0200;
const AMD_PERF_CTR0: u32 = 0xC001_0201;
const AMD_PERF_CNTR_GLOBAL_CTL: u32 = 0xC000_0301;
const AMD_PERF_CNTR_GLOBAL_STATUS_CLR: u32 = 0xC000_0302;

/// The extra MSRs that some of Intel's events need. An event table cannot make `setup` write any other MSR.
const EXTRA_REGISTERS: [(u32, &str); 8] = [
    (0x1A6, "OFFCORE_RSP_0"),
    (0x1A7, "OFFCORE_RSP_1"),
    (0x3E0, "OMR_0"),
    (0x3E1, "OMR_1"),
    (0x3E2, "OMR_2"),
    (0x3E3, "OMR_3"),
    (0x3F6, "PEBS_LD_LAT"),
    (0x3F7, "PEBS_FRONTEND"),
];

/// Bits of an event selector, the same for both vendors.
mod select {
    pub(super) const USR: u64 = 1 << 16;
    pub(super) const OS: u64 = 1 << 17;
    pub(super) const INT: u64 = 1 << 20;
    pub(super) const EN: u64 = 1 << 22;
}

/// Bits of fixed counter 0 in `FIXED_CTR_CTRL`. Each further counter's are four places higher.
mod fixed {
    pub(super) const OS: u64 = 1;
    pub(super) const USR: u64 = 1 << 1;
    pub(super) const ANY_THREAD: u64 = 1 << 2;
    pub(super) const PMI: u64 = 1 << 3;
    /// All the bits of one counter, including adaptive PEBS and the bit that makes `rdpmc` read 0.
    pub(super) const ALL: u64 = 0xF | 0b11 << 32;
}

/// The address of a model-specific register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Msr(pub(crate) u32);

impl fmt::Display for Msr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// A register, named by its purpose instead of its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Register {
    /// One enable bit for each counter.
    Global,
    /// A general counter's selector, or a fixed counter's share of `FIXED_CTR_CTRL`.
    Control(Counter),
    Count(Counter),
    /// The offcore, latency or front-end register.
    Extra(Msr),
}

impl Register {
    pub(crate) fn extra(address: u32) -> Option<Self> {
        EXTRA_REGISTERS.iter().any(|&(known, _)| known == address).then_some(Self::Extra(Msr(address)))
    }

    /// Gives the bits of the MSR that this register occupies. Values are kept shifted to that position.
    pub(crate) fn mask(self) -> u64 {
        match self {
            Self::Control(Counter::Fixed(index)) => fixed::ALL << (4 * index),
            _ => u64::MAX,
        }
    }
}

/// The value of a [`Register::Control`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Control {
    pub(crate) counter: Counter,
    pub(crate) bits: u64,
}

impl Control {
    /// Makes the control value that counts the event `config` and raises no interrupt.
    pub(crate) fn general(index: u8, config: u64, ring: Option<Ring>) -> Self {
        let event = config & !(select::USR | select::OS | select::INT);
        let rings = ring.map_or(0, |ring| ring_bits(ring, select::USR, select::OS));
        Self { counter: Counter::General(index), bits: event | rings | select::EN }
    }

    pub(crate) fn fixed(index: u8, any_thread: bool, ring: Ring) -> Self {
        let bits = ring_bits(ring, fixed::USR, fixed::OS) | if any_thread { fixed::ANY_THREAD } else { 0 };
        Self { counter: Counter::Fixed(index), bits: bits << (4 * index) }
    }

    pub(crate) fn is_enabled(self) -> bool {
        self.bits & self.enable_bits() != 0
    }

    /// Whether an overflow raises an interrupt. perf always sets this bit and rawpmc never does, so it tells
    /// them apart.
    pub(crate) fn interrupts(self) -> bool {
        self.bits & self.interrupt_bit() != 0
    }

    /// Gives a value that is safe to write back later, with a counter of perf's switched off. perf's event
    /// may be gone by then, so its interrupt would find no handler, and its counter would look busy for ever.
    pub(crate) fn disarmed(self) -> Self {
        let armed = if self.interrupts() { self.interrupt_bit() | self.enable_bits() } else { 0 };
        Self { bits: self.bits & !armed, ..self }
    }

    fn enable_bits(self) -> u64 {
        match self.counter {
            Counter::General(_) => select::EN,
            Counter::Fixed(index) => (fixed::USR | fixed::OS) << (4 * index),
        }
    }

    fn interrupt_bit(self) -> u64 {
        match self.counter {
            Counter::General(_) => select::INT,
            Counter::Fixed(index) => fixed::PMI << (4 * index),
        }
    }
}

fn ring_bits(ring: Ring, user: u64, kernel: u64) -> u64 {
    (if ring.counts_user() { user } else { 0 }) | if ring.counts_kernel() { kernel } else { 0 }
}

/// A counter's bit in [`Register::Global`].
pub(crate) fn global_bit(counter: Counter) -> u64 {
    match counter {
        Counter::General(index) => 1 << index,
        Counter::Fixed(index) => 1 << (32 + index),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Addresses {
    Intel,
    /// Version 6 has a new range, since the old one has no room for more than eight counters.
    IntelV6,
    Amd,
    /// The four counters of a core without the extension that Bulldozer and Zen have.
    AmdLegacy,
}

/// Which registers one CPU has, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    addresses: Addresses,
    general: u32,
    fixed: u32,
    pub(super) has_global: bool,
}

impl Layout {
    pub(crate) fn new(vendor: Vendor, pmu: &Pmu) -> Self {
        let addresses = match vendor {
            Vendor::Amd if pmu.version == 0 => Addresses::AmdLegacy,
            Vendor::Amd => Addresses::Amd,
            _ if pmu.version >= 6 => Addresses::IntelV6,
            _ => Addresses::Intel,
        };
        Self { addresses, general: pmu.general, fixed: pmu.fixed, has_global: pmu.version >= 2 }
    }

    fn is_amd(self) -> bool {
        matches!(self.addresses, Addresses::Amd | Addresses::AmdLegacy)
    }

    pub(crate) fn counters(self) -> impl Iterator<Item = Counter> {
        let present = |mask: u32, most: u8| (0..most).filter(move |index| mask >> index & 1 == 1);
        // `FIXED_CTR_CTRL` has room for eight fixed counters.
        present(self.fixed, 8).map(Counter::Fixed).chain(present(self.general, 32).map(Counter::General))
    }

    pub(crate) fn has(self, register: Register) -> bool {
        match register {
            Register::Global => self.has_global,
            Register::Control(counter) | Register::Count(counter) => self.counters().any(|c| c == counter),
            Register::Extra(_) => !self.is_amd(),
        }
    }

    pub(crate) fn address(self, register: Register) -> Msr {
        use Addresses::*;
        use Counter::*;
        use Register::*;
        let nth = |first: u32, step: u32, index: u8| Msr(first + step * u32::from(index));
        match (self.addresses, register) {
            (_, Extra(msr)) => msr,
            (Amd, Global) => Msr(AMD_PERF_CNTR_GLOBAL_CTL),
            (_, Global) => Msr(IA32_PERF_GLOBAL_CTRL),
            (Amd, Control(General(index))) => nth(AMD_PERF_CTL0, 2, index),
            (Amd, Count(General(index))) => nth(AMD_PERF_CTR0, 2, index),
            (AmdLegacy, Control(General(index))) => nth(AMD_LEGACY_PERF_CTL0, 1, index),
            (AmdLegacy, Count(General(index))) => nth(AMD_LEGACY_PERF_CTR0, 1, index),
            (Intel, Control(General(index))) => nth(IA32_PERFEVTSEL0, 1, index),
            (Intel, Count(General(index))) => nth(IA32_PMC0, 1, index),
            (IntelV6, Control(General(index))) => nth(IA32_PMC_GP0_CFG_A, 4, index),
            (IntelV6, Count(General(index))) => nth(IA32_PMC_GP0_CTR, 4, index),
            (_, Control(Fixed(_))) => Msr(IA32_FIXED_CTR_CTRL),
            (IntelV6, Count(Fixed(index))) => nth(IA32_PMC_FX0_CTR, 4, index),
            (_, Count(Fixed(index))) => nth(IA32_FIXED_CTR0, 1, index),
        }
    }

    /// Gives the MSR in which writing a counter's [`global_bit`] clears its overflow flag.
    pub(super) fn overflow_reset(self) -> Option<Msr> {
        let is_amd = self.is_amd();
        self.has_global.then_some(Msr(if is_amd {
            AMD_PERF_CNTR_GLOBAL_STATUS_CLR
        } else {
            IA32_PERF_GLOBAL_OVF_CTRL
        }))
    }

    /// Gives the MSR through which all the bits of a count can be written. On Intel, the usual address keeps
    /// only 32 bits of a write.
    pub(super) fn full_width_alias(self, register: Register) -> Option<Msr> {
        match (self.addresses, register) {
            (Addresses::Intel, Register::Count(Counter::General(index))) => {
                Some(Msr(IA32_A_PMC0 + u32::from(index)))
            }
            _ => None,
        }
    }

    /// Gives the name that the vendor's manual has for the register's MSR.
    pub(crate) fn name(self, register: Register) -> String {
        use Addresses::*;
        use Counter::*;
        use Register::*;
        match (self.addresses, register) {
            (_, Extra(Msr(address))) => {
                let known = EXTRA_REGISTERS.iter().find(|&&(known, _)| known == address);
                known.map_or("MSR", |(_, name)| name).into()
            }
            (Amd, Global) => "PERF_CNTR_GLOBAL_CTL".into(),
            (_, Global) => "PERF_GLOBAL_CTRL".into(),
            (Amd | AmdLegacy, Control(General(index))) => format!("PERF_CTL{index}"),
            (Amd | AmdLegacy, Count(General(index))) => format!("PERF_CTR{index}"),
            (_, Control(General(index))) => format!("PERFEVTSEL{index}"),
            (_, Count(General(index))) => format!("PMC{index}"),
            (_, Control(Fixed(_))) => "FIXED_CTR_CTRL".into(),
            (_, Count(Fixed(index))) => format!("FIXED_CTR{index}"),
        }
    }
}
