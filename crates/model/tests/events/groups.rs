//! Groups, and their formulas on worked figures.

use rawpmc_model::events::{select, table_names};
use rawpmc_model::plan::{passes, plan_with};
use rawpmc_model::{Constants, Counter, ErrorKind, Origin, Request};

use crate::{assert_says, groups, model, table};

#[test]
fn every_group_fits_one_pass_with_smt_on_and_names_only_its_own_events() {
    let mut refused = Vec::new();
    for table in table_names().map(table) {
        for (group, _) in table.groups().filter(|(group, _)| *group != "ports") {
            let Ok(plan) = plan_with(&table, &groups(group), &[]) else {
                // A group is refused because the core lacks its events. Only Zen's second level is too large.
                let has_its_events = select(Some(&model(table.name())), &groups(group)).is_ok();
                let is_too_large = table.name().starts_with("amdzen") && group == "topdown-l2";
                assert_eq!(has_its_events, is_too_large, "{} {group}", table.name());
                refused.push(format!("{} {group}", table.name()));
                continue;
            };
            let position = |name: &str| plan.selection.events.iter().position(|event| event.name == name);
            let count = |name: &str| (name == "time" || position(name).is_some()).then_some(7.0);
            for formula in &plan.selection.formulas {
                assert!(formula.evaluate(&count).is_some(), "{}: {formula:?}", table.name());
            }
        }
    }
    // These are the exceptions that the table of groups in docs/events.md gives.
    let without_flops = "alderlake/atom alderlaken bonnell elkhartlake goldmont goldmontplus haswell haswellx \
        knightslanding nehalemep nehalemex novalake/atom silvermont snowridgex westmereep-dp westmereep-sp westmereex";
    let others = [
        "amdzen4 topdown-l2",
        "amdzen5 topdown-l2",
        "amdzen6 topdown-l2",
        "bonnell tlb",
        "novalake/atom tlb",
    ]
    .map(String::from);
    let before_zen =
        ["amdk8", "amdbulldozer"].map(|name| ["cache", "flops", "tlb"].map(|it| format!("{name} {it}")));
    let without_traffic = "alderlake/atom alderlaken amdbulldozer amdk8 arrowlake/atom arrowlake/lowpower bonnell \
        clearwaterforest elkhartlake goldmont goldmontplus grandridge knightslanding lunarlake/atom meteorlake/atom \
        nehalemep nehalemex novalake/atom pantherlake/atom sierraforest silvermont snowridgex westmereep-dp \
        westmereep-sp westmereex";
    let without_traffic = without_traffic.split(' ').map(|name| format!("{name} traffic"));
    let others = others.into_iter().chain(before_zen.concat()).chain(without_traffic);
    let mut expected: Vec<_> =
        without_flops.split(' ').map(|name| format!("{name} flops")).chain(others).collect();
    expected.sort();
    refused.sort();
    assert_eq!(refused, expected);
}

#[test]
fn every_core_that_counts_its_ports_has_the_group_and_the_others_say_so() {
    let port_0 = [
        "UOPS_EXECUTED.PORT0",
        "UOPS_DISPATCHED_PORT.PORT_0",
        "UOPS_DISPATCHED.PORT_0",
        "UOPS_DISPATCHED.ALU",
        "INT_UOPS_EXECUTED.P0",
        "fpu_pipe_assignment.total0",
    ];
    for name in table_names() {
        let first =
            table(name).events().map(|(event, _)| event.to_owned()).find(|it| port_0.contains(&&**it));
        match (passes(&model(name), &groups("ports"), &[]), first) {
            (Ok(passes), Some(first)) => {
                let selection = select(Some(&model(name)), &groups("ports")).unwrap();
                assert!(selection.position(&first).is_some() && passes.len() <= 3, "{name}");
            }
            (Err(error), None) => assert!(error.to_string().contains("execution ports"), "{name}: {error}"),
            (passes, first) => panic!("{name}: {passes:?} with {first:?}"),
        }
    }
}

