//! perf's names and modifiers. The codes are those of Linux's `arch/x86/events`.

use rawpmc_model::events::{select, table_names};
use rawpmc_model::plan::plan_with;
use rawpmc_model::{Encoding, ErrorKind, Request};

use crate::{assert_says, encoding, events, groups, model, table};

#[test]
fn a_generic_name_has_the_code_that_linux_gives_it_on_that_core() {
    for (processor, event, config, extra) in [
        ("skylake", "LLC-misses", 0x01b7, Some(0x3f_fc02_0001)),
        ("skylake", "cpu/LLC-misses/u", 0x01b7, Some(0x3f_fc02_0001)),
        ("skylake", "llc-MISSES-read", 0x01b7, Some(0x3f_fc02_0001)),
        ("skylake", "L1-dcache-load-misses", 0x0151, None),
        ("skylake", "bus-cycles", 0x013c, None),
        ("sapphirerapids", "L1-dcache-load-misses", 0xe124, None),
        ("sapphirerapids", "l1-d-read-miss", 0xe124, None),
        ("alderlake/atom", "dTLB-store-misses", 0x0e49, None),
        ("haswell", "dTLB-load-misses", 0x0108, None),
        ("haswell", "iTLB-misses", 0x0185, None),
        ("broadwellx", "node-loads", 0x01b7, Some(0x1f_8400_0001)),
        ("ivybridge", "dTLB-load-misses", 0x8108, None),
        ("ivytown", "LLC-load-misses", 0x01b7, Some(0x3f_ffc0_0081)),
        ("sandybridge", "idle-cycles-frontend", 0x0180_010e, None),
        ("nehalemep", "stalled-cycles-backend", 0x0180_3fb1, None),
        ("silvermont", "iTLB-load-misses", 0x0004_0205, None),
        ("bonnell", "LLC-loads", 0x4f29, None),
        ("amdzen1", "stalled-cycles-backend", 0x0187, None),
        ("amdzen4", "cache-misses", 0x0964, None),
        ("amdzen4", "L1-dcache-loads", 0x0040, None),
        ("amdbulldozer", "cache-misses", 0x077e, None),
    ] {
        assert_eq!(encoding(processor, event), Ok(Encoding { config, extra }), "{event} on {processor}");
    }
}

#[test]
fn a_generic_name_is_refused_where_linux_has_no_code_for_it() {
    for (processor, event) in [
        ("skylake", "stalled-cycles-frontend"),
        ("skylake", "iTLB-stores"),
        ("icelake", "iTLB-loads"),
        ("sandybridge", "LLC-load-misses"),
        ("alderlake/atom", "L1-dcache-load-misses"),
        ("amdzen4", "LLC-misses"),
        ("amdzen4", "L1-dcache-stores"),
        ("amdzen2", "stalled-cycles-backend"),
    ] {
        let error = encoding(processor, event).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
        assert_says(error, "Linux has no event");
    }
}

#[test]
fn every_generic_event_of_every_table_gets_a_counter() {
    for table in table_names().map(table) {
        assert!(table.generic_events().count() >= 12, "{}", table.name());
        for (name, _) in table.generic_events() {
            plan_with(&table, &events(name), &[]).unwrap();
        }
    }
}

#[test]
fn a_portable_name_stays_itself_and_is_never_mixed_up_with_perfs_spelling_of_it() {
    assert_eq!(encoding("skylake", "LLC-MISSES").unwrap().config, 0x412e);
    assert_eq!(encoding("haswell", "dtlb-load-misses").unwrap().config, 0x0e08);
    assert_eq!(encoding("sapphirerapids", "l1d-misses").unwrap().config, 0x0151);
    assert_says(encoding("skylake", "llc-misses,LLC-misses").unwrap_err(), "try: `LLC-read-misses`");
    let beside_the_group = |processor, name: &str| {
        select(Some(&model(processor)), &Request { events: vec![name.into()], ..groups("tlb") })
    };
    assert_says(beside_the_group("haswell", "dTLB-load-misses").unwrap_err(), "try: `dTLB-read-misses`");
    assert_eq!(beside_the_group("haswell", "dTLB-read-misses").unwrap().events.len(), 6);
    assert_eq!(beside_the_group("skylake", "dTLB-load-misses").unwrap().events.len(), 5);
}

#[test]
fn a_generic_event_has_a_portable_label_only_where_it_counts_the_same() {
    let label = |processor| {
        select(Some(&model(processor)), &events("L1-dcache-load-misses")).unwrap().events.remove(0).label
    };
    assert_eq!(["skylake", "sapphirerapids"].map(label), ["L1D Misses", "L1-dcache-load-misses"]);
}

#[test]
fn invert_and_edge_need_a_counter_mask() {
    for event in ["instructions:i", "branches:E", "branches:c=0:e"] {
        assert_says(encoding("skylake", event).unwrap_err(), "try: add :c=1");
    }
    assert_eq!(encoding("skylake", "CYCLE_ACTIVITY.STALLS_TOTAL:i").unwrap().config, 0x0480_04a3);
    assert_eq!(encoding("skylake", "branches:E:C=1:I").unwrap().config, 0x0184_00c4);
    // perf passes a term on as it is.
    assert_says(
        select(Some(&model("skylake")), &events("cpu/branches,inv/")).unwrap().notes.concat(),
        "counter mask",
    );
}
