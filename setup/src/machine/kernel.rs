//! Reads the kernel's settings, and checks that they allow a set-up. `setup` stops at the first check that
//! fails, and `doctor` lists them all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
pub(crate) use rawpmc_linux::sysfs::NMI_WATCHDOG;
pub(crate) use rawpmc_linux::topology::CPUS;
use rawpmc_linux::topology::Topology;
use rawpmc_model::processor::{KernelView, Processor, Vendor};
use rawpmc_model::{CpuList, Error};

use super::Machine;

pub(crate) const LOCKDOWN: &str = "/sys/kernel/security/lockdown";
pub(crate) const ALLOW_WRITES: &str = "/sys/module/msr/parameters/allow_writes";
/// This directory has an entry for each online CPU once the `msr` driver is loaded.
pub(crate) const MSR_CLASS: &str = "/sys/class/msr";
/// The value of the `rdpmc` file that opens the instruction to every process.
pub(crate) const RDPMC_FOR_ALL: &str = "2";
/// The value that opens it to a process which has mapped a hardware perf event.
pub(crate) const RDPMC_IF_MAPPED: &str = "1";

const WITHOUT_MSRS: &str = "skip `setup`: the library and `rawpmc run` then count through perf";

type Result<T> = std::result::Result<T, Error>;

/// The content of a file, trimmed; `None` if it cannot be read.
pub(crate) fn setting(machine: &dyn Machine, path: impl AsRef<Path>) -> Option<String> {
    machine.read(path.as_ref()).ok().map(|text| text.trim().into())
}

/// How a CPU has spent its time, in hundredths of a second.
pub(crate) struct Ticks {
    pub(crate) busy: u64,
    pub(crate) idle: u64,
}

/// Reads the times of each CPU from `/proc/stat`, where a line has user, nice, system, idle, iowait, irq,
/// softirq and steal time.
pub(crate) fn ticks(machine: &dyn Machine) -> Option<BTreeMap<usize, Ticks>> {
    let of_line = |line: &str| {
        let (cpu, times) = line.strip_prefix("cpu")?.split_once(' ')?;
        let times: Vec<u64> = times.split_whitespace().take(8).filter_map(|time| time.parse().ok()).collect();
        let idle = times.get(3..5)?.iter().sum();
        Some((cpu.parse().ok()?, Ticks { busy: times.iter().sum::<u64>() - idle, idle }))
    };
    Some(setting(machine, "/proc/stat")?.lines().filter_map(of_line).collect())
}

pub(crate) fn view(machine: &dyn Machine) -> KernelView {
    Topology(&|path| machine.read(path)).pmus().with_probe(rawpmc_linux::probe::advances)
}

/// Finds the `rdpmc` setting in sysfs. A hybrid processor has a file for each kind of core, but they all
/// change the same variable.
pub(crate) fn rdpmc_file(machine: &dyn Machine) -> Option<PathBuf> {
    view(machine).pmus.first().map(|pmu| pmu.path.join("rdpmc"))
}

pub(crate) fn online_cpus(machine: &dyn Machine) -> Result<CpuList> {
    Topology(&|path| machine.read(path)).online()
}

/// The other online threads of the core that `cpu` is on.
pub(crate) fn siblings(machine: &dyn Machine, cpu: usize) -> CpuList {
    Topology(&|path| machine.read(path)).siblings(cpu)
}

/// Refuses a user who is not root. `command` is the subcommand to name in the cure.
pub(crate) fn require_root(machine: &dyn Machine, command: &str) -> Result<()> {
    if machine.is_root() {
        return Ok(());
    }
    // sudo searches its own PATH, which lacks ~/.cargo/bin.
    let program = std::env::current_exe().unwrap_or_else(|_| "rawpmc".into());
    Err(Error::unavailable(format!("`{command}` writes processor registers, which only root may do"))
        .with_cure(format!("the same with sudo: sudo {} {command} ...", program.display())))
}

/// Checks that each of `cpus` exists, whether or not it is online.
pub(crate) fn require_present(machine: &dyn Machine, cpus: &CpuList) -> Result<()> {
    let online = online_cpus(machine)?;
    let is_missing = |&cpu: &usize| Topology(&|path| machine.read(path)).is_present(cpu) == Ok(false);
    cpus.iter().find(is_missing).map_or(Ok(()), |cpu| {
        Err(Error::unavailable(format!("there is no CPU {cpu}"))
            .with_cure(format!("-c with CPUs among {online}")))
    })
}

