//! What the kernel says about the core PMUs.

use std::path::{Path, PathBuf};

use super::CoreKind;
use crate::ascii::parse_integer;
use crate::cpu_list::CpuList;
use crate::sysfs;

const DEVICES: &str = "/sys/bus/event_source/devices";
const SMT_CONTROL: &str = "/sys/devices/system/cpu/smt/control";
const DIRECTORIES: [(&str, Option<CoreKind>); 4] = [
    ("cpu", None),
    ("cpu_core", Some(CoreKind::Core)),
    ("cpu_atom", Some(CoreKind::Atom)),
    ("cpu_lowpower", Some(CoreKind::LowPower)),
];

/// One core PMU of the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PmuDirectory {
    /// Where it is.
    pub path: PathBuf,
    /// `None` unless the kernel takes the processor for a hybrid.
    pub kind: Option<CoreKind>,
    /// Its CPUs; `None` for all.
    pub cpus: Option<CpuList>,
    /// Its `caps/pmu_name`.
    pub name: Option<String>,
    /// The `type` for `perf_event_open`.
    pub perf_type: u32,
}

/// The core PMUs that the kernel found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelView {
    /// Those that have a CPU.
    pub pmus: Vec<PmuDirectory>,
    /// Whether second threads are on, or could be switched on.
    pub smt: bool,
}

impl KernelView {
    /// This machine's.
    pub fn here() -> Self {
        Self::read(&sysfs::text)
    }

    /// `read` gives the content of a file of sysfs.
    pub fn read(read: &dyn Fn(&Path) -> Option<String>) -> Self {
        let pmus = DIRECTORIES.iter().filter_map(|&(name, kind)| {
            let path = Path::new(DEVICES).join(name);
            let perf_type = parse_integer(&read(&path.join("type"))?, 10)?;
            let cpus: Option<CpuList> = read(&path.join("cpus")).and_then(|list| list.parse().ok());
            let name = read(&path.join("caps/pmu_name")).map(|name| name.trim().into());
            let has_a_cpu = !cpus.as_ref().is_some_and(CpuList::is_empty);
            has_a_cpu.then_some(PmuDirectory { path, kind, cpus, name, perf_type })
        });
        let control = read(Path::new(SMT_CONTROL)).unwrap_or_default();
        Self { pmus: pmus.collect(), smt: !matches!(control.trim(), "notsupported" | "forceoff") }
    }

    /// The PMU that `cpu` belongs to.
    pub fn pmu_of(&self, cpu: usize) -> Option<&PmuDirectory> {
        self.pmus.iter().find(|pmu| pmu.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu)))
    }
}
