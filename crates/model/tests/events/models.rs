//! What is particular to one model.

use rawpmc_model::events::{model_name, select};
use rawpmc_model::plan::plan;

use crate::{assert_says, encoding, events, groups, layout, model, placed};

#[test]
fn with_no_fixed_counter_for_slots_topdown_takes_a_general_one_and_still_fits() {
    for (name, metrics) in [("icelakex", 6), ("sapphirerapids", 10), ("lunarlake/core", 12)] {
        let mut guest = model(name);
        guest.pmu.as_mut().unwrap().fixed = 0b111;
        assert_eq!(placed(&guest, "slots"), "gp0=1a4", "{name}");
        let plan = plan(&guest, &groups("topdown")).unwrap();
        assert!(layout(&plan).contains("=1a4"), "{name}");
        assert_eq!(plan.selection.formulas.len(), metrics, "{name}");
    }
    assert_eq!(placed(&model("sapphirerapids"), "slots"), "fixed3");
    assert_says(encoding("skylake", "slots").unwrap_err(), "no fixed counter 3");
}

#[test]
fn zen_3s_misses_in_flight_get_a_pair_of_counters_or_are_refused() {
    let mut zen3 = model("amdzen3");
    assert!(plan(&zen3, &events("ls_alloc_mab_count")).unwrap().assignments[0].merged);
    zen3.pmu.as_mut().unwrap().is_through_perf = true;
    assert_says(plan(&zen3, &events("r5f")).unwrap_err(), "try: sudo rawpmc setup");
    assert!(plan(&zen3, &events("fp-ops")).unwrap().assignments[0].merged);
}

#[test]
fn every_zen_warns_that_its_retired_counts_vary() {
    let notes = |name| select(Some(&model(name)), &events("instructions")).unwrap().notes.concat();
    for name in ["amdzen1", "amdzen2", "amdzen3", "amdzen4", "amdzen5", "AuthenticAMD-26-50"] {
        assert_says(notes(name), "SpecLockMap");
    }
    assert_says(notes("AuthenticAMD-25-1"), "erratum 1292");
}

#[test]
fn hygon_bartlett_lake_and_amd_before_zen_have_their_events() {
    assert_eq!(encoding("HygonGenuine-24-1", "l2-misses").unwrap().config, 0x0964);
    assert_eq!(model_name(&model("hygon").identity), "HygonGenuine-24-0-0");
    assert_eq!(encoding("GenuineIntel-6-D7", "UOPS_ISSUED.ANY").unwrap().config, 0x01ae);
    assert_eq!(placed(&model("AuthenticAMD-16-4"), "r3"), "gp0=3");
    // On family 15h, cycles reach counters 0 to 2, and floating-point operations only counter 3.
    assert_eq!(placed(&model("AuthenticAMD-21-2"), "r3"), "gp3=3");
    assert_says(placed(&model("AuthenticAMD-21-2"), "cycles,r80,r81,r7d"), "only gp0, gp1, gp2");
}
