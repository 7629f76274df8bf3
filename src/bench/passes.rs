//! How many times a benchmark must run for every event to have a counter of its own.

use nix::unistd::gettid;

use crate::cpu_list::CpuList;
use crate::error::Result;
use crate::event::{Counter, Request};
use crate::metrics::{Metrics, empty_region};
use crate::options::Options;
use crate::processor::{Processor, Vendor, core_groups, identity};
use crate::report::Backend;
use crate::{affinity, plan, sysfs};

/// The options of each pass.
pub(super) fn split(options: &Options) -> Result<Vec<Options>> {
    let raw = Options { backend: Some(Backend::Raw), energy: Some(false), ..options.clone() };
    let needs_perf = match options.backend {
        None => options.names_events() && Metrics::open(&raw, &empty_region).is_err(),
        Some(backend) => options.names_events() && backend == Backend::Perf,
    };
    let cores = cores(options)?;
    if !needs_perf || cores.is_empty() {
        return Ok(vec![options.clone()]);
    }
    let mut passes = vec![Request { ring: options.ring.unwrap_or_default(), ..options.request.clone() }];
    for processor in &cores {
        let split = passes.iter().map(|pass| plan::passes(processor, pass, watchdog().as_slice()));
        passes = split.collect::<Result<Vec<_>>>()?.concat();
    }
    // Every pass counts alike, even if the set-up has the events of one.
    let backend = if passes.len() > 1 { Some(Backend::Perf) } else { options.backend };
    Ok(passes.into_iter().map(|request| Options { request, backend, ..options.clone() }).collect())
}

/// The kinds of core that the thread may run on. The poorest is first: what fits it fits the others.
fn cores(options: &Options) -> Result<Vec<Processor>> {
    let cpus =
        options.pin.map_or_else(|| affinity::allowed(gettid()), |cpu| Ok(CpuList::from_iter([cpu])))?;
    let mut groups = core_groups();
    groups.retain(|group| {
        let own = sysfs::read::<CpuList>(group.directory.join("cpus"));
        own.is_none_or(|own| cpus.iter().any(|cpu| own.contains(cpu)))
    });
    groups.sort_by_key(|group| group.processor.pmu.as_ref().map(|pmu| pmu.general.count_ones()));
    Ok(groups.into_iter().map(|group| group.processor).collect())
}

/// The counter on which the NMI watchdog counts cycles, if it is on.
fn watchdog() -> Option<Counter> {
    let counter = if identity().vendor == Vendor::Intel { Counter::Fixed(1) } else { Counter::General(0) };
    (sysfs::read::<u8>("/proc/sys/kernel/nmi_watchdog") == Some(1)).then_some(counter)
}