pub(crate) fn require_online(machine: &dyn Machine, cpus: &CpuList) -> Result<()> {
    require_present(machine, cpus)?;
    let online = online_cpus(machine)?;
    cpus.iter().find(|&cpu| !online.contains(cpu)).map_or(Ok(()), |cpu| {
        let cure = format!("echo 1 | sudo tee {}", online_switch(cpu));
        Err(Error::unavailable(format!("CPU {cpu} is offline")).with_cure(cure))
    })
}

pub(crate) fn online_switch(cpu: usize) -> String {
    format!("{CPUS}/cpu{cpu}/online")
}

pub(crate) fn require_pmu(machine: &dyn Machine, processor: &Processor, kernel: &KernelView) -> Result<()> {
    if processor.pmu.is_some() && !kernel.pmus.is_empty() {
        return Ok(());
    }
    let cpuinfo = setting(machine, "/proc/cpuinfo").unwrap_or_default();
    let (cause, cure) = if processor.identity.vendor == Vendor::Other {
        ("there is no PMU that rawpmc knows: it programs Intel's, AMD's and Hygon's", WITHOUT_MSRS)
    } else if cpuinfo.split_whitespace().any(|flag| flag == "hypervisor") {
        (
            "there is no PMU in this virtual machine",
            "bare metal, or have the hypervisor pass the PMU through (QEMU: -cpu host); \
             until then programs still get time and software events",
        )
    } else if processor.pmu.is_none() {
        ("there is no PMU that rawpmc knows: CPUID shows neither Intel's nor AMD's", WITHOUT_MSRS)
    } else {
        ("the kernel found no PMU, so it cannot allow rdpmc", "sudo dmesg | grep 'Performance Events'")
    };
    Err(Error::unavailable(cause).with_cure(cure))
}

/// Refuses a kernel that is locked down. Without securityfs this cannot tell, and [`require_msr_writes`]
/// finds out instead.
pub(crate) fn require_no_lockdown(machine: &dyn Machine) -> Result<()> {
    match setting(machine, LOCKDOWN) {
        Some(levels) if !levels.contains("[none]") => Err(locked_down()),
        _ => Ok(()),
    }
}

pub(crate) fn require_writes_switched_on(machine: &dyn Machine) -> Result<()> {
    // Until the driver is loaded, only the command line shows its parameter.
    let is_off = match setting(machine, ALLOW_WRITES) {
        Some(value) => value == "off",
        None => {
            let line = setting(machine, "/proc/cmdline").unwrap_or_default();
            !has_msr_driver(machine) && line.split(' ').any(|word| word == "msr.allow_writes=off")
        }
    };
    if !is_off {
        return Ok(());
    }
    Err(Error::unavailable("writes to MSRs are switched off by msr.allow_writes=off")
        .with_cure(format!("sudo modprobe msr; echo on | sudo tee {ALLOW_WRITES}")))
}

pub(crate) fn has_msr_driver(machine: &dyn Machine) -> bool {
    !machine.list(Path::new(MSR_CLASS)).is_empty()
}

pub(crate) fn require_msr_driver(machine: &dyn Machine) -> Result<()> {
    if has_msr_driver(machine) {
        return Ok(());
    }
    machine.load_msr_driver().map_err(|cause| {
        Error::io("load the kernel's msr module", cause)
            .with_cure("sudo modprobe msr, on the host if this is a container")
    })
}

/// Loads the driver if need be, and checks that it would let this process write to `cpu`.
pub(crate) fn require_msr_writes(machine: &dyn Machine, cpu: usize) -> Result<()> {
    require_no_lockdown(machine)?;
    require_writes_switched_on(machine)?;
    require_msr_driver(machine)?;
    require_writes_switched_on(machine)?;
    machine.probe_msr_writes(cpu).map_err(|cause| {
        // A missing capability and lockdown both give EPERM. Only under lockdown does reading still work.
        let can_open = machine.read_msr(cpu, x86::msr::TSC).is_ok();
        if can_open && cause.raw_os_error() == Some(Errno::EPERM as i32) {
            return locked_down();
        }
        Error::io(format_args!("open /dev/cpu/{cpu}/msr"), cause)
            .with_cure("run this on the host: a container needs that device and CAP_SYS_RAWIO")
    })
}

fn locked_down() -> Error {
    Error::unavailable("kernel lockdown forbids writing MSRs; Secure Boot turns it on")
        .with_cure(format!("boot without Secure Boot and `lockdown=`, or {WITHOUT_MSRS}"))
}
