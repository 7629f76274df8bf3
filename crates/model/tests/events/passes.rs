//! Splitting a long request.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rawpmc_model::events::{Table, select};
use rawpmc_model::plan::{passes, plan, plan_with};
use rawpmc_model::processor::Processor;
use rawpmc_model::{Counter, Request};

use crate::{events, groups, model, table};

#[test]
fn a_request_that_fits_stays_whole() {
    assert_eq!(passes(&model("skylake"), &groups("cache"), &[]).unwrap(), [groups("cache")]);
}

#[test]
fn each_formula_is_computed_in_exactly_one_pass() {
    for (name, list) in [("skylake", "cache,branch,tlb,topdown,flops"), ("amdzen4", "topdown,topdown-l2,ipc")]
    {
        let (processor, request) = (model(name), groups(list));
        let passes = passes(&processor, &request, &[]).unwrap();
        let mut computed: Vec<_> =
            passes.iter().flat_map(|pass| plan(&processor, pass).unwrap().selection.formulas).collect();
        let mut expected = select(Some(&processor), &request).unwrap().formulas;
        computed.sort_by(|a, b| a.name.cmp(&b.name));
        expected.sort_by(|a, b| a.name.cmp(&b.name));
        assert_eq!(computed, expected);
    }
}

#[test]
fn instructions_join_every_pass_that_has_room() {
    let request = events("r0129,r0229,r0429,r0160,r0260,r0460,r0860");
    let passes = passes(&model("amdzen3"), &request, &[]).unwrap();
    let with_instructions: Vec<_> =
        passes.iter().map(|pass| pass.events.contains(&"instructions".into())).collect();
    assert_eq!(with_instructions, [false, true]);
}

#[test]
fn a_taken_counter_is_left_alone() {
    let request = Request { with_fixed: true, ..events("cycles,branches,branch-misses,uops,l2-misses") };
    let taken = [Counter::Fixed(1)];
    let passes = passes(&model("skylake"), &request, &taken).unwrap();
    assert_eq!(passes.len(), 2);
    assert!(passes.iter().all(|pass| plan_with(&table("skylake"), pass, &taken).is_ok()));
}

#[test]
fn default_events_that_outnumber_the_counters_are_all_counted() {
    let request = Request { with_fixed: true, ..Request::default() };
    let passes = passes(&model("amdzen4"), &request, &[0, 1, 2].map(Counter::General)).unwrap();
    for name in ["instructions", "cycles", "ref-cycles", "l2-misses", "l2-references"] {
        assert!(passes.iter().any(|pass| pass.events.contains(&name.into())), "{name}: {passes:?}");
    }
}

#[test]
fn all_of_a_tables_plain_events_split_into_full_passes() {
    let table = table("skylake");
    let plain = table
        .events()
        .filter(|(_, event)| event.counters.is_some_and(|set| set.0 == 0xf) && event.msr.0.is_empty());
    let codes: std::collections::BTreeSet<_> =
        plain.filter_map(|(_, event)| event.config(0)).filter(|&code| code != 0x1b7).collect();
    let request =
        Request { events: codes.iter().map(|code| format!("r{code:x}")).collect(), ..Request::default() };
    assert_eq!(passes(&model("skylake"), &request, &[]).unwrap().len(), codes.len().div_ceil(4));
}

/// The fewest passes, by trying every subset as the first.
fn fewest(table: &Table, names: &[&str]) -> usize {
    let subset = |mask: usize| names.iter().enumerate().filter(move |(index, _)| mask >> index & 1 == 1);
    let request =
        |mask| Request { events: subset(mask).map(|(_, &name)| name.into()).collect(), ..Request::default() };
    let fits: Vec<_> =
        (0..1 << names.len()).map(|mask| plan_with(table, &request(mask), &[]).is_ok()).collect();
    let mut least = vec![0; fits.len()];
    for mask in 1..fits.len() {
        let first = (1..=mask).filter(|&first| first & !mask == 0 && fits[first]);
        least[mask] = 1 + first.map(|first| least[mask & !first]).min().unwrap();
    }
    least[fits.len() - 1]
}

const AWKWARD: [&str; 13] = [
    "L1D_PEND_MISS.PENDING",
    "L1D_PEND_MISS.PENDING_CYCLES",
    "CYCLE_ACTIVITY.CYCLES_L1D_PENDING",
    "INST_RETIRED.PREC_DIST",
    "OFFCORE_RESPONSE.ALL_READS.L3_MISS.ANY_RESPONSE",
    "OFFCORE_RESPONSE.ALL_RFO.L3_MISS.ANY_RESPONSE",
    "OFFCORE_RESPONSE.DEMAND_RFO.L3_MISS.ANY_RESPONSE",
    "OFFCORE_RESPONSE.ALL_CODE_RD.L3_MISS.ANY_RESPONSE",
    "UOPS_ISSUED.ANY",
    "L2_RQSTS.MISS",
    "ICACHE.MISSES",
    "L1D.REPLACEMENT",
    "INST_RETIRED.ANY",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_split_has_fewer_passes(names in prop::sample::subsequence(&AWKWARD[..], 5..=8).prop_shuffle()) {
        static HASWELL: LazyLock<(Processor, Table)> = LazyLock::new(|| (model("haswell"), table("haswell")));
        let passes = passes(&HASWELL.0, &events(&names.join(",")), &[]).unwrap();
        prop_assert_eq!(passes.len(), fewest(&HASWELL.1, &names));
        let listed: Vec<_> = passes.iter().flat_map(|pass| &pass.events).flat_map(|list| list.split(',')).collect();
        prop_assert!(names.iter().all(|name| listed.contains(name)));
    }
}

#[test]
fn the_vendors_name_for_cycles_takes_a_general_counter_beside_the_watchdog() {
    let plan =
        plan_with(&table("skylake"), &events("CPU_CLK_UNHALTED.THREAD"), &[Counter::Fixed(1)]).unwrap();
    // The architectural event of unhalted core cycles.
    assert_eq!((plan.assignments[0].counter, plan.assignments[0].config), (Counter::General(0), Some(0x3c)));
}
