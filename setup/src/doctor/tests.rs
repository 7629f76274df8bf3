//! Against the register model.

use vpmu_model::profiles::{ALDER_LAKE, NO_PMU, SKYLAKE};

use super::*;
use crate::machine::model::Model;

const SIBLINGS: &str = "/sys/devices/system/cpu/cpu1/topology/thread_siblings_list";

fn finding(model: &Model, check: &str) -> Finding {
    let findings = examine(model, None, Ok(())).unwrap();
    findings.into_iter().find(|(name, _)| *name == check).unwrap_or_else(|| panic!("no {check}")).1
}

#[test]
fn each_obstacle_is_named_with_its_cure_and_nothing_changes() {
    let governor = "/sys/devices/system/cpu/cpu1/cpufreq/scaling_governor";
    let cases = [
        ("lockdown", kernel::LOCKDOWN, "[none] integrity", "none [integrity]", "Secure Boot"),
        ("msr-module", "/lib/modules/modules.dep", "", "kernel/msr.ko.xz:", "modprobe msr"),
        ("msr-writes", kernel::ALLOW_WRITES, "", "off", "echo on"),
        ("watchdog", kernel::NMI_WATCHDOG, "0", "1", "nmi_watchdog=0"),
        ("rdpmc", "/sys/bus/event_source/devices/cpu/rdpmc", "1", "0", "echo 1"),
        ("paranoid", "/proc/sys/kernel/perf_event_paranoid", "2", "3", "perf_event_paranoid=2"),
        ("governor", governor, "performance", "powersave", "echo performance"),
    ];
    for (check, path, good, bad, cure) in cases {
        let model = Model::boot(&SKYLAKE);
        model.set(path, bad);
        let found = finding(&model, check);
        assert!(found.level != Level::Ok && found.cure.as_ref().unwrap().contains(cure), "{found:?}");
        if !good.is_empty() {
            model.set(path, good);
            assert_eq!(finding(&model, check).level, Level::Ok, "{check}");
        }
        assert_eq!(model.steps.get(), 0);
    }
}

#[test]
fn a_module_that_is_not_installed_is_an_obstacle() {
    assert_eq!(finding(&Model::boot(&SKYLAKE), "msr-module").level, Level::Obstacle);
}

#[test]
fn the_pmu_is_described_or_missed() {
    let text = finding(&Model::boot(&ALDER_LAKE), "pmu").text;
    assert!(text.contains("P-core) has 8 general and 4 fixed counters"), "{text}");
    assert_eq!(finding(&Model::boot(&NO_PMU), "pmu").level, Level::Obstacle);
}

#[test]
fn a_sibling_is_busy_by_what_it_does_while_watched() {
    let later =
        [("cpu  0 0 0 0 0\ncpu3 915 0 0 105 0 0 0 0", Level::Warning), ("cpu3 901 0 0 119 0", Level::Ok)];
    for (stat, level) in later {
        let model = Model::boot(&SKYLAKE);
        model.set(SIBLINGS, "1,3");
        model.set("/proc/stat", "cpu3 900 0 0 100 0 0 0 0");
        model.later_stat.set(stat);
        assert_eq!(finding(&model, "smt").level, level);
    }
}
