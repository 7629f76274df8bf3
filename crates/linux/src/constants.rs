//! What the constants in the vendors' formulas stand for on this machine.

use std::fs;
use std::path::Path;

use rawpmc_model::Constants;

use crate::sysfs;
use crate::topology::Topology;

/// The firmware's table of persistent memory, by which perf too decides `#has_pmem`.
const NFIT: &str = "/sys/firmware/acpi/tables/NFIT";
/// `CAP_SYS_ADMIN` and `CAP_PERFMON`. Either lifts the limits of `perf_event_paranoid`.
const PERF_CAPABILITIES: u64 = 1 << 21 | 1 << 38;

/// The constants of this machine, for this user.
pub fn here() -> Constants {
    let paranoid: i32 = sysfs::read("/proc/sys/kernel/perf_event_paranoid").unwrap_or(2);
    let is_limited = capabilities().unwrap_or(0) & PERF_CAPABILITIES == 0;
    Constants {
        smt: Topology::HERE.is_smt_active(),
        has_pmem: Path::new(NFIT).exists(),
        cpus_online: Topology::HERE.online().ok().map(|cpus| cpus.len()),
        has_watchdog: sysfs::read(sysfs::NMI_WATCHDOG) == Some(1),
        forbids_kernel: is_limited && paranoid > 1,
        forbids_sibling: is_limited && paranoid > 0,
    }
}

fn capabilities() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("CapEff:"))?.trim(), 16).ok()
}
