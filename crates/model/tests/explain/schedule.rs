//! Descending the tree round by round.

use rawpmc_model::Counter;
use rawpmc_model::events::table_names;
use rawpmc_model::explain::{Schedule, meaning};
use rawpmc_model::plan::{Core, plan_with};
use rawpmc_model::report::combine::{Combine, Part, combine};
use rawpmc_model::report::{Backend, Value, Verdict};

use super::*;

impl Simulated {
    /// Explains regions that each have a set of rates and some thousands of instructions, with the NMI watchdog on.
    fn explain(&self, level: Option<u8>, work: &[(usize, u64)]) -> Report {
        let taken = vec![if self.name == "zen4" { Counter::General(0) } else { Counter::Fixed(1) }];
        let core = Core { processor: self.processor.clone(), taken };
        let mut schedule = Schedule::new(&core, &request(), level).unwrap();
        let (mut passes, mut report) = (Vec::new(), Report::new(Backend::Perf, Ring::User));
        loop {
            let round = schedule.next_round(&report.regions).unwrap();
            if round.is_empty() {
                break;
            }
            round.iter().for_each(|pass| _ = plan_with(&self.table, pass, &core.taken).unwrap());
            passes.extend(round);
            report.regions =
                work.iter().map(|&(set, thousands)| self.region(&passes, set, thousands)).collect();
        }
        report.executions = Some(passes.len() as u64);
        schedule.describe(&mut report).unwrap();
        report
    }

    fn region(&self, passes: &[Request], set: usize, thousands: u64) -> Region {
        let counted = |pass: &Request| {
            let events = pass.events.iter().map(|event| (&event[..], self.count(event, set, thousands)));
            let counts = events.chain([("time", 1000 * thousands), ("tsc", 2500 * thousands)]);
            let values = counts.map(|(name, count)| Value::single(name, name, count, count)).collect();
            Region { values, ..Region::single(&format!("set {set}"), Verdict::Clean, None) }
        };
        let regions = Vec::from_iter(passes.iter().map(counted));
        let parts = Vec::from_iter(regions.iter().map(|region| Part::new("a pass", region)));
        combine(&parts, Combine::Passes(parts.len())).unwrap()
    }
}

#[test]
fn each_region_gets_its_own_path() {
    for core in Simulated::all() {
        let report = core.explain(None, &[(DRAM, 1000), (MISPREDICTS, 400)]);
        let (dram, mispredicts) = match core.name {
            "zen4" => ("backend_bound backend_bound_memory", "bad_speculation bad_speculation_mispredicts"),
            "alder-lake/atom" => {
                ("backend_bound resource_bound mem_scheduler", "bad_speculation branch_mispredicts")
            }
            "alder-lake/core" => {
                ("backend_bound memory_bound l3_miss_bound mem_latency", "bad_speculation branch_mispredicts")
            }
            _ => ("backend_bound memory_bound dram_bound mem_latency", "bad_speculation branch_mispredicts"),
        };
        assert!(path(&report, 0).starts_with(dram), "{report}");
        assert_eq!(path(&report, 1), mispredicts, "{report}");
        assert!(
            report.regions[0].value("cycles").is_some() && report.regions[0].value("instructions").is_some()
        );
    }
}

#[test]
fn every_node_of_the_whole_tree_agrees_with_the_independent_figures() {
    for (core, least) in Simulated::all().into_iter().zip([80, 90, 90, 20, 13]) {
        let report = core.explain(Some(6), &[(DRAM, 1000), (MISPREDICTS, 1000)]);
        for set in [DRAM, MISPREDICTS] {
            let compared = core.compare(&report, &report.regions[set], set);
            println!("{}: {compared} nodes in {:?} passes", core.name, report.executions);
            assert!(compared >= least, "{}: {compared}", core.name);
        }
    }
}

#[test]
fn one_bottleneck_on_sapphire_rapids_takes_at_most_six_executions() {
    let core = Simulated::new("sapphire-rapids");
    let report = core.explain(None, &[(DRAM, 1000)]);
    assert!(report.executions <= Some(6), "{report}");
    assert!(!report.metric_tree.unwrap().nodes.contains_key("tma_icache_misses"));
}

#[test]
fn a_region_that_takes_little_of_the_time_gets_no_pass_of_its_own() {
    let core = Simulated::new("sapphire-rapids");
    let report = core.explain(None, &[(MISPREDICTS, 1000), (DRAM, 40)]);
    assert_eq!(report.executions, core.explain(None, &[(MISPREDICTS, 1000)]).executions);
    assert_eq!(path(&report, 1), "backend_bound memory_bound");
    assert!(report.to_string().contains("`--level 3` measures them"), "{report}");
}

#[test]
fn a_level_is_measured_whole_and_not_exceeded() {
    let report = Simulated::new("sapphire-rapids").explain(Some(2), &[(DRAM, 1000)]);
    assert_eq!(report.explanation(&report.regions[0]).unwrap().shares.len(), 4 + 8);
    assert_eq!(path(&report, 0), "backend_bound memory_bound");
}

#[test]
fn an_impossible_share_is_absent_and_no_finding() {
    let mut core = Simulated::new("sapphire-rapids");
    // Stalls on a miss of L3 in 4,000 of 3,000 cycles.
    core.rates[DRAM].insert(0x0900_0947, 4000);
    let report = core.explain(None, &[(DRAM, 1000)]);
    assert_eq!(path(&report, 0), "backend_bound memory_bound");
    assert!(report.metric(&report.regions[0], "tma_dram_bound").is_none());
    assert!(report.to_string().contains("tma_dram_bound: its formula gives 133 %"), "{report}");

    // The back end now takes more slots than there are.
    core.rates[DRAM].insert(0x02a4, 40_000);
    let report = core.explain(None, &[(DRAM, 1000)]);
    assert_eq!(path(&report, 0), "");
    assert!(report.to_string().contains("No bottleneck can be named"), "{report}");
}

#[test]
fn every_built_in_node_has_words() {
    for name in table_names() {
        let Ok(processor) = processor_named(name, &[]) else { continue };
        let set = Table::load(Some(&processor), &[]).unwrap().metric_set(&Constants::default()).unwrap();
        for node in set.iter().filter(|metric| metric.level.is_some()) {
            assert!(meaning(&node.name).is_some(), "{} of {name}", node.name);
        }
    }
}
