//! Checks of what can keep a user from the counters.

use rawpmc_model::CpuList;
use rawpmc_model::processor::{CoreKind, Identity, Pmu};

use super::{AS_ROOT, Facts, Finding, Level};
use crate::control::{CpuStatus, State};
use crate::machine::kernel;

const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";

pub(super) fn pmu(facts: &Facts<'_>) -> Option<Finding> {
    let processor = match &facts.processor {
        Ok(processor) => processor,
        Err(error) => return Some(Finding::obstacle(error)),
    };
    if let Err(error) = kernel::require_pmu(facts.machine, processor, &facts.kernel) {
        let cure = error.reason().cure.iter().map(|cure| format!("{cure}; "));
        let cure = String::from_iter(cure) + "`rawpmc run --simulate` counts instructions without a PMU";
        return Some(Finding::obstacle(&error.with_cure(cure)));
    }
    let Identity { family, model, kind, pmu_name, .. } = &processor.identity;
    let Pmu { general, fixed, general_width, .. } = processor.pmu.as_ref()?;
    let name = pmu_name.clone().unwrap_or_else(|| format!("family {family:#x}, model {model:#x}"));
    let kind = match kind {
        None => "",
        Some(CoreKind::Core) => ", P-core",
        Some(CoreKind::Atom | CoreKind::LowPower) => ", E-core",
    };
    let (cpu, general, fixed) = (facts.cpus.iter().next()?, general.count_ones(), fixed.count_ones());
    Some(Finding::ok(format!(
        "CPU {cpu} ({name}{kind}) has {general} general and {fixed} fixed counters of {general_width} bits"
    )))
}

pub(super) fn lockdown(facts: &Facts<'_>) -> Option<Finding> {
    Some(match kernel::require_no_lockdown(facts.machine) {
        Err(error) => Finding::obstacle(&error),
        // Where securityfs is mounted and lacks the file, the kernel has no lockdown.
        Ok(()) if !facts.machine.list("/sys/kernel/security".as_ref()).is_empty() => {
            Finding::ok("the kernel is not locked down")
        }
        Ok(()) => Level::Unknown.because(
            "securityfs is not mounted, so kernel lockdown cannot be seen",
            "sudo mount -t securityfs securityfs /sys/kernel/security",
        ),
    })
}

pub(super) fn msr_module(facts: &Facts<'_>) -> Option<Finding> {
    let machine = facts.machine;
    if kernel::has_msr_driver(machine) {
        return Some(Finding::ok("the msr module is loaded"));
    }
    let release = kernel::setting(machine, "/proc/sys/kernel/osrelease").unwrap_or_default();
    let modules = kernel::setting(machine, format!("/lib/modules/{release}/modules.dep")).unwrap_or_default();
    Some(if modules.contains("/msr.ko") {
        Level::Warning.because("the msr module is not loaded yet; `setup` loads it", "sudo modprobe msr")
    } else {
        Level::Obstacle.because(
            format!("the msr module is missing: it is neither loaded nor in /lib/modules/{release}"),
            "install this kernel's modules; for a container, sudo modprobe msr on the host",
        )
    })
}

pub(super) fn msr_writes(facts: &Facts<'_>) -> Option<Finding> {
    let machine = facts.machine;
    if let Err(error) = kernel::require_writes_switched_on(machine) {
        return Some(Finding::obstacle(&error));
    }
    if !kernel::has_msr_driver(machine) || kernel::require_no_lockdown(machine).is_err() {
        return None;
    }
    if !machine.is_root() {
        return Some(Level::Unknown.because("only root can see whether MSRs may be written", AS_ROOT));
    }
    Some(match kernel::require_msr_writes(machine, facts.cpus.iter().next()?) {
        Ok(()) => Finding::ok("root may write MSRs"),
        Err(error) => Finding::obstacle(&error),
    })
}

