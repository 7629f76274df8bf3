//! The vendors' metrics. Each expected figure is worked out by hand from the published formula.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use rawpmc_model::events::{MetricScope, Table, description_of, select, syntax, table_names};
use rawpmc_model::plan::{passes_with, plan_with};
use rawpmc_model::processor::Processor;
use rawpmc_model::report::{Backend, Document, Region, Report, Value, Verdict};
use rawpmc_model::{Better, Code, Constants, Error, ErrorKind, Request, Selection};

use crate::{assert_says, events, groups, model, table};

fn metrics(list: &str) -> Request {
    Request { metrics: vec![list.into()], ..Request::default() }
}

fn with_smt(smt: bool, request: Request) -> Request {
    Request { constants: Constants { smt: Some(smt), ..Constants::default() }, ..request }
}

fn selected(processor: &str, request: &Request) -> Selection {
    select(Some(&model(processor)), request).unwrap()
}

/// Feeds counts by hardware encoding, so that the translation of the events is tested too.
#[track_caller]
fn assert_worked(processor: &str, request: &Request, counts: &[(u64, f64)], expected: &[(&str, f64)]) {
    let selection = selected(processor, request);
    let count = |name: &str| match name {
        "time" => Some(500.0),
        "tsc" => Some(1000.0),
        _ => {
            let config = selection.events[selection.position(name)?].encoding()?.config;
            counts.iter().find(|(known, _)| *known == config).map(|&(_, count)| count)
        }
    };
    let rounded = |value: f64| (value * 1e6).round() / 1e6;
    let values = selection.formulas.iter().map(|it| (&it.name[..], it.evaluate(&count).map(rounded)));
    let expected = expected.iter().map(|&(name, value)| (name, Some(value)));
    assert_eq!(BTreeMap::from_iter(values), BTreeMap::from_iter(expected));
}

#[test]
fn every_generated_metric_is_planned_or_needs_what_core_counters_do_not_give() {
    let mut deepest = BTreeMap::new();
    for table in table_names().map(table) {
        for smt in [true, false] {
            let constants =
                Constants { smt: Some(smt), has_pmem: smt, cpus_online: Some(4), ..Constants::default() };
            let set = table.metric_set(&constants).unwrap();
            for metric in set.iter() {
                let place = format!("{} on {}", metric.name, table.name());
                metric
                    .absent
                    .iter()
                    .for_each(|reason| assert!(reason.cause.starts_with("it needs"), "{place}: {reason}"));
                assert!(
                    metric.absent.is_some() || metric.expression.names().all(|it| !it.starts_with('#')),
                    "{place}"
                );
                let above = metric.parent.as_ref().map(|parent| set.get(parent).unwrap().level.unwrap());
                assert_eq!(above.map(|level| level + 1), metric.level.filter(|&level| level > 1), "{place}");
                let limits = metric.threshold.iter().flat_map(|threshold| threshold.names());
                limits.for_each(|name| assert!(set.get(name).is_some(), "{place}: {name}"));
            }
            let countable = set.iter().filter(|metric| metric.absent.is_none());
            deepest
                .insert(table.name().to_owned(), countable.clone().filter_map(|metric| metric.level).max());
            if smt && countable.clone().next().is_some() {
                let names = countable.clone().map(|metric| metric.name.clone()).collect();
                let passes =
                    passes_with(&table, &Request { metrics: names, constants, ..Request::default() }, &[])
                        .unwrap();
                let plans = Vec::from_iter(passes.iter().map(|pass| plan_with(&table, pass, &[]).unwrap()));
                for event in countable.flat_map(|metric| &metric.events) {
                    assert!(plans.iter().any(|plan| plan.selection.position(event).is_some()), "{event}");
                }
            }
        }
    }
    let depths =
        ["haswell", "skylake", "sapphirerapids", "arrowlake/core", "alderlake/atom", "amdzen6", "amdzen3"];
    assert_eq!(depths.map(|name| deepest[name].unwrap_or(0)), [6, 6, 6, 6, 3, 2, 0]);
}

