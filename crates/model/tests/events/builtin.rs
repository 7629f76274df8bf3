//! What must hold for every built-in table.

use rawpmc_model::events::format::Definition;
use rawpmc_model::events::{Models, Table, defaults, processor_named, select, table_models, table_names};
use rawpmc_model::plan::{plan, plan_with};
use rawpmc_model::processor::{CoreKind, Identity, Processor, Vendor};
use rawpmc_model::{Counter, ErrorKind, Request, Ring};

use crate::{assert_says, events, model, table};

#[test]
fn every_vendor_event_gets_its_encoding_register_and_an_allowed_counter() {
    let mut planned = 0;
    for table in table_names().map(table) {
        for (name, event) in table.events().filter(|(_, event)| event.only_as.is_none()) {
            match plan_with(&table, &events(name), &[]) {
                Ok(plan) => {
                    let placed = &plan.assignments[0];
                    check(&table, name, event, placed.counter, placed.config, placed.extra);
                    planned += 1;
                }
                Err(error) => {
                    let uncountable = event.msr.0 == [0x3f6] || ["OFFCORE_RESPONSE", "slots"].contains(&name);
                    assert!(uncountable && error.kind() == ErrorKind::Unavailable, "{error}");
                }
            }
        }
    }
    assert!(planned > 16_000, "{planned}");
}

/// Lays an event's fields out as Intel's `IA32_PERFEVTSELx` and AMD's `PERF_CTL` have them, with no
/// help from the encoder under test.
fn as_in_the_manuals(event: &Definition) -> u64 {
    let (code, umask) = (event.event.0[0], event.umask.0.first().copied().unwrap_or(0));
    let fields = [
        (0, code % 256),
        (8, umask),
        (18, event.edge.into()),
        (21, event.any_thread.into()),
        (23, event.invert.into()),
        (24, event.cmask.into()),
        (32, code / 256),
        (36, event.equal.into()),
        (40, event.umask2.into()),
    ];
    fields.iter().map(|(lowest_bit, value)| value << lowest_bit).sum()
}

fn check(
    table: &Table,
    name: &str,
    event: &Definition,
    counter: Counter,
    config: Option<u64>,
    extra: Option<(u32, u64)>,
) {
    let place = format!("{name} on {}", table.name());
    let Counter::General(index) = counter else {
        return assert_eq!(Some(counter), event.fixed.map(Counter::Fixed), "{place}");
    };
    // Linux's list gives the first register's unit mask even to events that only the second serves.
    let second_register = if event.msr.0 == [0x1a7] { 0x100 } else { 0 };
    assert_eq!(config, Some(as_in_the_manuals(event) + second_register), "{place}");
    let register = event.msr.0.first().copied().zip(event.msr_value.0.first().copied());
    assert_eq!(extra.map(|(msr, value)| (msr.into(), value)), register, "{place}");
    assert!(event.counters.is_none_or(|allowed| allowed.0 >> index & 1 == 1), "{place}");
}

#[test]
fn each_portable_name_has_the_encoding_of_an_event_in_the_vendors_list() {
    // Intel's lists lack these, although the cores count them.
    let unlisted = ["llc-references", "llc-misses", "branches", "branch-misses", "instructions"];
    let mut missing = Vec::new();
    for table in table_names().map(table).filter(|table| table.events().count() > 100) {
        let is_vendors =
            |name: &str| table.portable(name).is_none() && (name.contains('.') || name.contains('_'));
        let vendors = table.events().filter(|(name, event)| is_vendors(name) && event.label.is_none());
        let listed: Vec<_> = vendors.map(|(_, event)| event.config(0)).collect();
        let portable =
            table.events().filter(|(name, _)| table.portable(name).is_some() && !unlisted.contains(name));
        let absent =
            portable.filter(|(_, event)| event.config(0).is_some() && !listed.contains(&event.config(0)));
        missing.extend(absent.map(|(name, _)| format!("{} {name}", table.name())));
    }
    // Intel lists these only for other processors with the same core. AMD lists near and far DRAM apart.
    let expected =
        "amdzen5 lines-from-dram, clearwaterforest uops, icelakex l2-misses, icelakex l2-references";
    assert_eq!(missing.join(", "), expected);
}