/// Feeds counts by hardware encoding, so that the tables' choice of events is tested too.
#[track_caller]
fn assert_worked(processor: &str, group: &str, counts: &[(u64, f64)], expected: &[f64]) {
    let selection = select(Some(&model(processor)), &groups(group)).unwrap();
    let count =
        |name: &str| match selection.events.iter().find(|event| event.name == name).map(|it| it.source) {
            Some(Origin::Hardware(encoding)) => {
                counts.iter().find(|it| it.0 == encoding.config).map(|it| it.1)
            }
            _ => (name == "time").then_some(500.0),
        };
    let values: Vec<_> = selection.formulas.iter().map(|formula| formula.evaluate(&count)).collect();
    let is_near =
        |(value, expected): (&Option<f64>, &f64)| value.is_some_and(|value| (value - expected).abs() < 1e-9);
    assert!(values.len() == expected.len() && values.iter().zip(expected).all(is_near), "{values:?}");
}

#[test]
fn topdown_up_to_skylake_counts_four_slots_a_cycle() {
    let common = [(0x3c, 1000.0), (0x019c, 800.0), (0x02c2, 1600.0), (0x010e, 1800.0)];
    for (processor, recovery) in [("sandybridge", 0x0100_030d), ("haswell", 0x0100_030d), ("skylake", 0x010d)]
    {
        let counts = [&common[..], &[(recovery, 50.0)]].concat();
        assert_worked(processor, "topdown", &counts, &[20.0, 10.0, 40.0, 30.0]);
    }
    let both_threads = [&common[1..], &[(0x20_003c, 2000.0), (0x20_010d, 100.0)]].concat();
    assert_worked("skylake", "topdown-smt", &both_threads, &[20.0, 10.0, 40.0, 30.0]);
    assert_worked("skylake", "topdown-l2", &[&common[..], &[(0x0400_019c, 150.0)]].concat(), &[15.0, 5.0]);
}

#[test]
fn topdown_on_ice_lake_corrects_for_dropped_uops_and_clears() {
    let first = [(0x0400, 5000.0), (0x019c, 1100.0), (0x100d, 100.0), (0x02c2, 2000.0), (0x02a4, 1400.0)];
    let second = [(0x0104_010d, 20.0), (0x0500_019c, 170.0), (0xc5, 30.0), (0x0104_01c3, 10.0)];
    let counts = [&first[..], &second].concat();
    assert_worked("icelake", "topdown", &counts, &[20.0, 10.0, 40.0, 30.0, 15.0, 5.0, 7.5, 2.5]);
}

#[test]
fn topdown_from_golden_cove_on_has_all_of_level_2() {
    let common = [
        (0x0400, 6000.0),
        (0x02c2, 2400.0),
        (0x02a4, 1800.0),
        (0x08a4, 480.0),
        (0x10a4, 1260.0),
        (0x01c2, 360.0),
    ];
    let expected = [20.0, 10.0, 40.0, 30.0, 15.0, 5.0, 8.0, 2.0, 6.0, 34.0, 21.0, 9.0];
    let golden_cove = [&common[..], &[(0x019c, 1260.0), (0x10ad, 60.0), (0x0600_019c, 160.0)]].concat();
    assert_worked("sapphirerapids", "topdown", &golden_cove, &expected);
    assert_worked("meteorlake/core", "topdown", &golden_cove, &expected);
    let lion_cove = [&common[..], &[(0x019c, 1200.0), (0x049c, 150.0), (0x3c, 1000.0)]].concat();
    assert_worked("lunarlake/core", "topdown", &lion_cove, &expected);
}

