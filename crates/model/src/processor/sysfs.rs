//! What the kernel says about the core PMUs.

use std::path::{Path, PathBuf};

use super::CoreKind;
use super::probe::{Probe, TryEvent};
use crate::cpu_list::CpuList;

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
    /// How to try its events, if the view is of the machine that this runs on.
    pub probe: Option<Probe>,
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
    /// `read` gives the content of a file of sysfs.
    pub fn read(read: &dyn Fn(&Path) -> Option<String>) -> Self {
        let pmus = DIRECTORIES.iter().filter_map(|&(name, kind)| {
            let path = Path::new(DEVICES).join(name);
            let perf_type = read(&path.join("type"))?.trim().parse().ok()?;
            let cpus: Option<CpuList> = read(&path.join("cpus")).and_then(|list| list.parse().ok());
            let name = read(&path.join("caps/pmu_name")).map(|name| name.trim().into());
            let has_a_cpu = !cpus.as_ref().is_some_and(CpuList::is_empty);
            has_a_cpu.then_some(PmuDirectory { path, kind, cpus, name, perf_type, probe: None })
        });
        let control = read(Path::new(SMT_CONTROL)).unwrap_or_default();
        Self { pmus: pmus.collect(), smt: !matches!(control.trim(), "notsupported" | "forceoff") }
    }

    /// The same view, in which a guest's events are tried with `try_event`.
    #[must_use]
    pub fn with_probe(mut self, try_event: TryEvent) -> Self {
        self.pmus.iter_mut().for_each(|pmu| pmu.probe = Some(Probe { perf_type: pmu.perf_type, try_event }));
        self
    }

    /// The PMU that `cpu` belongs to.
    pub fn pmu_of(&self, cpu: usize) -> Option<&PmuDirectory> {
        self.pmus.iter().find(|pmu| pmu.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu)))
    }
}