#[test]
fn the_precomputed_defaults_equal_what_the_tables_give() {
    let unknown = ["GenuineIntel-6-FF", "AuthenticAMD-26-30"];
    let mut processors: Vec<_> = table_names().chain(unknown).map(model).collect();
    for processor in ["haswell", "amdzen3"].map(model) {
        let mut bare = processor.clone();
        bare.pmu.iter_mut().for_each(|pmu| (pmu.fixed, pmu.architectural_events) = (0, 0b11));
        let mut other = processor.clone();
        other.identity.vendor = Vendor::Other;
        processors.extend([Processor { pmu: None, ..processor }, bare, other]);
    }
    for processor in processors {
        let request = Request { with_fixed: true, ring: Ring::All, ..Request::default() };
        assert_eq!(
            defaults(&processor, Ring::All),
            select(Some(&processor), &request).unwrap(),
            "{processor:?}"
        );
    }
}

#[test]
fn the_default_events_come_in_order_and_those_that_a_core_lacks_are_absent() {
    let labels: Vec<_> =
        defaults(&model("skylake"), Ring::User).events.into_iter().map(|it| it.label).collect();
    let expected = "Instructions Retired|Core Cycles|TSC Reference Cycles|LLC (L3) Misses|L2 Misses|L1 Misses (L2 References)";
    assert_eq!(labels.join("|"), expected);
    let absent = defaults(&model("amdzen3"), Ring::User).absent;
    assert_eq!(absent.iter().map(|it| it.name.as_str()).collect::<Vec<_>>(), ["ref-cycles", "llc-misses"]);
    assert_says(&absent[1].reason, "PMU of its own");
}

fn table_of(processor: &Processor) -> String {
    plan(processor, &events("instructions")).unwrap().table
}

#[test]
fn no_model_belongs_to_two_tables() {
    let all = || table_names().flat_map(|name| table_models(name).split(' '));
    let ranges: Vec<Models> = all().map(|text| text.parse().unwrap()).collect();
    for (vendor, family) in [(Vendor::Intel, 6), (Vendor::Amd, 23), (Vendor::Amd, 25), (Vendor::Amd, 26)] {
        for (model, stepping) in (0..256).flat_map(|model| (0..16).map(move |stepping| (model, stepping))) {
            for kind in [CoreKind::Core, CoreKind::Atom, CoreKind::LowPower].map(Some) {
                let identity = Identity { vendor, family, model, stepping, kind, pmu_name: None };
                assert!(ranges.iter().filter(|range| range.contains(&identity)).count() <= 1, "{identity:?}");
            }
        }
    }
}

#[test]
fn a_model_is_named_as_in_the_map_files_or_by_table_or_pmu_name() {
    for (text, expected) in [
        ("GenuineIntel-6-55-4", "skylakex"),
        (" genuineintel-6-55-7 ", "cascadelakex"),
        ("GenuineIntel-6-B7/atom", "alderlake/atom"),
        ("AuthenticAMD-25-11", "amdzen4"),
        ("AuthenticAMD-25-21", "amdzen3"),
        ("Skylake", "skylake"),
        ("sapphire_rapids", "sapphirerapids"),
        ("alderlake_hybrid/core", "alderlake/core"),
    ] {
        assert_eq!(table_of(&model(text)), expected);
    }
}

#[test]
fn a_model_that_leaves_the_table_open_is_refused() {
    for (text, cure) in [
        ("GenuineIntel-6-97", "97/atom"),
        ("alderlake", "alderlake/core"),
        ("GenuineIntel-6-55", "stepping"),
        ("skylak", "try: skylake"),
    ] {
        assert_says(processor_named(text, &[]).unwrap_err(), cure);
    }
}

#[test]
fn an_unknown_model_gets_the_architectural_events_and_a_hint() {
    let mut neighbour = model("GenuineIntel-6-5D");
    neighbour.identity.pmu_name = Some("skylake".into());
    let mut contradicted = model("skylake");
    contradicted.identity.pmu_name = Some("haswell".into());
    for processor in [neighbour, contradicted, model("AuthenticAMD-26-30")] {
        assert_says(&plan(&processor, &events("branches")).unwrap().selection.notes[0], "rawpmc import");
        assert_eq!(plan(&processor, &events("l2-misses")).unwrap_err().kind(), ErrorKind::Unavailable);
    }
}

#[test]
fn a_generic_pmu_name_leaves_the_choice_to_cpuid() {
    let mut processor = model("pantherlake/core");
    processor.identity.pmu_name = Some("generic_arch_v5+".into());
    assert_eq!(table_of(&processor), "pantherlake/core");
}
