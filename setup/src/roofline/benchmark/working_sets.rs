//! How much data a thread streams through, so that one level of the hierarchy serves it.

use std::collections::BTreeMap;
use std::path::Path;

use procfs::process::Process;
use procfs::{Current, Meminfo};
use rawpmc_linux::sysfs;
use rawpmc_linux::topology::{CPUS, Topology};
use rawpmc_model::{Code, CpuList, Reason};

use crate::roofline::roof::Level;

/// Every x86-64 core has at least this much L1 data cache. It is assumed where the kernel describes none.
const LEAST_L1: usize = 16 << 10;
/// A cache keeps part of a stream that is only a few times larger than itself.
const DRAM_PER_CACHE: usize = 8;
/// All threads together stream through at least this much DRAM, since a hypervisor may understate the caches.
const LEAST_DRAM: usize = 256 << 20;

/// The working sets of one thread.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct WorkingSets {
    pub(super) bytes: BTreeMap<Level, usize>,
    /// The thread's share of all its caches.
    pub(super) cached: usize,
}

impl WorkingSets {
    /// For the thread on `cpu`, while all of `cpus` run one.
    pub(super) fn new(topology: Topology<'_>, cpu: usize, cpus: &CpuList) -> Self {
        let mut shares = shares_of_caches(topology, cpu, cpus);
        shares.entry(1).or_insert(LEAST_L1);
        let mut sets = Self { bytes: BTreeMap::new(), cached: 0 };
        for (level, share) in shares {
            // The set must overflow the inner levels and leave room in this one. Where a level is not much larger
            // than those inside it, it holds only what they have evicted, so their sizes add up.
            let beyond = if sets.cached == 0 { share / 2 } else { (share / 2).min(3 * sets.cached) };
            sets.bytes.insert(Level::Cache(level), sets.cached + beyond);
            sets.cached += share;
        }
        sets.bytes.insert(Level::Dram, (DRAM_PER_CACHE * sets.cached).max(LEAST_DRAM / cpus.len()));
        sets
    }
}

/// For each level, the size of `cpu`'s data cache divided by how many of `cpus` use it.
fn shares_of_caches(topology: Topology<'_>, cpu: usize, cpus: &CpuList) -> BTreeMap<u8, usize> {
    let file = |index: usize, name: &str| {
        let text = topology.0(Path::new(&format!("{CPUS}/cpu{cpu}/cache/index{index}/{name}"))).ok()?;
        Some(text.trim().to_owned())
    };
    let share = |index| {
        let level =
            file(index, "level")?.parse().ok().filter(|&level| Level::ALL.contains(&Level::Cache(level)))?;
        let kibibytes: usize =
            file(index, "size")?.strip_suffix('K')?.parse().ok().filter(|&size| size > 0)?;
        let sharers: CpuList = file(index, "shared_cpu_list")?.parse().ok()?;
        let users = sharers.iter().filter(|&sharer| cpus.contains(sharer)).count().max(1);
        // A hypervisor may claim that all CPUs share a small cache.
        (file(index, "type")? != "Instruction").then_some((level, (kibibytes * 1024 / users).max(LEAST_L1)))
    };
    (0..).take_while(|&index| file(index, "level").is_some()).filter_map(share).collect()
}

/// Refuses to take more than half of the memory that is left, on the machine or under a cgroup's limit.
pub(super) fn check_memory(needed: usize) -> Result<(), Reason> {
    let groups =
        Process::myself().and_then(|process| process.cgroups()).map_or(Vec::new(), |groups| groups.0);
    let limits = groups.iter().flat_map(|group| {
        let (root, file) = match group.controllers.iter().any(|name| name == "memory") {
            true => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            false => ("/sys/fs/cgroup", "memory.max"),
        };
        let limit = move |group: &Path| sysfs::read(format!("{root}{}/{file}", group.display()));
        Path::new(&group.pathname).ancestors().filter_map(limit)
    });
    let available = Meminfo::current().ok().and_then(|memory| memory.mem_available);
    match limits.chain(available).min() {
        Some(left) if needed as u64 > left / 2 => {
            let cause =
                format!("measuring it takes {} MiB, and only {} MiB are left", needed >> 20, left >> 20);
            Err(Code::Unavailable.because(cause).with_cure("twice as much free memory as it takes"))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    /// The sets of CPU 0 in KiB, innermost first. A cache is its level, type, size and sharers.
    fn kibibytes(caches: &[[&str; 4]], cpus: &str) -> Vec<usize> {
        let read = |path: &Path| {
            let (index, name) =
                path.to_str().unwrap().split_once("/cpu0/cache/index").unwrap().1.split_once('/').unwrap();
            let cache = caches.get(index.parse::<usize>().unwrap()).ok_or(io::ErrorKind::NotFound)?;
            let column =
                ["level", "type", "size", "shared_cpu_list"].iter().position(|&it| it == name).unwrap();
            Ok(format!("{}\n", cache[column]))
        };
        WorkingSets::new(Topology(&read), 0, &cpus.parse().unwrap())
            .bytes
            .values()
            .map(|bytes| bytes >> 10)
            .collect()
    }

    /// A Xeon Gold 6148, whose L3 is hardly larger than its L2s together.
    const SKYLAKE_SP: [[&str; 4]; 4] = [
        ["1", "Data", "32K", "0,20"],
        ["1", "Instruction", "64K", "0,20"],
        ["2", "Unified", "1024K", "0,20"],
        ["3", "Unified", "28160K", "0-39"],
    ];

    #[test]
    fn each_set_overflows_the_inner_levels_and_fits_the_thread_s_share_of_its_own() {
        for (cpus, [l1, l2, l3]) in
            [("0", [32, 1024, 28160]), ("0-19", [32, 1024, 1408]), ("0-39", [16, 512, 704])]
        {
            let [in_l1, in_l2, in_l3, in_dram] = kibibytes(&SKYLAKE_SP, cpus)[..] else { panic!() };
            assert!(in_l1 < l1 && (2 * l1..l2).contains(&in_l2), "{cpus}: {in_l1} {in_l2}");
            assert!(
                (3 * l2 / 2..l2 + l3).contains(&in_l3) && in_dram >= 8 * (l2 + l3),
                "{cpus}: {in_l3} {in_dram}"
            );
        }
    }

    #[test]
    fn a_machine_that_describes_no_cache_still_has_l1_and_dram() {
        assert_eq!(kibibytes(&[], "0-1"), [8, 128 << 10]);
    }

    #[test]
    fn more_memory_than_there_is_is_refused() {
        assert!(check_memory(1 << 50).is_err() && check_memory(1 << 20).is_ok());
    }
}