#[test]
fn topdown_on_atom_follows_each_cores_width() {
    for (processor, cycles, [frontend, retiring, backend]) in [
        ("alderlake/atom", 1200.0, [0x71, 0xc2, 0x74]),
        ("sierraforest", 1000.0, [0x71, 0x72, 0x74]),
        ("lunarlake/atom", 750.0, [0x019c, 0x02c2, 0x02a4]),
    ] {
        let first =
            [(0x3c, cycles), (frontend, 1200.0), (retiring, 2400.0), (backend, 1800.0), (0x73, 600.0)];
        let counts = [&first[..], &[(0x7271, 900.0), (0x0473, 480.0), (0x0174, 540.0)]].concat();
        assert_worked(
            processor,
            "topdown",
            &counts,
            &[20.0, 10.0, 40.0, 30.0, 15.0, 5.0, 8.0, 2.0, 9.0, 21.0],
        );
    }
}

#[test]
fn topdown_on_zen_has_a_fifth_share() {
    for (processor, cycles, latency, resyncs) in [
        ("amdzen4", 1000.0, (0x1_0600_01a0, 150.0), 0x96),
        ("amdzen5", 750.0, (0x1_0800_01a0, 112.5), 0x019f),
    ] {
        let slots = [(0x1_0000_01a0, 1200.0), (0x1_0000_1ea0, 1500.0), (0x1_0000_60a0, 300.0), latency];
        let ops = [(0x76, cycles), (0xc1, 2400.0), (0x07aa, 3000.0), (0x1_0000_00c2, 360.0)];
        let counts = [slots, ops, [(0xc3, 40.0), (resyncs, 10.0), (0xa2d6, 300.0), (0x02d6, 500.0)]].concat();
        assert_worked(processor, "topdown", &counts, &[20.0, 10.0, 40.0, 25.0, 5.0]);
        assert_worked(processor, "topdown-l2", &counts, &[15.0, 5.0, 8.0, 2.0, 6.0, 34.0, 15.0, 10.0]);
    }
}

#[test]
fn a_negative_share_is_clamped_to_zero() {
    let counts = [(0x3c, 1000.0), (0x019c, 2000.0), (0x02c2, 2400.0), (0x010e, 2300.0), (0x010d, 0.0)];
    assert_worked("skylake", "topdown", &counts, &[50.0, 0.0, 60.0, 0.0]);
}

#[test]
fn flops_weigh_each_width_and_precision() {
    // The instructions behind each bit of the unit mask, and the elements in each.
    let bits = [
        (3.0, 1.0),
        (5.0, 1.0),
        (7.0, 2.0),
        (11.0, 4.0),
        (13.0, 4.0),
        (17.0, 8.0),
        (19.0, 8.0),
        (23.0, 16.0),
    ];
    for (processor, known_bits) in [("skylake", 6), ("skylakex", 8), ("sapphirerapids", 8)] {
        let bits = &bits[..known_bits];
        let sum = |umask: u64| {
            bits.iter().enumerate().filter(|(bit, _)| umask >> bit & 1 == 1).map(|(_, it)| it.0).sum()
        };
        let counts: Vec<_> =
            (1..256).map(|umask| (umask << 8 | 0xc7, sum(umask))).chain([(0x3c, 100.0)]).collect();
        let operations =
            |bits: &[(f64, f64)]| bits.iter().map(|(instructions, elements)| instructions * elements).sum();
        let flop: f64 = operations(bits);
        // The even bits are double precision, and the first two are scalar.
        let double: f64 = operations(&Vec::from_iter(bits.iter().copied().step_by(2)));
        let (rates, vectorised) = ([flop, flop / 500.0, flop / 100.0], 100.0 * operations(&bits[2..]) / flop);
        let rest = match processor {
            "skylakex" => vec![],
            "skylake" => vec![vectorised],
            _ => vec![double, flop - double, vectorised],
        };
        assert_worked(processor, "flops", &counts, &[&rates[..], &rest].concat());
        assert_worked(processor, "flops/dp-flop,flops/sp-flop", &counts, &[double, flop - double]);
    }
}

