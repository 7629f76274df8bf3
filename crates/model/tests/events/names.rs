//! What each kind of name resolves to. The codes are those of the vendors' manuals.

use rawpmc_model::events::select;
use rawpmc_model::{Encoding, ErrorKind, Origin, Ring, Software};

use crate::{assert_says, encoding, events, model};

#[test]
fn each_form_of_a_name_gives_the_vendors_code() {
    for (processor, event, config) in [
        ("skylake", "l2_rqsts.miss", 0x3f24),
        ("skylake", "R3F24", 0x3f24),
        ("skylake", "cpu/event=0x24, umask=63,cmask=1,inv,edge=0/k", 0x0180_3f24),
        ("skylake", "cpu/L2_RQSTS.MISS,edge/", 0x0004_3f24),
        ("skylake", "UOPS_ISSUED.ANY:c=2:i:e:u", 0x0284_010e),
        ("skylake", "CYCLE_ACTIVITY.STALLS_TOTAL:c=1", 0x0100_04a3),
        ("skylake", "cache-misses", 0x412e),
        ("skylake", "cpu-cycles", 0x3c),
        ("skylake", "ARCH_LLC_MISS", 0x412e),
        ("skylake", "SKL_KBL_L2_REFS", 0xff24),
        ("haswell", "SKL_KBL_L2_MISS", 0x3f24),
        ("alderlake/core", "UOPS_ISSUED.ANY", 0x01ae),
        ("alderlake/atom", "UOPS_ISSUED.ANY", 0x000e),
        ("lunarlake/core", "cpu_core/event=0xc4,umask=0x100/", 0x0100_0000_00c4),
        ("amdzen3", "OP_CACHE_HIT_MISS.op_cache_miss", 0x0002_0000_048f),
        ("amdzen4", "cpu/event=0x1a0,umask=1/", 0x0001_0000_01a0),
        ("amdzen2", "r0100", 0x0100),
    ] {
        assert_eq!(encoding(processor, event), Ok(Encoding { config, extra: None }), "{event}");
    }
}

#[test]
fn events_of_fixed_counters_have_perfs_codes() {
    for (processor, event, config) in [
        ("nehalemep", "INST_RETIRED.ANY", 0xc0),
        ("silvermont", "CPU_CLK_UNHALTED.CORE", 0x3c),
        ("jaketown", "CPU_CLK_UNHALTED.THREAD_ANY", 0x20_003c),
        ("skylake", "ARCH_TSC_REF_CYCLES", 0x0300),
        ("skylake", "r0100", 0xc0),
        ("icelake", "TOPDOWN.SLOTS", 0x0400),
        ("lunarlake/atom", "TOPDOWN_FE_BOUND.ALL", 0x019c),
    ] {
        assert_eq!(encoding(processor, event).unwrap().config, config, "{event}");
    }
}

#[test]
fn an_offcore_event_carries_its_filter_however_it_is_named() {
    let expected = Ok(Encoding { config: 0x01b7, extra: Some(0x1_0001) });
    for event in [
        "OCR.DEMAND_DATA_RD.ANY_RESPONSE",
        "OFFCORE_RESPONSE:request=DEMAND_DATA_RD:response=ANY_RESPONSE:u",
        "cpu/event=0xb7,umask=1,offcore_rsp=0x10001/",
        "cpu/event=0xbb,umask=1,offcore_rsp=0x10001/",
    ] {
        assert_eq!(encoding("cascadelakex", event), expected, "{event}");
    }
}

#[test]
fn what_a_core_would_miscount_is_unavailable_with_the_reason() {
    for (processor, event, reason) in [
        ("sapphirerapids", "SKL_KBL_DTLB_MISS", "not on this core"),
        ("icelakex", "SKL_KBL_L2_MISS", "not on this core"),
        ("alderlake/atom", "SKL_KBL_L2_MISS", "not on this core"),
        ("amdzen4", "ARCH_LLC_MISS", "not of amdzen4"),
        ("amdzen4", "llc-misses", "PMU of its own"),
        ("amdzen4", "L2_RQSTS.MISS", "not of amdzen4"),
        ("skylake", "fp-ops", "`flops`"),
        ("skylake", "MEM_TRANS_RETIRED.LOAD_LATENCY_GT_4", "PEBS"),
        ("skylake", "OFFCORE_RESPONSE", "offcore_rsp="),
        ("skylake", "r01c6", "frontend="),
        ("skylake", "cpu/event=0x24,offcore_rsp=1/", "no second register"),
        ("skylake", "cpu/event=0x1a0/", "above 0xff"),
        ("skylake", "cpu/event=0xc4,umask=0x100/", "second unit mask"),
        ("skylake", "ref-cycles:c=1", "no modifier"),
        ("skylake", "r0", "counts nothing"),
        ("icelake", "cpu/event=0x3c,any/", "AnyThread"),
        ("alderlake/core", "cpu_atom/event=0x3c/", "another kind of core"),
    ] {
        let error = encoding(processor, event).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
        assert_says(error, reason);
    }
}