#[test]
fn every_event_of_a_group_or_metric_has_a_description() {
    for table in table_names().map(table) {
        let set = table.metric_set(&Constants::default()).unwrap();
        let groups = table.groups().filter_map(|(name, _)| table.group(name, &Request::default()).ok());
        let of_groups = groups.flat_map(|group| group.metrics).flat_map(|metric| metric.events);
        let events =
            of_groups.map(|it| it.event.name).chain(set.iter().flat_map(|metric| metric.events.clone()));
        let used = BTreeSet::from_iter(events.map(|text| syntax::parse(&text).unwrap().name.unwrap()));
        for (name, event) in table.events().filter(|(name, _)| used.contains(*name)) {
            let has_its_own = event.description.is_some() || table.portable(name).is_some();
            assert!(has_its_own || description_of(name).is_some(), "{name} on {}", table.name());
        }
    }
}

#[test]
fn level_1_of_skylake_follows_smt() {
    // With no second thread active, the core's cycles are the thread's 1,000, which makes 4,000 slots.
    let counts =
        [(0x3c, 1000.0), (0x023c, 10.0), (0x013c, 10.0), (0x019c, 800.0), (0x02c2, 1600.0), (0x010e, 1800.0)];
    let counts = [&counts[..], &[(0x010d, 50.0), (0x20_010d, 300.0)]].concat();
    for (smt, speculation, backend) in [(false, 10.0, 30.0), (true, 20.0, 20.0)] {
        let expected = [
            ("tma_frontend_bound", 20.0),
            ("tma_retiring", 40.0),
            ("tma_bad_speculation", speculation),
            ("tma_backend_bound", backend),
        ];
        assert_worked("skylake", &with_smt(smt, metrics("topdownl1")), &counts, &expected);
    }
    let names = |smt| selected("skylake", &with_smt(smt, metrics("tma_bad_speculation"))).events;
    assert!(names(false).iter().all(|event| event.name != "INT_MISC.RECOVERY_CYCLES_ANY"));
    assert!(names(true).iter().all(|event| event.name != "INT_MISC.RECOVERY_CYCLES"));
}

#[test]
fn sapphire_rapids_has_its_tree_from_plain_events() {
    let slots = [
        (0x0400, 6000.0),
        (0x019c, 1260.0),
        (0x10ad, 60.0),
        (0x02c2, 2400.0),
        (0x02a4, 1800.0),
        (0x10a4, 1500.0),
    ];
    let cycles =
        [(0x3c, 1000.0), (0x0300, 800.0), (0x0900_0947, 350.0), (0x0400_0820, 120.0), (0x0100_0820, 400.0)];
    let expected = [
        ("tma_frontend_bound", 20.0),
        ("tma_bad_speculation", 10.0),
        ("tma_core_bound", 5.0),
        ("tma_dram_bound", 35.0),
        ("tma_mem_latency", 28.0),
        ("tma_info_system_core_frequency", 2.5),
    ];
    let names = expected.map(|(name, _)| name).join(",");
    assert_worked("sapphirerapids", &metrics(&names), &[&slots[..], &cycles].concat(), &expected);
}

#[test]
fn amds_formulas_keep_their_own_retiring_beside_ours() {
    let counts = [(0x76, 1000.0), (0xc1, 2400.0), (0x1_0000_00c2, 600.0)];
    let expected = [("retiring_fastpath", 30.0), ("retiring_microcode", 10.0)];
    assert_worked("amdzen4", &metrics("retiring_group"), &counts, &expected);
    assert_worked("amdzen4", &metrics("light-operations"), &counts, &[("light-operations", 30.0)]);
}

