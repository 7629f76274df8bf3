//! The solver, on real constraints.

use rawpmc_model::Request;
use rawpmc_model::plan::{plan, plan_beside};
use rawpmc_model::processor::{Pmu, Processor};

use crate::{assert_says, events, groups, layout, model, placed};

const OFFCORE: &str = "OCR.DEMAND_DATA_RD.ANY_RESPONSE,OCR.DEMAND_RFO.ANY_RESPONSE";

fn changed(name: &str, change: impl FnOnce(&mut Pmu)) -> Processor {
    let mut processor = model(name);
    change(processor.pmu.as_mut().unwrap());
    processor
}

#[test]
fn a_restricted_event_gets_its_counter_even_if_listed_last() {
    for last in ["L1D_PEND_MISS.PENDING", "r0148"] {
        let list = format!("branches,branch-misses,llc-misses,{last}");
        assert_eq!(placed(&model("haswell"), &list), "gp0=c4 gp1=c5 gp3=412e gp2=148");
    }
}

#[test]
fn a_collision_names_only_the_events_that_collide() {
    let error = placed(&model("haswell"), "branches,L1D_PEND_MISS.PENDING,uops,L1D_PEND_MISS.PENDING_CYCLES");
    assert_says(&error, ": L1D_PEND_MISS.PENDING, L1D_PEND_MISS.PENDING_CYCLES on haswell: only gp2 can");
}

#[test]
fn two_offcore_events_share_a_pass_and_three_do_not() {
    for (name, expected) in [
        ("cascadelakex", "gp0=1b7@1a6 gp1=1bb@1a7"),
        ("sapphirerapids", "gp0=12a@1a6 gp1=12b@1a7"),
        ("alderlake/atom", "gp0=1b7@1a6 gp1=2b7@1a7"),
    ] {
        assert_eq!(placed(&model(name), OFFCORE), expected);
        let three = format!("{OFFCORE},cpu/OCR.DEMAND_RFO.ANY_RESPONSE,offcore_rsp=0x10004/");
        assert_says(placed(&model(name), &three), "only 0x1a6 and 0x1a7");
    }
}

#[test]
fn an_event_that_needs_the_first_offcore_register_gets_it() {
    let list = "OFFCORE_RESPONSE.ANY_READ.L2_MISS.ANY,OFFCORE_RESPONSE.DEMAND_RFO.OUTSTANDING";
    assert_eq!(placed(&model("goldmont"), list), "gp0=2b7@1a7 gp1=1b7@1a6");
}

#[test]
fn a_front_end_event_runs_beside_fixed_counters_only() {
    assert_eq!(placed(&model("skylake"), "cycles,FRONTEND_RETIRED.DSB_MISS"), "fixed1 gp0=1c6@3f7");
    assert_says(placed(&model("skylake"), "branches,FRONTEND_RETIRED.DSB_MISS"), "to itself");
}

#[test]
fn smt_off_gives_eight_counters_to_all_but_the_memory_events() {
    let processor = changed("skylake", |pmu| (pmu.general, pmu.smt) = (0xff, false));
    let list = "branches,branch-misses,uops,L2_RQSTS.MISS,l1d-loads,l1d-stores,MEM_LOAD_RETIRED.L1_HIT,r02d1";
    assert_eq!(placed(&processor, list), "gp4=c4 gp5=c5 gp6=2c2 gp7=3f24 gp0=81d0 gp1=82d0 gp2=1d1 gp3=2d1");
    assert_says(placed(&model("skylake"), list), "too many events");
}

#[test]
fn counter_3_stays_unused_where_tsx_overwrites_it() {
    let processor = changed("skylake", |pmu| pmu.tsx_clobbers_counter_3 = true);
    assert_says(placed(&processor, "branches,branch-misses,uops,l2-misses"), "TSX");
}

#[test]
fn fixed_counters_may_have_gaps() {
    let list = "TOPDOWN_BAD_SPECULATION.ALL,TOPDOWN_RETIRING.ALL,ref-cycles";
    assert_eq!(placed(&model("lunarlake/atom"), list), "fixed4 fixed6 fixed2");
    assert_says(placed(&model("lunarlake/atom"), "slots"), "no fixed counter 3");
}

#[test]
fn a_fixed_event_moves_to_a_general_counter_when_it_must() {
    assert_eq!(
        placed(&model("skylake"), "cycles:u,cycles:k,INST_RETIRED.ANY:c=1"),
        "fixed1 gp0=3c gp1=10000c0"
    );
    let plan = plan(&model("skylake"), &events("cycles,CPU_CLK_UNHALTED.THREAD_ANY")).unwrap();
    assert_eq!(layout(&plan), "gp0=3c fixed1");
    assert!(plan.assignments[1].fixed_any_thread);
}

#[test]
fn a_merged_event_takes_an_even_counter_and_the_next() {
    let plan = plan(&model("amdzen3"), &events("cycles,fp-ops,branches")).unwrap();
    assert_eq!(layout(&plan), "gp0=76 gp2=ff03 gp1=c2");
    assert_eq!(plan.assignments.iter().map(|it| it.merged).collect::<Vec<_>>(), [false, true, false]);
    assert_says(placed(&model("amdzen3"), "r0103,r0203,r0403,cycles"), "takes two");
}

#[test]
fn smt_siblings_keep_clear_of_each_others_leaks() {
    let (processor, request) = (model("haswell"), events("l1d-loads,branches"));
    let first = plan(&processor, &request).unwrap();
    assert_eq!(layout(&first), "gp0=81d0 gp1=c4");
    assert_eq!(layout(&plan_beside(&processor, &request, &first).unwrap()), "gp2=81d0 gp1=c4");
    let without_smt = changed("haswell", |pmu| pmu.smt = false);
    assert!(!plan(&without_smt, &request).unwrap().assignments[0].leaks);
}

#[test]
fn two_names_for_one_event_share_a_counter_and_software_events_take_none() {
    let plan = plan(&model("skylake"), &events("l2-misses,faults,L2_RQSTS.MISS,r3f24:k")).unwrap();
    assert_eq!(layout(&plan), "gp0=3f24 gp0=3f24 gp1=3f24");
    assert_eq!(plan.assignments.iter().map(|it| it.event).collect::<Vec<_>>(), [0, 2, 3]);
}

#[test]
fn on_amd_the_leading_events_yield_with_a_notice() {
    let request = Request { with_fixed: true, ..events("branches,branch-misses,uops,l2-misses,l1d-loads") };
    let plan = plan(&model("amdzen4"), &request).unwrap();
    assert_eq!(layout(&plan), "gp0=c0 gp1=c2 gp2=c3 gp3=c1 gp4=964 gp5=129");
    assert_eq!(
        plan.selection.absent.iter().map(|it| &*it.name).collect::<Vec<_>>(),
        ["cycles", "ref-cycles"]
    );
    assert_says(plan.selection.notes.concat(), "cycles is not counted");
    assert!(plan.assignments.iter().map(|it| it.event).eq(0..6));
}

#[test]
fn a_group_too_large_for_one_pass_points_to_run() {
    assert_says(plan(&model("amdzen4"), &groups("topdown-l2")).unwrap_err(), "rawpmc run");
}
