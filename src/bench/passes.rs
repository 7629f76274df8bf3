//! How many times a benchmark must run for every event to have a counter of its own.

use nix::unistd::gettid;
use rawpmc_linux::affinity;
use rawpmc_linux::options::Options;
use rawpmc_linux::perf::core_groups;
use rawpmc_model::events::select;
use rawpmc_model::plan::{Core, passes_for_all, passes_spreading_formulas};
use rawpmc_model::processor::CoreGroup;
use rawpmc_model::report::Backend;
use rawpmc_model::{CpuList, Formula, Request, Result, Selection};

use crate::metrics::{Metrics, empty_region};

/// The options of each pass, and if there are several, the formulas of them all: a metric may be too large for one.
pub fn split(options: &Options) -> Result<(Vec<Options>, Vec<Formula>)> {
    let raw = Options { backend: Some(Backend::Raw), energy: Some(false), ..options.clone() };
    let needs_perf = match options.backend {
        None => options.names_events() && Metrics::open(&raw, &empty_region).is_err(),
        Some(backend) => options.names_events() && backend == Backend::Perf,
    };
    let mut cores = Vec::from_iter(kinds_of_core(options)?.iter().map(core));
    cores.sort_by_key(|core| core.processor.pmu.as_ref().map(|pmu| pmu.general.count_ones()));
    if !needs_perf || cores.is_empty() {
        return Ok((vec![options.clone()], Vec::new()));
    }
    let request = options.request();
    let wholes =
        cores.iter().map(|core| select(Some(&core.processor), &request)).collect::<Result<Vec<_>>>()?;
    let absent = Vec::from_iter(wholes.iter().flat_map(|whole| whole.absent.clone()));
    let whole = Selection { absent, ..wholes[0].clone() };
    let passes = match passes_for_all(&cores, &request, &whole.absent) {
        Ok(passes) if passes.len() == 1 || request.metrics.is_empty() => passes,
        // A metric that spans passes needs each one's length, which the fixed counters give.
        _ => passes_spreading_formulas(&cores, &Request { with_fixed: true, ..request }, &whole)?,
    };
    let mut formulas = whole.formulas;
    formulas
        .retain(|formula| passes.len() > 1 && wholes.iter().all(|whole| whole.formulas.contains(formula)));
    // All passes use one back end, even if `raw` could count the events of one of them.
    let backend = if passes.len() > 1 { Some(Backend::Perf) } else { options.backend };
    let passes = passes.into_iter().map(|request| Options { backend, ..options.with_request(request) });
    Ok((passes.collect(), formulas))
}

/// The kinds of core that the thread may run on. The performance cores come first.
pub(super) fn kinds_of_core(options: &Options) -> Result<Vec<CoreGroup>> {
    let cpus = options.pin.map_or_else(|| affinity::allowed(gettid()), |cpu| Ok(CpuList::of(cpu)))?;
    Ok(core_groups().into_iter().filter(|group| group.has_any_of(&cpus)).collect())
}

pub(super) fn core(group: &CoreGroup) -> Core {
    Core {
        taken: Vec::from_iter(rawpmc_linux::perf::watchdog_counter(group)),
        processor: group.processor.clone(),
    }
}