#[test]
fn an_impossible_share_is_absent_wherever_it_is_worked_out() {
    // Zen 4 has 6 slots a cycle, so 100 cycles have 600.
    let counts = [
        ("ex_ret_ops", 120),
        ("de_src_op_disp.all", 60),
        ("ex_ret_ucode_ops", 300),
        ("de_no_dispatch_per_slot.backend_stalls", 900),
    ];
    let count = |name: &str| counts.iter().find(|it| it.0 == name).map_or(100, |it| it.1);
    for (name, expected) in [
        ("retiring", Ok(20.0)),
        ("bad_speculation", Err("-10 %, which no share can be")),
        ("backend_bound", Err("150 %, which no share can be")),
        ("backend-bound", Err("150 %, which no share can be")),
        ("retiring_microcode", Err("50 %, which is more than the node above it")),
        ("heavy-operations", Err("50 %, which is more than the node above it")),
    ] {
        let selection = selected("amdzen4", &metrics(&format!("retiring,{name}")));
        let formula = selection.formulas.iter().find(|formula| formula.name == name).unwrap();
        let value = formula.possible_value(&selection.formulas, &|name| Some(count(name) as f64));
        assert_eq!(value, expected.ok(), "{name}");

        let value = |name: &str| Value::single(name, name, count(name), count(name));
        let values = selection.events.iter().map(|event| value(&event.name)).collect();
        let mut report = Report::of_selection(Backend::Perf, selection.events[0].ring, &selection);
        report.regions.push(Region { values, ..Region::single("r", Verdict::Clean, None) });
        let saved = serde_json::from_str::<Document>(&report.to_json()).unwrap().into_report().unwrap();
        for report in [report, saved] {
            assert_eq!(report.metric(&report.regions[0], name).map(|it| it.value), expected.ok(), "{name}");
            assert!(expected.err().is_none_or(|why| report.to_string().contains(why)), "{report}");
        }
    }
}

#[test]
fn a_set_gives_the_tree_its_values_and_its_thresholds() {
    let set = table("sapphirerapids").metric_set(&Constants::default()).unwrap();
    let children = Vec::from_iter(set.children("tma_dram_bound").iter().map(|node| &node.name[..]));
    assert_eq!((set.roots().unwrap().len(), children), (4, vec!["tma_mem_bandwidth", "tma_mem_latency"]));
    let known = |name: &str| match name {
        "TOPDOWN.SLOTS" => Some(1000.0),
        "topdown-be-bound" => Some(500.0),
        "tma_memory_bound" => Some(0.125),
        _ => None,
    };
    assert_eq!(set.value("TMA_CORE_BOUND", &known), Some(0.375));
    let flags =
        ["tma_core_bound", "tma_dram_bound", "tma_divider"].map(|name| set.is_over_threshold(name, &known));
    assert_eq!(flags, [Some(true), Some(false), None]);
    let formula = set.formula("tma_backend_bound", &|name| name == "topdown-be-bound").unwrap();
    assert_eq!((formula.evaluate(&known), formula.better), (Some(50.0), Some(Better::Lower)));
    let no_tree = table("pantherlake/core").metric_set(&Constants::default()).unwrap().roots().unwrap_err();
    assert_says(no_tree, "no top-down tree is known for pantherlake/core\n  try: `rawpmc import`");
}

#[test]
fn a_metric_that_needs_sampling_is_absent_or_rests_on_a_default() {
    let refusal = select(Some(&model("meteorlake/core")), &metrics("tma_lock_latency")).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unavailable);
    assert_says(refusal, "only sampling gives");
    let group = selected("meteorlake/core", &metrics("tma_l1_bound_group"));
    assert!(
        group.absent.iter().any(|absent| absent.name == "tma_lock_latency") && !group.formulas.is_empty()
    );

    // Intel gives Granite Rapids' locked loads a mean latency of 63.76 cycles.
    let request = metrics("tma_lock_latency");
    assert_worked(
        "graniterapids",
        &request,
        &[(0x21d0, 5.0), (0x3c, 1000.0)],
        &[("tma_lock_latency", 31.88)],
    );
    let marked = selected("graniterapids", &request);
    assert_says(&marked.formulas[0].label, "rests on a default");
    assert_says(marked.notes.concat(), "only sampling gives");
}

#[test]
fn what_perf_forbids_costs_only_the_metrics_that_need_it() {
    let mut skylake = model("skylake");
    skylake.pmu.as_mut().unwrap().is_through_perf = true;
    let constants = Constants { forbids_kernel: true, forbids_sibling: true, ..Constants::default() };
    let selection = select(Some(&skylake), &Request { constants, ..metrics("TopdownL1,OS") }).unwrap();
    assert!(
        selection
            .events
            .iter()
            .all(|event| !event.name.ends_with("CYCLES_ANY") && !event.ring.counts_kernel())
    );
    assert_says(selection.notes.concat(), "sibling is taken to be idle");
    let absent = Vec::from_iter(selection.absent.iter().map(|absent| (&absent.name[..], absent.reason.code)));
    assert_eq!(
        absent,
        ["tma_info_system_kernel_cpi", "tma_info_system_kernel_utilization"].map(|it| (it, Code::Forbidden))
    );
    let set = table("skylake").metric_set(&Constants::default()).unwrap();
    let scopes = ["tma_bad_speculation", "tma_retiring"].map(|name| set.get(name).unwrap().scope);
    assert_eq!(scopes, [MetricScope::Core, MetricScope::Thread]);
}