pub(super) fn watchdog(facts: &Facts<'_>) -> Option<Finding> {
    Some(match kernel::setting(facts.machine, kernel::NMI_WATCHDOG)?.as_str() {
        "0" => Finding::ok("the NMI watchdog is off"),
        _ if set_up_cpus(facts).is_empty() => Level::Warning.because(
            "the NMI watchdog holds a counter; `setup` frees it, but perf has one fewer",
            "sudo sysctl kernel.nmi_watchdog=0",
        ),
        _ => Level::Obstacle.because(
            "the NMI watchdog was switched on after `setup`, and overwrites its counters",
            "run `setup` again",
        ),
    })
}

pub(super) fn rdpmc(facts: &Facts<'_>) -> Option<Finding> {
    let path = kernel::rdpmc_file(facts.machine)?;
    Some(match kernel::setting(facts.machine, &path).as_deref() {
        None => Level::Unknown.because("only root can read the rdpmc setting", AS_ROOT),
        Some(kernel::RDPMC_FOR_ALL) => {
            Finding::ok("rdpmc is allowed: every local user can read the counters")
        }
        Some("0") if !set_up_cpus(facts).is_empty() => Level::Obstacle.because(
            "rdpmc was switched off after `setup`, so its counters cannot be read",
            "run `setup` again",
        ),
        Some("0") => Level::Warning.because(
            "rdpmc is forbidden, so perf needs a system call for each read; `setup` allows it",
            format!("echo 1 | sudo tee {}", path.display()),
        ),
        Some(_) => Finding::ok("rdpmc is allowed through perf; `setup` allows it for one user"),
    })
}

/// The setting alone does not decide. A seccomp filter can forbid perf at any level, and only some kernels
/// forbid it at level 3.
pub(super) fn paranoid(facts: &Facts<'_>) -> Option<Finding> {
    if let Err(error) = &facts.perf {
        return Some(Finding::obstacle(error));
    }
    let Some(level) = kernel::setting(facts.machine, PARANOID).and_then(|text| text.parse::<i32>().ok())
    else {
        return Some(
            Level::Warning.because("this kernel has no perf events", "a kernel with CONFIG_PERF_EVENTS"),
        );
    };
    let is = format!("perf_event_paranoid is {level}");
    Some(match level {
        ..=1 => Finding::ok(format!("{is}: users may count their own programs through perf, in both rings")),
        2 => Finding::ok(format!("{is}: users may count their own programs through perf, in user mode")),
        _ => Level::Warning.because(
            format!("{is}, which keeps perf to root on Debian and Ubuntu; `setup` is not affected"),
            "sudo sysctl kernel.perf_event_paranoid=2",
        ),
    })
}

pub(super) fn set_up(facts: &Facts<'_>) -> Option<Finding> {
    let status = match &facts.status {
        Ok(status) => status,
        Err(error) => return Some(Finding::obstacle(error)),
    };
    if let Some((cause, cure)) = status.cpus.iter().find_map(CpuStatus::fault) {
        return Some(Level::Obstacle.because(cause, cure));
    }
    let cpus = set_up_cpus(facts);
    Some(match status.cpus.first().map(|first| &first.state) {
        Some(State::Unchecked) => {
            Finding::ok(format!("CPU {cpus} is set up; only root can check the registers"))
        }
        Some(_) => Finding::ok(format!("CPU {cpus} is set up, and the registers agree")),
        None if !status.settings.is_empty() => Level::Warning.because(
            format!("no CPU is set up, but {} is not yet restored", status.settings.join(", ")),
            "sudo rawpmc reset",
        ),
        None if facts.kernel.pmus.is_empty() => return None,
        None => Level::Ok.because("no CPU is set up", format!("sudo rawpmc setup -c {}", facts.cpus)),
    })
}

fn set_up_cpus(facts: &Facts<'_>) -> CpuList {
    let all = facts.status.iter().flat_map(|status| &status.cpus);
    all.filter(|status| status.blueprint.is_some()).map(|status| status.cpu).collect()
}
