//! perf's `-d`: further events of the caches, as far as this machine has them.

use nix::unistd::gettid;
use rawpmc_linux::affinity;
use rawpmc_linux::options::Options;
use rawpmc_linux::perf::Choice;
use rawpmc_model::{Absent, Error};

/// What each further `-d` adds in `perf stat`.
const LEVELS: [&[&str]; 3] = [
    &["L1-dcache-loads", "L1-dcache-load-misses", "LLC-loads", "LLC-load-misses"],
    &[
        "L1-icache-loads",
        "L1-icache-load-misses",
        "dTLB-loads",
        "dTLB-load-misses",
        "iTLB-loads",
        "iTLB-load-misses",
    ],
    &["L1-dcache-prefetches", "L1-dcache-prefetch-misses"],
];

/// Adds the events of `level` to those of `options`, or to the default hardware events. It gives those that cannot
/// be counted.
pub(super) fn add(options: &mut Options, level: u8) -> Result<Vec<Absent>, Error> {
    let cpus = affinity::allowed(gettid())?;
    let mut absent = Vec::new();
    if !options.names_events() {
        let defaults = Choice::new(options, &cpus)?.selection;
        let hardware =
            defaults.events.into_iter().filter(|event| event.is_hardware()).map(|event| event.name);
        options.events = hardware.collect();
        absent = defaults.absent;
    }
    let events =
        LEVELS.iter().take(level.into()).flat_map(|names| names.iter().map(|&name| name.into())).collect();
    let (groups, metrics) = Default::default();
    let details = Options { events, groups, metrics, with_fixed: false, lenient: true, ..options.clone() };
    let details = Choice::new(&details, &cpus)?.selection;
    options.events.extend(details.events.into_iter().map(|event| event.name));
    Ok([absent, details.absent].concat())
}