#[test]
fn the_kernels_share_is_one_of_the_cycles_of_both_rings() {
    let events = selected("skylake", &metrics("tma_info_system_kernel_utilization")).events;
    assert_eq!(Vec::from_iter(events.iter().map(|event| event.ring.to_string())), ["kernel", "all"]);
}

#[test]
fn a_metric_stays_in_one_pass_unless_it_is_too_large_for_any() {
    let (skylake, request) = (table("skylake"), metrics("tma_memory_bound,tma_frontend_bound"));
    assert_says(plan_with(&skylake, &request, &[]).unwrap_err(), "`rawpmc run`");
    let passes = passes_with(&skylake, &request, &[]).unwrap();
    assert_eq!(Vec::from_iter(passes.iter().flat_map(|pass| &pass.metrics)), ["tma_frontend_bound"]);
    // Its 11 events take four counters at a time.
    assert_eq!(passes.len(), 3);
}

#[test]
fn a_name_in_the_wrong_place_gets_the_right_option() {
    let error = |processor: &Processor, request| select(Some(processor), &request).unwrap_err();
    let skylake = model("skylake");
    assert_says(error(&skylake, events("tma_dram_bound")), "try: -M tma_dram_bound");
    assert_says(error(&skylake, groups("TopdownL2")), "try: -M TopdownL2");
    assert_says(error(&skylake, metrics("cache")), "try: -g cache");
    assert_says(error(&skylake, metrics("tma_dram_bond")), "try: tma_dram_bound");
    assert_says(error(&model("bonnell"), metrics("TopdownL1")), "no metrics of the vendor's");
    assert_eq!(error(&Processor { pmu: None, ..skylake }, metrics("TopdownL1")).reason().code, Code::NoPmu);
}

/// The value of the metric `m` of a user's table on Skylake, where every event counts 1000.
fn users_metric(text: &str) -> Result<Option<f64>, Error> {
    let directory = tempfile::tempdir().unwrap();
    let tables = vec![directory.path().join("mine.toml")];
    fs::write(&tables[0], text).unwrap();
    Table::load(Some(&model("skylake")), &tables)?.metric_set(&Constants::default())?;
    Ok(select(Some(&model("skylake")), &Request { tables, ..metrics("m") })?.formulas[0]
        .evaluate(&|_| Some(1000.0)))
}

#[test]
fn a_users_formula_may_have_conditions_constants_and_the_vendors_metrics() {
    assert_eq!(
        users_metric("metrics.m.formula = '3 * tma_info_thread_ipc if #smt_on else nothing'"),
        Ok(Some(3.0))
    );
    assert_eq!(
        users_metric("vendor_metrics.m = { formula = 'tma_info_thread_ipc / 4', scale = 100 }"),
        Ok(Some(25.0))
    );
}

#[test]
fn a_circular_deep_or_malformed_formula_gets_its_cause_and_cure() {
    let chain: String = (0..300).map(|n| format!("m{n}.formula = 'm{} + 1'\n", n + 1)).collect();
    for (entries, cause) in [
        ("m.formula = 'n + 1'\nn.formula = '2 * M'".into(), "`M` is defined through itself: m > n > M"),
        (format!("m.formula = 'm0'\n{chain}m300.formula = 'cycles'"), "too deeply nested"),
        (format!("m.formula = '{}1{}'", "(".repeat(300), ")".repeat(300)), "fewer levels of nesting"),
        (
            "m.formula = 'cycles if #SMT_on'".into(),
            "mine.toml:2: the formula `cycles if #SMT_on` is malformed: expected `else`",
        ),
        ("m.formula = '#smt'".into(), "no constant is called `#smt`"),
        ("m = { formula = '1', parent = 'm' }".into(), "`parent` goes with a `level`"),
    ] {
        let error = users_metric(&format!("[vendor_metrics]\n{entries}")).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.reason().cure.is_some(), "{error}");
        assert_says(error, cause);
    }
}
