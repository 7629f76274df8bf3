//! All that energy asks of the machine, behind one seam.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use perf_event_open_sys::bindings::perf_event_attr;
use rawpmc_model::CpuList;
use rawpmc_model::processor;
use rawpmc_model::processor::Identity;
use rawpmc_read::powercap::read_number;

use super::domain::Domain;
use super::files::{Key, shared};
use crate::descriptor::Descriptor;
use crate::sys::files::above_standard_streams;
use crate::topology::{Place, Topology};
use crate::{sys, sysfs};

const POWERCAP: &str = "/sys/class/powercap";
const PMUS: &str = "/sys/bus/event_source/devices";

/// Reads an open counter, with one system call and no allocation.
pub type Gauge = Box<dyn Fn() -> Option<u64> + Send + Sync>;

/// Why a source did not give a domain. Later variants say more, and are the ones reported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    /// The source, or the domain in it, does not exist.
    NotOffered,
    /// The MSR device may not be opened, so nothing is known of the domain.
    DeviceForbidden,
    /// The register faults.
    NoRegister,
    /// The counter is at zero, as an unwired one is.
    AlwaysZero,
    /// The domain exists, and this user may not read it.
    Forbidden,
    /// Anything else, in the system's words.
    Failed(String),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::NotOffered,
            io::ErrorKind::PermissionDenied => Self::Forbidden,
            _ => Self::Failed(format!("{error}")),
        }
    }
}

/// A machine with RAPL, or a model of one.
pub trait Host: Send + Sync {
    /// Its processor.
    fn identity(&self) -> Identity;
    /// Its online CPUs, lowest first.
    fn places(&self) -> Vec<Place>;
    /// The CPU that the caller is on.
    fn current_cpu(&self) -> Option<usize>;
    /// The time since some fixed moment.
    fn now(&self) -> Duration;
    /// For how long the machine has been suspended since it started.
    fn time_suspended(&self) -> Duration;
    /// Lets `time` pass.
    fn sleep(&self, time: Duration);
    /// Opens a register of `cpu` for reading.
    fn msr(&self, cpu: usize, address: u32) -> Result<Gauge, Refusal>;
    /// Opens perf's count of the `domain` that `cpus` share.
    fn perf(&self, domain: Domain, cpus: &CpuList) -> Result<Gauge, Refusal>;
    /// Opens a zone's microjoules, and gives their largest value too.
    fn powercap(&self, domain: Domain, place: Place) -> Result<(Gauge, u64), Refusal>;
}

/// The machine that this runs on.
#[derive(Debug)]
pub struct Linux;

impl Host for Linux {
    fn identity(&self) -> Identity {
        processor::identity()
    }

    fn places(&self) -> Vec<Place> {
        Topology::HERE.places()
    }

    fn current_cpu(&self) -> Option<usize> {
        nix::sched::sched_getcpu().ok()
    }

    fn now(&self) -> Duration {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        ORIGIN.elapsed()
    }

    fn time_suspended(&self) -> Duration {
        let read = |clock: ClockId| clock.now().map(Duration::from).unwrap_or_default();
        // In this order a delay between the two can only shrink the figure.
        read(ClockId::CLOCK_BOOTTIME).saturating_sub(read(ClockId::CLOCK_MONOTONIC))
    }

    fn sleep(&self, time: Duration) {
        thread::sleep(time);
    }

    fn msr(&self, cpu: usize, address: u32) -> Result<Gauge, Refusal> {
        let device = open(format!("/dev/cpu/{cpu}/msr").into()).map_err(|error| match error.into() {
            Refusal::Forbidden => Refusal::DeviceForbidden,
            other => other,
        })?;
        Ok(Box::new(move || {
            let mut bytes = [0; 8];
            (device.read_at(&mut bytes, address.into()).ok()? == 8).then(|| u64::from_ne_bytes(bytes))
        }))
    }

    fn perf(&self, domain: Domain, cpus: &CpuList) -> Result<Gauge, Refusal> {
        let (mut attr, cpu) = perf_event(domain, cpus).ok_or(Refusal::NotOffered)?;
        let key = Key::Event { pmu: attr.type_, config: attr.config, cpu };
        let event = shared(key, || Ok(Descriptor::of_event(sys::perf::open(&mut attr, -1, cpu, None)?)))?;
        Ok(Box::new(move || {
            let mut bytes = [0; 8];
            // `read` would consume the data of a file that the program has opened under this number.
            (event.is_open() && (&**event).read(&mut bytes).ok()? == 8).then(|| u64::from_ne_bytes(bytes))
        }))
    }

    fn powercap(&self, domain: Domain, place: Place) -> Result<(Gauge, u64), Refusal> {
        let zone = zone(Path::new(POWERCAP), domain, place).ok_or(Refusal::NotOffered)?;
        let largest = sysfs::read(zone.join("max_energy_range_uj")).ok_or(Refusal::NotOffered)?;
        let file = open(zone.join("energy_uj"))?;
        Ok((Box::new(move || read_number(&file)), largest))
    }
}

fn open(path: PathBuf) -> io::Result<Arc<Descriptor>> {
    shared(Key::Path(path.clone()), || {
        File::open(path).and_then(above_standard_streams).map(Descriptor::of_file)
    })
}

/// The event, and the one of `cpus` on which the kernel wants it opened.
fn perf_event(domain: Domain, cpus: &CpuList) -> Option<(perf_event_attr, i32)> {
    let (pmu, event) = match domain {
        Domain::Package => ("power", "pkg"),
        Domain::Cores => ("power", "cores"),
        Domain::Core => ("power_core", "core"),
        Domain::Graphics => ("power", "gpu"),
        Domain::Dram => ("power", "ram"),
        Domain::Platform => ("power", "psys"),
    };
    let terms: String = sysfs::read(format!("{PMUS}/{pmu}/events/energy-{event}"))?;
    let leaders: CpuList = sysfs::read(format!("{PMUS}/{pmu}/cpumask"))?;
    let attr = perf_event_attr {
        type_: sysfs::read(format!("{PMUS}/{pmu}/type"))?,
        config: u64::from_str_radix(terms.strip_prefix("event=0x")?, 16).ok()?,
        ..Default::default()
    };
    Some((attr, leaders.iter().find(|&cpu| cpus.contains(cpu))?.try_into().ok()?))
}

/// Zones are numbered in the order in which they appeared, so only their names say what they are.
pub(super) fn zone(root: &Path, domain: Domain, place: Place) -> Option<PathBuf> {
    let child = |parent: &Path, name: &str| {
        let is_zone = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b"intel-rapl:");
        let mut zones = fs::read_dir(parent).ok()?.flatten().filter(is_zone).map(|entry| entry.path());
        zones.find(|zone| sysfs::read::<String>(zone.join("name")).is_some_and(|found| found == name))
    };
    let Place { package, die, .. } = place;
    let socket = || {
        child(root, &format!("package-{package}-die-{die}"))
            .or_else(|| child(root, &format!("package-{package}")))
    };
    match domain {
        Domain::Package => socket(),
        Domain::Cores | Domain::Core => child(&socket()?, "core"),
        Domain::Graphics => child(&socket()?, "uncore"),
        Domain::Dram => child(&socket()?, "dram"),
        Domain::Platform => child(root, "psys"),
    }
}
