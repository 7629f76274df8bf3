//! `doctor --self-test`.

use std::fs;

use hardware_tests::*;

/// Each check's name with its level.
fn levels(outcome: &Outcome) -> Vec<(String, String)> {
    let text = |check: &serde_json::Value, key| check[key].as_str().unwrap().to_owned();
    outcome.json()["checks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|check| (text(check, "check"), text(check, "level")))
        .collect()
}

#[test]
#[ignore = "needs root and a PMU"]
fn every_back_end_counter_and_domain_passes_and_the_machine_is_as_before() {
    let machine = Machine::take();
    let watchdog = || fs::read_to_string("/proc/sys/kernel/nmi_watchdog").unwrap();
    let before = watchdog();
    let outcome = rawpmc("doctor --self-test --format json").succeeds();
    let passed: Vec<String> =
        levels(&outcome).into_iter().filter(|(_, level)| level == "ok").map(|(check, _)| check).collect();
    let count = |prefix| passed.iter().filter(|check| check.starts_with(prefix)).count();
    let kinds = machine.cpu_of_each_kind().len();
    assert_eq!([count("clock"), count("perf/"), count("raw/")], [1, kinds, kinds], "{}", outcome.stdout);
    if let Some(profile) = machine.profile() {
        let (general, fixed) = match profile.as_str() {
            "zen3" | "zen4" => (6, 0),
            "sapphire-rapids" => (8, 4),
            "alder-lake" => (8 + 6, 4 + 3),
            _ => (4, 3),
        };
        assert_eq!(
            [count("gp"), count("fixed"), count("package").min(1)],
            [general, fixed, 1],
            "{}",
            outcome.stdout
        );
    }
    assert_eq!(watchdog(), before);
    if let Some(dram) = Dram::of(&machine) {
        if outcome.stdout.contains("too unsteady") {
            skip!("the host is too busy for the test of the memory controllers");
        }
        assert_eq!(count("memory/"), dram.sockets.len(), "{outcome:?}");
    }
}

#[test]
#[ignore = "needs a machine with no PMU"]
fn no_pmu_skips_what_it_cannot_test() {
    let levels = levels(&rawpmc("doctor --self-test --format json").succeeds());
    for (check, level) in [
        ("clock", "ok"),
        ("perf/1", "skipped"),
        ("raw/1", "skipped"),
        ("energy/msr", "skipped"),
        ("memory/all", "skipped"),
    ] {
        assert!(levels.contains(&(check.into(), level.into())), "{levels:?}");
    }
}
