//! Ceilings that are kept from one command to the next, for as long as nothing that they depend on changes.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::{env, fs};

use rawpmc_linux::save::{replace_file, unwritable};
use rawpmc_linux::sysfs;
use rawpmc_linux::topology::CPUS;
use rawpmc_model::{CpuList, Error};
use serde::{Deserialize, Serialize};

use super::ceilings::Ceilings;
use crate::user::{User, act_as};

/// A restart may have brought other memory, firmware settings or, for a virtual machine, another host.
const MACHINE_FILES: [&str; 6] = [
    "/proc/sys/kernel/random/boot_id",
    "/sys/devices/system/cpu/online",
    "/sys/devices/system/cpu/cpufreq/boost",
    "/sys/devices/system/cpu/intel_pstate/no_turbo",
    "/sys/devices/system/cpu/intel_pstate/max_perf_pct",
    "/sys/kernel/mm/transparent_hugepage/enabled",
];
const CPU_FILES: [&str; 4] = [
    "cpufreq/scaling_governor",
    "cpufreq/scaling_max_freq",
    "cpufreq/scaling_setspeed",
    "cpufreq/energy_performance_preference",
];

/// What the ceilings depend on, by name.
type Conditions = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct Entry {
    conditions: Conditions,
    ceilings: Ceilings,
}

/// The file for one set of CPUs of this host.
pub(crate) struct Cache<'a> {
    path: PathBuf,
    cpus: &'a CpuList,
    conditions: Conditions,
    user: Option<&'a User>,
}

impl<'a> Cache<'a> {
    /// `None` if the user has no directory for caches.
    pub(crate) fn new(cpus: &'a CpuList, user: Option<&'a User>) -> Option<Self> {
        let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let in_home = || Some(user.map_or_else(|| absolute("HOME"), User::home)?.join(".cache"));
        let directory = absolute("XDG_CACHE_HOME").or_else(in_home)?;
        // The hosts of a cluster share a home, and a list of CPUs can be too long for a name.
        let mut name = DefaultHasher::new();
        (rawpmc_linux::machine::current().host, cpus.to_string()).hash(&mut name);
        let path = directory.join(format!("rawpmc/ceilings-{:016x}.json", name.finish()));
        Some(Self { path, cpus, conditions: conditions(cpus), user })
    }

    /// A file that is damaged or out of date counts as none, and is replaced later.
    pub(crate) fn load(&self) -> Option<Ceilings> {
        let text = act_as(self.user, || Ok(fs::read(&self.path).ok())).ok()??;
        let Entry { conditions, ceilings } = serde_json::from_slice(&text).ok()?;
        (conditions == self.conditions && ceilings.objection(self.cpus).is_none()).then_some(ceilings)
    }

    /// Stores `ceilings`, unless one of them is disturbed or absent.
    pub(crate) fn store(&self, ceilings: &Ceilings) -> Result<(), Error> {
        if !ceilings.measurement.disturbed.is_empty() || !ceilings.measurement.absent.is_empty() {
            return Ok(());
        }
        let entry = Entry { conditions: self.conditions.clone(), ceilings: ceilings.clone() };
        let text = serde_json::to_string_pretty(&entry).expect("all keys are text");
        act_as(self.user, || {
            self.path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .map_err(|cause| unwritable(&self.path, cause))?;
            replace_file(&self.path, &text)
        })
    }
}

fn conditions(cpus: &CpuList) -> Conditions {
    let of_cpus = cpus.iter().flat_map(|cpu| CPU_FILES.map(|file| format!("{CPUS}/cpu{cpu}/{file}")));
    let files = MACHINE_FILES.map(String::from).into_iter().chain(of_cpus);
    let mut conditions: Conditions =
        files.filter_map(|file| Some((file.clone(), sysfs::read(file)?))).collect();
    let second_word = |file, start| {
        let text: String = sysfs::read(file)?;
        Some(text.lines().find(|line| line.starts_with(start))?.split_whitespace().nth(1)?.to_owned())
    };
    let others = [
        ("rawpmc", Some(env!("CARGO_PKG_VERSION").into())),
        ("memory nodes", second_word("/proc/self/status", "Mems_allowed_list")),
        // Each line names the policy that `numactl` has set.
        ("memory policy", second_word("/proc/self/numa_maps", "")),
    ];
    conditions.extend(others.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
    conditions
}

#[cfg(test)]
mod tests {
    use rawpmc_model::Code;

    use super::*;
    use crate::roofline::roof::{Level, Precision, Roof};

    const DRAM: Roof = Roof::Bandwidth(Level::Dram);

    fn with_cache(test: impl FnOnce(Cache<'_>, Ceilings)) {
        let (directory, cpus) = (tempfile::tempdir().unwrap(), CpuList::of(0));
        let path = directory.path().join("new/ceilings.json");
        let rates = [(Roof::Peak(Precision::Double), 50.0), (DRAM, 20.0)].into();
        test(
            Cache { path, cpus: &cpus, conditions: conditions(&cpus), user: None },
            Ceilings { rates, ..Ceilings::default() },
        );
    }

    #[test]
    fn ceilings_are_kept_until_a_condition_changes() {
        with_cache(|mut cache, ceilings| {
            cache.store(&ceilings).unwrap();
            assert_eq!(cache.load(), Some(ceilings));
            *cache.conditions.get_mut(MACHINE_FILES[0]).unwrap() = "another boot".into();
            assert_eq!(cache.load(), None);
        });
    }

    #[test]
    fn disturbed_ceilings_are_not_stored_and_leave_good_ones_in_place() {
        with_cache(|cache, good| {
            let mut disturbed = good.clone();
            disturbed.measurement.disturbed.insert(DRAM, Code::SharedCpu.because("busy"));
            cache.store(&disturbed).unwrap();
            assert!(!cache.path.exists());
            cache.store(&good).and_then(|()| cache.store(&disturbed)).unwrap();
            assert_eq!(cache.load(), Some(good));
        });
    }

    #[test]
    fn a_damaged_file_counts_as_none() {
        with_cache(|cache, ceilings| {
            cache.store(&ceilings).unwrap();
            fs::write(&cache.path, fs::read_to_string(&cache.path).unwrap().replace("20.0", "0.0")).unwrap();
            assert_eq!(cache.load(), None);
        });
    }
}
