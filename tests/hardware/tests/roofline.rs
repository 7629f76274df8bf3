//! `-g traffic`, the counted roofline, and declared work beside counters. The emulator counts each event at its
//! signature, so this checks encodings and formulas, and no real number of bytes.

use std::fs;

use hardware_tests::*;
use serde_json::Value;

const SUBJECT: &str = env!("CARGO_BIN_EXE_run-subject");
/// The instructions in the subject's region.
const INSTRUCTIONS: f64 = 5e6;

/// The selector of each event, and the value of its second register.
type Events = Vec<(u64, u64)>;

/// For each metric of `traffic`, the events that it adds up, as the vendor documents them.
fn documented(profile: &str) -> Option<[(&'static str, Events); 4]> {
    let plain = |configs: &[u64]| configs.iter().map(|&config| (config, 0)).collect();
    let [l2, l3, evicted, dram] = match profile {
        "haswell" => [&[0x0151][..], &[0x07f1], &[0x40f0], &[0x412e]].map(plain),
        "skylake" | "skylake-server" => [&[0x0151][..], &[0x1ff1], &[0x40f0], &[0x412e]].map(plain),
        "alder-lake" => [&[0x0151][..], &[0x1f25], &[0x0226], &[0x412e]].map(plain),
        "sapphire-rapids" => {
            [plain(&[0x0151]), plain(&[0x1f25]), plain(&[0x0226]), vec![(0x012a, 0x7_3c00_4477)]]
        }
        "zen3" | "zen4" => [&[0xf960][..], &[0x0964, 0xff71, 0xff72], &[], &[]].map(plain),
        _ => return None,
    };
    Some([
        ("l2-loaded-bytes", l2),
        ("l3-loaded-bytes", l3),
        ("l2-evicted-bytes", evicted),
        ("dram-loaded-bytes", dram),
    ])
}

fn bytes(events: &[(u64, u64)]) -> f64 {
    events.iter().map(|&(config, extra)| 64.0 * INSTRUCTIONS * signature(config, extra) as f64).sum()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, result: &Value) {
    assert!(
        found.as_f64().is_some_and(|found| (found / expected - 1.0).abs() < 0.001),
        "{found} is not {expected}: {result}"
    );
}

fn result(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stderr).unwrap_or_else(|cause| panic!("{cause}: {outcome:?}"))
}

/// The roofline of the subject, under ceilings that no signature reaches.
fn roofline(prepare: impl FnOnce(&mut std::process::Command) -> &mut std::process::Command) -> Value {
    let ceilings = ["dp-gflops", "sp-gflops", "l2-gb-per-s", "l3-gb-per-s", "dram-gb-per-s"]
        .map(|key| format!("\"{key}\": 1e11"));
    fs::write("/tmp/ceilings.json", format!("{{\"ceilings\": {{{}}}}}", ceilings.join(", "))).unwrap();
    let mut command =
        rawpmc(&format!("roofline --format json --ceilings /tmp/ceilings.json -- {SUBJECT} regions 5"));
    result(&prepare(&mut command).succeeds())
}

#[test]
#[ignore = "needs root and a PMU"]
fn traffic_needs_no_privilege_and_has_the_vendors_encodings() {
    let mut machine = Machine::take();
    let Some(metrics) = machine.profile().as_deref().and_then(documented) else { skip!("needs signatures") };
    machine.set_paranoid(2);
    let run = result(
        &rawpmc(&format!("run -g traffic --format json -- {SUBJECT} regions 5")).as_nobody().succeeds(),
    );
    for (metric, events) in metrics {
        match &run["regions"][1]["metrics"][metric] {
            found if events.is_empty() => {
                assert!(found.is_null() && run["notes"].to_string().contains(metric), "{run}")
            }
            found => assert_near(found, bytes(&events), &run),
        }
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_region_is_placed_from_its_counts() {
    let mut machine = Machine::take();
    let profile = machine.profile().unwrap_or_default();
    let Some([l2, l3, _, dram]) = documented(&profile) else { skip!("needs signatures") };
    machine.set_paranoid(2);
    let unprivileged = roofline(Run::as_nobody);
    if profile == "haswell" {
        return assert!(
            unprivileged["unplaced"][1]["reason"].to_string().contains("its flops"),
            "{unprivileged}"
        );
    }
    let (total, work) = (&unprivileged["points"][0], &unprivileged["points"][1]);
    assert_eq!(
        [&total["name"], &work["name"], &work["flops_from"]],
        ["total", "work", "counted"],
        "{unprivileged}"
    );
    assert_near(&work["levels"]["l2"]["bytes"], bytes(&l2.1), &unprivileged);
    assert_near(&work["levels"]["l3"]["bytes"], bytes(&l3.1), &unprivileged);
    if profile.starts_with("zen") {
        assert_near(
            &work["flops"],
            INSTRUCTIONS * signature(if profile == "zen3" { 0xff03 } else { 0x1f03 }, 0) as f64,
            &unprivileged,
        );
        assert!(work["marks"].to_string().contains("DRAM bytes were not counted"), "{unprivileged}");
    } else {
        assert_near(&work["levels"]["dram"]["bytes"], bytes(&dram.1), &unprivileged);
    }
    // With privilege, the memory controllers count where the emulator has them.
    if profile.starts_with("zen") {
        let privileged = roofline(|command| command);
        let total = &privileged["points"][0];
        assert!(total["levels"]["dram"]["bytes"].as_f64() > Some(0.0), "{privileged}");
        assert!(total["mark_codes"].to_string().contains("shared-meter"), "{privileged}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn on_a_hybrid_the_roofs_are_those_of_the_cores_that_count() {
    let machine = Machine::take();
    if machine.profile().as_deref() != Some("alder-lake") {
        skip!("needs a hybrid");
    }
    let cores = fs::read_to_string("/sys/bus/event_source/devices/cpu_core/cpus").unwrap();
    let ceilings = r#"{"ceilings": {"dp-gflops": 1, "dram-gb-per-s": 1}, "measurement": {"cpus": "8000"}}"#;
    fs::write("/tmp/ceilings.json", ceilings).unwrap();
    rawpmc("roofline --ceilings /tmp/ceilings.json -- true")
        .fails_saying(&format!("gets CPU {}\n", cores.trim()));
}

#[test]
#[ignore = "needs root and a PMU"]
fn declaring_work_loses_none_and_adds_few_instructions() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let report = as_nobody(|_| {
        for _ in 0..300 {
            let _outer = rawpmc::region("outer");
            rawpmc::measure("declares", || (thousand_nops(), rawpmc::work("flops", 7)));
            rawpmc::measure("silent", thousand_nops);
        }
        rawpmc::regions_report()
    });
    for (title, flops) in [("outer", Some(2100)), ("outer > declares", Some(2100)), ("outer > silent", None)]
    {
        let declared = report.region(title).unwrap().value("declared-flops").map(|value| value.total);
        assert_eq!(declared, flops, "{report}");
    }
    let [declares, silent] =
        ["outer > declares", "outer > silent"].map(|title| report.median(title, "instructions").unwrap());
    assert!(declares.abs_diff(silent) <= 10, "{report}");
}