#[test]
fn a_misspelling_is_invalid_and_gets_suggestions() {
    for (event, cure) in [
        ("L2_RQST.MISS", "try: L2_RQSTS.MISS"),
        ("cylces", "try: cycles"),
        ("ipc", "-g ipc"),
        ("cycles:x", ":c=N"),
        ("r43412e", "try: r412e"),
        ("cs:c=1", "only :u and :k"),
    ] {
        let error = encoding("skylake", event).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        assert_says(error, cure);
    }
}

#[test]
fn with_no_pmu_only_software_events_resolve() {
    let sources: Vec<_> =
        select(None, &events("task-clock,Faults,cs")).unwrap().events.iter().map(|it| it.source).collect();
    assert_eq!(sources, Software::ALL.map(Origin::Software));
    for event in
        ["cycles", "cache-misses", "r3f24", "l2_rqsts.miss", "ls_dispatch.ld_dispatch", "ARCH_LLC_MISS"]
    {
        assert_eq!(select(None, &events(event)).unwrap_err().kind(), ErrorKind::Unavailable, "{event}");
    }
    for group in ["ipc", "topdown"] {
        assert_eq!(
            select(None, &crate::groups(group)).unwrap_err().kind(),
            ErrorKind::Unavailable,
            "{group}"
        );
    }
    assert_eq!(select(None, &events("cylces")).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn an_event_keeps_the_name_given_and_its_label_says_what_it_counts() {
    let list = "Branches, BRANCHES,branches:k,branches:c=1,,L2_RQSTS.MISS:uk,cpu/event=0x24,name=mine/";
    let selection = select(Some(&model("skylake")), &events(list)).unwrap();
    let seen: Vec<_> = selection.events.iter().map(|it| (&*it.name, &*it.label, it.ring)).collect();
    let expected = [
        ("Branches", "Branch Instructions Retired", Ring::User),
        ("branches:k", "Branch Instructions Retired (kernel)", Ring::Kernel),
        ("branches:c=1", "branches:c=1", Ring::User),
        ("L2_RQSTS.MISS:uk", "L2_RQSTS.MISS:uk", Ring::All),
        ("cpu/event=0x24,name=mine/", "mine", Ring::User),
    ];
    assert_eq!(seen, expected);
}

#[test]
fn a_portable_name_warns_of_the_errata_of_its_event() {
    assert_says(&select(Some(&model("haswell")), &events("l2-misses")).unwrap().notes[0], "HSD78");
}

#[test]
fn a_group_or_a_cache_event_that_linux_lacks_is_answered_with_what_to_type() {
    for (event, words) in [
        ("topdown", "is a group, not an event\n  try: -g topdown"),
        ("TopDown-L2", "try: -g topdown-l2"),
        ("L1-dcache-store-misses", "try: l1d-misses"),
        ("stalled-cycles-backend", "try: stall-cycles or -g topdown"),
    ] {
        assert_says(encoding("skylake", event).unwrap_err(), words);
    }
    assert_says(encoding("amdzen2", "topdown").unwrap_err(), "no top-down events");
}

#[test]
fn what_an_unknown_model_lacks_is_put_down_to_the_missing_table() {
    for request in [events("l2-misses"), events("topdown"), crate::groups("topdown"), crate::groups("tlb")] {
        assert_says(select(Some(&model("GenuineIntel-6-FF")), &request).unwrap_err(), "no event table fits");
    }
}

#[test]
fn a_row_cannot_be_given_the_name_of_something_else() {
    let named = |name: &str| format!("cpu/event=0x24,umask=0x3f,name={name}/");
    let taken =
        ["Instructions", "Core Cycles", "L2_RQSTS.REFERENCES", "cs", "task-clock", "fp-ops", "time", "ipc"];
    let twice = [named("mine") + ",cpu/event=0xc4,name=MINE/", named("r00c4") + ",r00c4"];
    for list in taken.map(named).iter().chain(&twice) {
        assert_says(encoding("skylake", list).unwrap_err(), "already the name of something else");
    }
    for own in ["mine", "l2_rqsts.miss", "l2-misses"] {
        assert_eq!(encoding("skylake", &named(own)).unwrap().config, 0x3f24);
    }
}
