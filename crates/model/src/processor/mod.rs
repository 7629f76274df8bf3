//! What a processor is and which counters it has: plain data, from CPUID or from a table.

mod cpuid;
mod hybrid;
pub mod probe;
mod sysfs;
#[cfg(test)]
mod tests;

pub use cpuid::{Cpuid, Leaf};
pub use sysfs::{KernelView, PmuDirectory};

use crate::cpu_list::CpuList;

/// The maker, which decides the layout of the registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "tables", derive(serde_with::DeserializeFromStr))]
pub enum Vendor {
    /// `GenuineIntel`.
    Intel,
    /// `AuthenticAMD`, and `HygonGenuine`, whose cores are AMD's.
    Amd,
    /// Any other.
    #[default]
    Other,
}

/// A kind of core in a hybrid processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoreKind {
    /// A performance core: perf's `cpu_core`.
    Core,
    /// An efficiency core: `cpu_atom`.
    Atom,
    /// Arrow Lake H's second kind of efficiency core: `cpu_lowpower`.
    LowPower,
}

/// The facts about a processor by which its event table is chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// The maker.
    pub vendor: Vendor,
    /// The family, extended bits included.
    pub family: u32,
    /// The model, extended bits included.
    pub model: u32,
    /// The stepping.
    pub stepping: u32,
    /// `None` unless the processor is a hybrid model.
    pub kind: Option<CoreKind>,
    /// The kernel's `caps/pmu_name`, which AMD lacks.
    pub pmu_name: Option<String>,
}

/// The counters of one logical CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pmu {
    /// Intel's architectural version; on AMD, 2 with PerfMonV2, 0 with only the four legacy counters, and else 1.
    pub version: u8,
    /// Bit `n` is set if general counter `n` exists.
    pub general: u32,
    /// Bit `n` is set if fixed counter `n` exists.
    pub fixed: u32,
    /// Bits in a general counter.
    pub general_width: u8,
    /// Bits in a fixed counter.
    pub fixed_width: u8,
    /// Bit `n` is set if Intel's architectural event `n` exists, numbered as in CPUID leaf 0xA.
    pub architectural_events: u32,
    /// Whether selectors have the AnyThread bit.
    pub any_thread: bool,
    /// Whether selectors have UMASK2.
    pub umask2: bool,
    /// Whether selectors have the EQ bit.
    pub equal: bool,
    /// Whether any use of TSX overwrites general counter 3.
    pub tsx_clobbers_counter_3: bool,
    /// Whether the core runs, or may run, a second thread.
    pub smt: bool,
    /// Whether the kernel is to program the counters.
    pub is_through_perf: bool,
    /// Set under a hypervisor, which may not count every event.
    pub probe: Option<probe::Probe>,
}

/// One logical CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Processor {
    /// Its model.
    pub identity: Identity,
    /// `None` where it shows no counters, as in most virtual machines.
    pub pmu: Option<Pmu>,
}

/// The CPUs of this machine that have one kind of core, as the kernel's perf presents them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoreGroup {
    /// The model and the counters of each.
    pub processor: Processor,
    /// The PMU's directory in sysfs.
    pub directory: std::path::PathBuf,
    /// Its CPUs; `None` if it has them all.
    pub cpus: Option<CpuList>,
    /// The `type` for `perf_event_open`.
    pub perf_type: u32,
    /// Whether it has cores of several kinds, because the kernel is older than the processor.
    pub is_mixed: bool,
}

impl CoreGroup {
    /// Whether one of `cpus` is in it.
    pub fn has_any_of(&self, cpus: &CpuList) -> bool {
        self.cpus.as_ref().is_none_or(|own| cpus.iter().any(|cpu| own.contains(cpu)))
    }
}

/// One entry for each kind of core that `kernel` has a PMU for.
pub fn groups_of(cpuid: &Cpuid<'_>, kernel: &KernelView) -> Vec<CoreGroup> {
    let groups = kernel.pmus.iter().map(|pmu| {
        let identity = Identity { kind: pmu.kind, pmu_name: pmu.name.clone(), ..cpuid.identity() };
        // On a hybrid the thread may be on any kind of core, and may move between two leaves.
        let counters = cpuid.pmu(&identity, kernel.smt, Some(pmu), !cpuid.has_two_kinds());
        let counters = counters.map(|counters| Pmu { is_through_perf: true, ..counters });
        CoreGroup {
            processor: Processor { identity, pmu: counters },
            directory: pmu.path.clone(),
            cpus: pmu.cpus.clone(),
            perf_type: pmu.perf_type,
            is_mixed: pmu.kind.is_none() && cpuid.has_two_kinds(),
        }
    });
    groups.collect()
}

/// The CPU that this thread is on, from CPUID alone: it reads no file, so `pmu_name` is `None`.
pub fn identity() -> Identity {
    Cpuid::here().identity()
}

/// The processor's name for itself; empty if it has none.
pub fn brand() -> String {
    Cpuid::here().brand()
}