#[test]
fn flops_still_fits_one_pass_where_the_watchdog_has_the_counter_for_cycles() {
    let mut processor = model("sapphirerapids");
    processor.pmu.as_mut().unwrap().is_through_perf = true;
    let constants = Constants { has_watchdog: true, ..Constants::default() };
    let passes = passes(&processor, &Request { constants, ..groups("flops") }, &[Counter::Fixed(1)]).unwrap();
    assert_eq!(passes.len(), 1);
    assert_says(select(Some(&processor), &passes[0]).unwrap().notes.concat(), "try: -g flops/dp-flop");
}

#[test]
fn the_simple_groups_give_their_ratios() {
    let run = [(0xc0, 2000.0), (0x3c, 1000.0), (0xc4, 400.0), (0xc5, 8.0), (0x0e08, 6.0), (0x0e85, 2.0)];
    assert_worked("skylake", "ipc,branch,tlb", &run, &[2.0, 2.0, 2.0, 4.0, 5.0, 3.0, 1.0]);
    let expected = [10.0, 25.0, 40.0, 40.0, 10.0, 4.0];
    let loads = [(0xc0, 2000.0), (0x81d0, 800.0), (0x08d1, 80.0), (0x10d1, 20.0), (0x20d1, 8.0)];
    assert_worked("skylake", "cache", &loads, &expected);
    let lines = [(0x0151, 80.0), (0xff24, 80.0), (0x3f24, 20.0), (0x4f2e, 20.0), (0x412e, 8.0)];
    assert_worked("sapphirerapids", "cache", &[&loads[..2], &lines].concat(), &expected);
}

#[test]
fn a_formula_follows_the_spelling_that_the_user_gave() {
    let request = Request { events: vec!["CYCLES".into()], with_fixed: false, ..groups("IPC") };
    let selection = select(Some(&model("skylake")), &request).unwrap();
    assert_eq!(selection.formulas[0].expression.to_string(), "instructions / CYCLES");
}

#[test]
fn a_group_that_a_core_lacks_is_unavailable_and_a_misspelt_one_invalid() {
    let error = |processor, group| select(Some(&model(processor)), &groups(group)).unwrap_err();
    assert_eq!(error("amdzen3", "topdown").kind(), ErrorKind::Unavailable);
    assert_eq!(error("haswell", "flops").kind(), ErrorKind::Unavailable);
    assert_eq!(error("skylake", "chache").kind(), ErrorKind::InvalidInput);
    assert_says(error("skylake", "chache"), "try: cache");
    assert_says(error("skylake", "topdown,topdown-smt"), "differently");
}

#[test]
fn traffic_counts_64_bytes_for_each_line() {
    // The bytes from L2 and L3, those evicted and those from DRAM, and then the rates over 500 ns.
    let all = [64_000.0, 32_000.0, 6400.0, 16_000.0, 128.0, 64.0, 32.0];
    for (processor, configs) in [
        ("haswell", [0x0151, 0x07f1, 0x40f0, 0x412e]),
        ("icelake", [0x0151, 0x1ff1, 0x40f0, 0x412e]),
        ("icelakex", [0x0151, 0x1ff1, 0x40f0, 0x01b7]),
        ("graniterapids", [0x0151, 0x1f25, 0x0226, 0x012a]),
        ("lunarlake/core", [0x0451, 0x1f25, 0x0226, 0x412e]),
    ] {
        let counts = Vec::from_iter(configs.into_iter().zip([1000.0, 500.0, 100.0, 250.0]));
        assert_worked(processor, "traffic", &counts, &all);
    }
    let zen2 = [(0xf960, 1000.0), (0x0964, 100.0), (0xff71, 150.0), (0xff72, 250.0)];
    assert_worked("amdzen2", "traffic", &zen2, &[64_000.0, 32_000.0, 128.0, 64.0]);
    let zen5 = [(0xf160, 1000.0), (0x1_0000_de65, 500.0), (0x1_0000_4865, 250.0)];
    assert_worked("amdzen5", "traffic", &zen5, &[64_000.0, 32_000.0, 16_000.0, 128.0, 64.0, 32.0]);
}
