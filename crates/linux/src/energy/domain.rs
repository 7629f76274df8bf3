//! The domains, their names in each source, and their units.

use std::fmt;

use rawpmc_model::processor::{Identity, Vendor};

/// A part of the machine that RAPL meters. They overlap, so they are never added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// A whole socket.
    Package,
    /// All cores of a socket, on Intel.
    Cores,
    /// One core, on AMD.
    Core,
    /// A socket's integrated graphics.
    Graphics,
    /// The memory attached to a socket.
    Dram,
    /// The whole board.
    Platform,
}

impl Domain {
    /// The domains that `vendor` defines, the package first.
    pub(super) fn of(vendor: Vendor) -> &'static [Self] {
        match vendor {
            Vendor::Intel => &[Self::Package, Self::Cores, Self::Graphics, Self::Dram, Self::Platform],
            Vendor::Amd | Vendor::Other => &[Self::Package, Self::Core],
        }
    }

    /// The name in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Package => "package",
            Self::Cores => "cores",
            Self::Core => "core",
            Self::Graphics => "graphics",
            Self::Dram => "dram",
            Self::Platform => "platform",
        }
    }

    pub(super) fn register(self, vendor: Vendor) -> u32 {
        match self {
            Self::Package if vendor == Vendor::Intel => 0x611,
            Self::Package => 0xC001_029B,
            Self::Cores => 0x639,
            Self::Core => 0xC001_029A,
            Self::Graphics => 0x641,
            Self::Dram => 0x619,
            Self::Platform => 0x64D,
        }
    }

    /// One step of the register, given the exponent in the unit register. The exceptions are those of
    /// Linux's two RAPL drivers; where they differ, on Broadwell-DE, perf agrees with turbostat. Those of
    /// Granite Rapids and Diamond Rapids are turbostat's alone.
    pub(super) fn step(self, identity: &Identity, exponent: u32) -> Quantity {
        let family = if identity.vendor == Vendor::Intel { identity.family } else { 0 };
        match (self, if family == 6 { identity.model } else { 0 }) {
            (Self::Platform, _) if (family, identity.model) == (19, 1) => Quantity::JOULE,
            (Self::Dram, 0x3F | 0x4F | 0x55 | 0x56 | 0x57 | 0x6A | 0x6C | 0x85) => Quantity::JOULE.halved(16),
            (Self::Platform, 0x8F | 0xAD | 0xAE | 0xCF) => Quantity::JOULE,
            (_, 0x37 | 0x4A | 0x4C | 0x5A) => Quantity(Quantity::MICROJOULE.0 << exponent),
            _ => Quantity::JOULE.halved(exponent),
        }
    }
}

/// An interface through which Linux gives RAPL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interface {
    /// The registers, through `/dev/cpu/N/msr`.
    Msr,
    /// The events of perf's `power` PMU.
    Perf,
    /// The `energy_uj` files of `/sys/class/powercap`.
    Powercap,
}

impl Interface {
    /// All interfaces, the cheapest first.
    pub const ALL: &[Self] = &[Self::Msr, Self::Perf, Self::Powercap];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Msr => "msr",
            Self::Perf => "perf",
            Self::Powercap => "powercap",
        }
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An amount of energy in 2^-32 microjoules, of which every source's unit is a whole number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(pub(super) u128);

impl Quantity {
    pub(super) const PERF_UNIT: Self = Self(1_000_000);
    pub(super) const MICROJOULE: Self = Self(1 << 32);
    const JOULE: Self = Self(1_000_000 << 32);

    fn halved(self, times: u32) -> Self {
        Self(self.0 >> times)
    }

    /// The amount in joules.
    pub fn joules(self) -> f64 {
        self.0 as f64 / Self::JOULE.0 as f64
    }
}
