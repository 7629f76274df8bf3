//! Named events and groups reach the hardware with the vendor's encoding.

use std::fs;
use std::path::Path;

use hardware_tests::*;
use rawpmc::{Backend, Metrics};

/// An event's name, and its selector and second register as the vendor documents them.
type Documented<'a> = (&'a str, u64, u64);

/// Counts `events` together on `cpu`, as `rawpmc setup` programs them and as perf does.
fn assert_follow_the_rule(machine: &mut Machine, cpu: usize, events: &[Documented<'_>]) {
    let list = events.iter().map(|event| event.0).collect::<Vec<_>>().join(",");
    let check = |backend| {
        as_nobody(|_| {
            let mut metrics = Metrics::builder().backend(backend).events(&list).pin(cpu).open().unwrap();
            measure_clean(&mut metrics, thousand_nops);
            for &(name, config, extra) in events {
                assert_eq!(metrics.get(name), Some(1000 * signature(config, extra)), "{name}:\n{metrics}");
            }
        });
    };
    rawpmc(&format!("setup -c {cpu} -e {list}")).succeeds();
    check(Backend::Raw);
    rawpmc("reset").succeeds();
    machine.set_paranoid(2);
    check(Backend::Perf);
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_counter_mask_and_a_wide_event_code_are_programmed() {
    let mut machine = Machine::take();
    let events: &[Documented<'_>] = match machine.profile().as_deref() {
        Some("skylake" | "sapphire-rapids") => {
            &[("CYCLE_ACTIVITY.STALLS_TOTAL", 0x0400_04a3, 0), ("L2_RQSTS.MISS:c=2:i:e", 0x0284_3f24, 0)]
        }
        Some("haswell") => &[("L1D_PEND_MISS.PENDING_CYCLES", 0x0100_0148, 0)],
        Some("zen3" | "zen4") => {
            &[("op_cache_hit_miss.op_cache_miss", 0x2_0000_048f, 0), ("uops:c=3", 0x0300_00c1, 0)]
        }
        _ => skip!("no rule is checked on this processor"),
    };
    assert_follow_the_rule(&mut machine, 1, events);
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_front_end_event_gets_its_register() {
    let mut machine = Machine::take();
    if !matches!(machine.profile().as_deref(), Some("skylake" | "sapphire-rapids")) {
        skip!("no rule is checked on this processor");
    }
    assert_follow_the_rule(&mut machine, 1, &[("FRONTEND_RETIRED.DSB_MISS", 0x01c6, 0x11)]);
}

#[test]
#[ignore = "needs root and a PMU"]
fn two_offcore_events_count_together() {
    let mut machine = Machine::take();
    let (prefix, first, second) = match machine.profile().as_deref() {
        Some("skylake") => ("OFFCORE_RESPONSE", 0x01b7, 0x01bb),
        Some("sapphire-rapids") => ("OCR", 0x012a, 0x012b),
        Some("alder-lake") => ("OCR", 0x01b7, 0x02b7),
        _ => skip!("no rule is checked on this processor"),
    };
    let cpu = *machine.cpu_of_each_kind().last().unwrap();
    let [reads, writes] = ["DATA_RD", "RFO"].map(|request| format!("{prefix}.DEMAND_{request}.ANY_RESPONSE"));
    // Golden Cove's filter for writes takes in its prefetches for ownership.
    let for_writes = if first == 0x012a { 0x3f_3ffc_0002 } else { 0x1_0002 };
    assert_follow_the_rule(&mut machine, cpu, &[(&reads, first, 0x1_0001), (&writes, second, for_writes)]);
}

#[test]
#[ignore = "needs root and a PMU"]
fn one_setup_gives_each_kind_of_core_its_own_encoding() {
    let machine = Machine::take();
    if machine.profile().as_deref() != Some("alder-lake") {
        skip!("not the emulated hybrid");
    }
    rawpmc("setup -c all -e UOPS_ISSUED.ANY").succeeds();
    for (cpu, config) in machine.cpu_of_each_kind().into_iter().zip([0x01ae, 0x000e]) {
        as_nobody(|_| {
            let mut metrics = Metrics::builder().backend(Backend::Raw).pin(cpu).open().unwrap();
            measure_clean(&mut metrics, thousand_nops);
            assert_eq!(metrics.get("uops_issued.any"), Some(1000 * signature(config, 0)), "{metrics}");
        });
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn each_group_of_each_core_gives_all_its_metrics() {
    let machine = Machine::take();
    let listing = rawpmc("list --format json").succeeds().json();
    let tables = listing["tables"].as_array().unwrap();
    for cpu in machine.cpu_of_each_kind() {
        let plan = rawpmc(&format!("setup -c {cpu} --dry-run --format json")).succeeds().json();
        let table = tables.iter().find(|table| table["table"] == plan["cpus"][0]["table"]).unwrap();
        for group in table["groups"].as_array().unwrap() {
            let name = group["name"].as_str().unwrap();
            let mut setup = rawpmc(&format!("setup -c {cpu} -g {name}"));
            // The manual says that these need several passes.
            let model = plan["cpus"][0]["table"].as_str().unwrap();
            let has_four_counters =
                ["haswell", "broadwell", "skylake"].iter().any(|core| model.starts_with(core));
            if name == "topdown-l2" && !machine.is_intel() || name == "ports" && has_four_counters {
                setup.fails_saying("rawpmc run");
                continue;
            }
            setup.succeeds();
            as_nobody(|_| {
                let mut metrics = Metrics::builder().pin(cpu).open().unwrap();
                measure_clean(&mut metrics, spin::<1000>);
                for metric in group["metrics"].as_array().unwrap() {
                    let [name, label] = ["name", "label"].map(|key| metric[key].as_str().unwrap());
                    // A real loop may never miss a cache, which leaves a rate with no divisor.
                    let has_value = metrics.metric(name).is_some() && metrics.to_string().contains(label);
                    // The emulator's signatures give top-down shares that cannot be, and those must say so.
                    let is_impossible =
                        |line: &str| line.contains(name) && line.contains("its formula gives");
                    let is_refused =
                        metrics.metric(name).is_none() && metrics.to_string().lines().any(is_impossible);
                    assert!(has_value || is_refused || machine.profile().is_none(), "{name}:\n{metrics}");
                }
            });
        }
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_command_and_the_library_find_an_installed_table() {
    let mut machine = Machine::take();
    if machine.profile().as_deref() != Some("skylake") {
        skip!("it writes to /etc, which only the emulator discards");
    }
    let path = Path::new("/etc/rawpmc/events/test.toml");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, "[events.installed]\nevent = 0x51\numask = 0x02\n").unwrap();
    assert_follow_the_rule(&mut machine, 1, &[("installed", 0x0251, 0)]);
    fs::remove_file(path).unwrap();
}
