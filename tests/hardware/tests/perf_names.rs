//! perf's generic names count what `perf stat` counts under them.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use hardware_tests::{Machine, Run, built, skip};
use rawpmc::Ring;
use rawpmc_linux::perf::core_groups;
use rawpmc_model::events::Table;

/// A static program, so that its instructions do not depend on who starts it.
const LOOP: &str = concat!(env!("OUT_DIR"), "/static-loop");

/// All that `perf list hw cache` can show.
fn generic_names() -> Vec<String> {
    let hardware = "cpu-cycles instructions cache-references cache-misses branch-instructions branch-misses \
                    bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles";
    let mut names: Vec<_> = hardware.split(' ').map(String::from).collect();
    for cache in ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"] {
        for (operation, plural) in [("load", "loads"), ("store", "stores"), ("prefetch", "prefetches")] {
            if !matches!(
                (cache, operation),
                ("L1-icache", "store") | ("iTLB" | "branch", "store" | "prefetch")
            ) {
                names.extend([format!("{cache}-{plural}"), format!("{cache}-{operation}-misses")]);
            }
        }
    }
    names
}

fn on(cpu: usize, program: &Path) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", &cpu.to_string()]).arg(program);
    command
}

/// One execution. An event that is not supported has no entry.
fn perf_stat(cpu: usize, pmu: &str, names: &[String]) -> BTreeMap<String, u64> {
    let mut perf = on(cpu, "perf".as_ref());
    let report = perf.args(["stat", "--all-user", "-x;", "-e", &names.join(","), LOOP]).succeeds().stderr;
    let entry = |line: &str| {
        let [count, _, event, ..] = line.split(';').collect::<Vec<_>>()[..] else { return None };
        // On a hybrid, each kind of core that has the event gets a line.
        let name = if pmu == "cpu" { event } else { event.strip_prefix(pmu)?.trim_matches('/') };
        (count != "<not supported>").then(|| (name.to_owned(), count.parse().expect(&report)))
    };
    report.lines().filter_map(entry).collect()
}

/// Four at a time fit every core, if no more than two need an offcore register.
fn batches(names: &[String]) -> Vec<Vec<String>> {
    let (mut offcore, mut others): (Vec<_>, Vec<_>) =
        names.iter().cloned().partition(|name| name.starts_with("LLC") || name.starts_with("node"));
    let mut batches = Vec::new();
    while offcore.len() + others.len() > 0 {
        let mut batch = offcore.split_off(offcore.len().saturating_sub(2));
        batch.extend(others.split_off(others.len().saturating_sub(4 - batch.len())));
        batches.push(batch);
    }
    batches
}

#[test]
#[ignore = "needs root and a PMU"]
fn each_generic_name_counts_what_perf_stat_counts_or_is_refused_where_perf_has_nothing() {
    let machine = Machine::take();
    let Some(profile) = machine.profile() else { skip!("real counts vary from run to run") };
    for (group, cpu) in core_groups().into_iter().zip(machine.cpu_of_each_kind()) {
        let pmu = group.directory.file_name().unwrap().to_str().unwrap();
        let table = Table::load(Some(&group.processor), &[]).unwrap();
        let (accepted, refused): (Vec<_>, Vec<_>) = generic_names().into_iter().partition(|name| {
            // A guest has no offcore registers, which shows only on opening.
            let is_out_of_reach =
                profile == "kvm-guest" && (name.starts_with("LLC") || name.starts_with("node"));
            table.resolve(name, Ring::User).is_ok() && !is_out_of_reach
        });

        let mut of_refused = perf_stat(cpu, pmu, &refused);
        // perf prints the 0 of an event that the hypervisor filters out.
        of_refused.retain(|_, count| *count > 0 || profile != "kvm-guest");
        assert_eq!(of_refused, BTreeMap::new(), "{pmu}");

        let theirs: BTreeMap<_, _> =
            batches(&accepted).iter().flat_map(|it| perf_stat(cpu, pmu, it)).collect();
        let mut run = on(cpu, &built("rawpmc"));
        let result =
            run.args(["run", "--format", "json", "-o", "/dev/stdout", "-e", &accepted.join(","), "--", LOOP]);
        let values = result.succeeds().json()["regions"][0]["values"].take();
        let ours = accepted.iter().map(|name| (name.clone(), values[name]["total"].as_u64().expect(name)));
        assert_eq!(ours.collect::<BTreeMap<_, _>>(), theirs, "{pmu}");
        assert!(theirs.len() >= 15 && theirs.values().all(|&count| count > 0), "{theirs:?}");
    }
}
