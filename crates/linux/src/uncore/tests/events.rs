//! Events in perf's spelling.

use rawpmc_model::{Code, ErrorKind};

use super::*;

fn skylake_server() -> Machine {
    let mut machine = Machine::xeon("skylakex", 6);
    for pmu in (0..6).map(|number| format!("uncore_imc_{number}")) {
        machine.set(&pmu, "events/cas_count_read", "event=0x04,umask=0x03");
        machine.set(&pmu, "events/cas_count_read.scale", "6.103515625e-5");
        machine.set(&pmu, "events/cas_count_read.unit", "MiB");
        machine.set(&pmu, "events/rank", "event=0xb0,edge,umask=?");
    }
    machine.add("uncore_imc_free_running_0", "0,18", SERVER_FORMAT);
    machine
}

#[test]
fn boxes_are_summed_with_one_reader_for_each_socket() {
    let machine = skylake_server();
    for name in ["uncore_imc/cas_count_read/", "IMC/ CAS_Count_Read /", "uncore_imc/event=4,umask=0x3/"] {
        assert_eq!(counters(&machine.events(name).unwrap(), name), each(10..16, &[0x304], &[0, 18]));
    }
}

#[test]
fn a_wildcard_never_adds_the_free_running_counters_to_the_others() {
    let (machine, name) = (skylake_server(), "uncore_imc*/cas_count_read/");
    assert_eq!(counters(&machine.events(name).unwrap(), name), each(10..16, &[0x304], &[0, 18]));
    let error = machine.events("uncore_imc*/event=4,umask=3/").unwrap_err();
    assert_eq!(error.reason().cure.as_deref(), Some("uncore_imc or uncore_imc_free_running"));
}

#[test]
fn one_box_or_one_domain_can_be_named_and_the_figure_says_so() {
    let plan = skylake_server().events("uncore_imc_2/config=0x304/").unwrap();
    assert_eq!(counters(&plan, "uncore_imc_2/config=0x304/"), each(12..13, &[0x304], &[0, 18]));
    assert_eq!(plan.figures[0].scope, "whole uncore_imc_2");

    let plan = Machine::genoa(true).events("amd_l3/event=4,umask=1,cpu=4/").unwrap();
    assert_eq!(counters(&plan, "amd_l3/event=4,umask=1,cpu=4/"), [(23, 0x104, 4)]);
    assert_eq!(plan.figures[0].scope, "amd_l3 of CPU 4");
}

#[test]
fn a_scaled_event_keeps_its_count_and_gains_a_metric_in_the_kernels_unit() {
    let plan = skylake_server().events("uncore_imc/cas_count_read,name=reads/").unwrap();
    let formula = &plan.selection.formulas[0];
    // 16,384 lines of 64 bytes are one MiB.
    assert_eq!((&formula.name[..], formula.evaluate(&|_| Some(16_384.0))), ("reads in MiB", Some(1.0)));
}

#[test]
fn a_value_fills_the_ranges_of_its_term_from_the_lowest_bit() {
    let name = "amd_df/event=0x2df,umask=0x7fe/";
    assert_eq!(counters(&Machine::genoa(false).events(name).unwrap(), name)[0].1, 0x2_0700_fedf);
}

#[test]
fn terms_complete_and_override_the_kernels_event() {
    for (name, config) in [("imc/rank,umask=2/", 0x4_02b0), ("imc/cas_count_read,umask=1,edge/", 0x4_0104)] {
        assert_eq!(counters(&skylake_server().events(name).unwrap(), name)[0].1, config);
    }
}

#[test]
fn a_box_answers_to_its_alias() {
    let machine = Machine::xeon("sapphirerapids", 2);
    (0..2).for_each(|n| machine.set(&format!("uncore_imc_{n}"), "alias", &format!("uncore_type_6_{n}\n")));
    let name = "uncore_type_6/event=5/";
    assert_eq!(counters(&machine.events(name).unwrap(), name), each(10..12, &[5], &[0, 18]));
}

#[test]
fn a_pmu_with_no_cpumask_is_read_on_every_cpu() {
    let machine = Machine::new("skylake", 1, 3);
    machine.set("msr", "type", "9\n");
    machine.set("msr", "format/event", "config:0-63\n");
    machine.set("msr", "events/smi", "event=0x04\n");
    assert_eq!(
        counters(&machine.events("msr/event=4/").unwrap(), "msr/event=4/"),
        each(9..10, &[4], &[0, 1, 2])
    );
}

#[test]
fn mistakes_are_errors_that_name_the_cause_and_the_cure() {
    let machine = skylake_server();
    for (name, words) in [
        ("uncore_imc/event=0x104/", "has 8 bits, too few for 0x104"),
        ("uncore_imc/cas_count/", "try: cas_count_read, rank, edge=N"),
        ("uncore_imc/chmask=1/", "no event or term `chmask`"),
        ("uncore_imc/rank/", "try: add umask=N"),
        ("uncore_imc/rank,cas_count_read/", "cannot both name the event"),
        ("uncore_imc/event=4,event=5/", "two values"),
        ("uncore_imc/event=four/", "takes a number"),
        ("uncore_imc/event=4", "closing slash"),
        ("uncore_imc//", "nothing stands between"),
        ("uncore_imc/event=4/u", "takes no suffix"),
        ("uncore_imc/event=4,cpu=1/", "one of 0,18"),
        ("uncore_imc/event=4,name=time/", "already the name"),
        ("uncore_cha*/event=4/", "no PMU is called `uncore_cha*`"),
        ("nonsense/event=4/", "no PMU is called `nonsense`"),
    ] {
        let error = machine.events(name).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words),
            "{name}: {error}"
        );
    }
}

#[test]
fn a_missing_pmu_is_absent_with_its_cause() {
    let why = |machine: &Machine, name| why_absent(&machine.events(name).unwrap(), name);
    let mut bare = Machine::new("skylakex", 1, 2);
    let reason = why(&bare, "cstate_core/c6-residency/");
    assert_eq!(reason.code, Code::NoPmu);
    assert!(reason.cure.unwrap().starts_with("sudo modprobe intel_cstate"));
    assert!(why(&bare, "amd_l3/event=4/").cause.ends_with("another vendor's"));
    assert!(why(&skylake_server(), "uncore_upi/event=2/").cause.contains("intel_uncore has only uncore_imc"));
    bare.is_guest = true;
    assert!(why(&bare, "uncore_imc/event=4/").cause.contains("virtual machine"));
}

#[test]
fn amd_takes_the_llc_events_from_every_l3_and_intel_leaves_them_to_the_core() {
    let plan = Machine::genoa(true).events("cycles,llc-misses,LLC-References").unwrap();
    assert_eq!(counters(&plan, "llc-misses"), each(23..24, &[0x104], &[0, 4, 8, 12]));
    assert_eq!(counters(&plan, "LLC-References"), each(23..24, &[0xff04], &[0, 4, 8, 12]));
    assert!(skylake_server().events("llc-misses,cpu/event=0x2e,umask=0x41/").unwrap().is_empty());
    // This spelling is perf's generic event.
    assert!(Machine::genoa(true).events("LLC-misses").unwrap().is_empty());
}
