//! What `setup` writes, and what `reset` leaves.

use rawpmc_model::Counter;
use rawpmc_model::record::{BOOT_ID, GENERATION_STEP, PRELOAD};
use vpmu_model::Ring as Mode;
use vpmu_model::profiles::NO_PMU;

use super::*;
use crate::machine::model::ENERGY_FILE;
use crate::machine::{Access, Machine};

#[test]
fn intel_gets_its_selectors_fixed_control_and_global_control() {
    let model = quiet(&SKYLAKE);
    set_up(&model, "1", "r412e r3f24:k").unwrap();
    let read = |cpu| [0x186, 0x187, 0x188, 0x38D, 0x38F].map(|address| model.rdmsr(cpu, address));
    assert_eq!(read(1), [0x41_412E, 0x42_3F24, 0, 0x222, 0x7_0000_0003]);
    assert_eq!(read(0), [0, 0, 0, 0, 0xF]);
}

#[test]
fn zen_4_counts_although_linux_left_its_global_control_clear() {
    let model = quiet(&ZEN4);
    model.wrmsr(1, 0xC000_0301, 0);
    set_up(&model, "1", "r1000001a0").unwrap();
    let selectors: Vec<_> = (0..4).map(|index| model.rdmsr(1, 0xC001_0200 + 2 * index)).collect();
    assert!(selectors.contains(&0x1_0041_01A0) && selectors.contains(&0x41_00C0), "{selectors:x?}");
    assert_eq!(model.rdmsr(1, 0xC000_0301), 0xF);
    reset_all(&model);
    assert_eq!(model.rdmsr(1, 0xC000_0301), 0);
}

#[test]
fn a_merged_event_takes_the_next_counter_and_starts_it_at_zero() {
    let model = quiet(&ZEN3);
    set_up(&model, "1", "fp_ret_sse_avx_ops.all").unwrap();
    let Counter::General(index) = model.record(1).unwrap().counters.last().unwrap().counter else { panic!() };
    let control = 0xC001_0200 + 2 * u32::from(index);
    assert_eq!(model.rdmsr(1, control) & 0xFF, 0x03);
    assert_eq!([model.rdmsr(1, control + 2), model.rdmsr(1, control + 3)], [0xF_0040_00FF, 0]);
}

#[test]
fn an_offcore_event_gets_its_second_register_until_the_next_setup() {
    let model = quiet(&SKYLAKE);
    model.wrmsr(1, 0x1A6, 7);
    set_up(&model, "1", "cpu/event=0xb7,umask=0x1,offcore_rsp=0x10001/").unwrap();
    assert_eq!([model.rdmsr(1, 0x186), model.rdmsr(1, 0x1A6)], [0x41_01B7, 0x10001]);
    set_up(&model, "1", "r412e").unwrap();
    assert_eq!(model.rdmsr(1, 0x1A6), 7);
}

#[test]
fn version_6_uses_the_new_addresses() {
    let model = quiet(&SKYLAKE);
    let planned =
        preview(&model, &"1".parse().unwrap(), &request("r412e"), false, Some("GenuineIntel-6-BD/core"));
    let Blueprint { layout, image, .. } = planned.unwrap().remove(&1).unwrap();
    let addresses: Vec<_> = image.iter().map(|(register, _)| layout.address(register).0).collect();
    assert_eq!(addresses, [0x1900, 0x1988, 0x1984, 0x1980, 0x1901, 0x38D, 0x38D, 0x38D, 0x38F]);
}

#[test]
fn no_plan_can_reach_a_register_outside_the_pmu() {
    let model = quiet(&SKYLAKE);
    let processor = model.processor(1, &kernel::view(&model)).unwrap();
    let mut plan = rawpmc_model::plan::plan(&processor, &request("r412e")).unwrap();
    plan.assignments[3].extra = Some((0xC000_0082, 0));
    let error = Blueprint::new(&processor, plan, Ring::User, false).unwrap_err();
    assert!(error.to_string().contains("MSR 0xc0000082"), "{error}");
}

#[test]
fn one_setup_gives_each_kind_of_core_its_own_encoding() {
    let model = quiet(&ALDER_LAKE);
    set_up(&model, "1-2", "UOPS_ISSUED.ANY").unwrap();
    assert_eq!([model.rdmsr(1, 0x186), model.rdmsr(2, 0x186)], [0x41_01AE, 0x41_000E]);
    assert_ne!(model.record(1).unwrap().table, model.record(2).unwrap().table);
}

#[test]
fn every_counter_starts_from_the_preload_and_perf_does_not_zero_it() {
    for profile in PROFILES {
        let model = Model::boot(profile);
        // With rdpmc allowed already, nothing but `setup` makes perf clear the watchdog's counter.
        model.set(model.rdpmc_file(), "2");
        set_up(&model, "1", "").unwrap();
        model.run(1, Mode::Kernel, 500);
        let record = model.record(1).unwrap();
        let count = |index: usize| model.rdpmc(1, record.counters[index].counter.rdpmc_index());
        assert!((0..record.counters.len()).all(|index| count(index) == PRELOAD), "{}", profile.name);
        model.run(1, Mode::User, 1000);
        assert_eq!([count(0), count(1)], [PRELOAD + 1000, PRELOAD + 3000], "{}", profile.name);
    }
}

#[test]
fn the_generation_moves_with_each_change_and_the_record_has_the_last() {
    let model = quiet(&SKYLAKE);
    set_up(&model, "1", "").unwrap();
    assert_eq!(model.record(1).unwrap().generation, 2 * GENERATION_STEP);
    reset_all(&model);
    assert_eq!(*model.generations.borrow(), [0, 3 * GENERATION_STEP, 0, 0]);
}

#[test]
fn reset_restores_what_was_there_before_the_first_of_two_setups() {
    for (profile, boot) in PROFILES.into_iter().flat_map(|p| [(p, Model::boot as fn(_) -> _), (p, quiet)]) {
        let model = boot(profile);
        let before = model.snapshot();
        set_up(&model, "0-3", "").unwrap();
        set_up(&model, "1-2", "branches").unwrap();
        model.run(1, Mode::User, 1000);
        assert_eq!([state(&model, 0), state(&model, 1)], [State::Intact, State::Intact]);
        reset_all(&model);
        assert_eq!(model.snapshot(), before, "{}", profile.name);
    }
}

#[test]
fn a_count_of_more_than_32_bits_is_restored_whole() {
    let model = quiet(&SKYLAKE);
    model.wrmsr(1, 0x4C1, 0x1234_8765_4321);
    set_up(&model, "1", "").unwrap();
    reset_all(&model);
    assert_eq!(model.rdmsr(1, 0xC1), 0x1234_8765_4321);
}

#[test]
fn machine_wide_settings_come_back_with_the_last_cpu() {
    let model = Model::boot(&SKYLAKE);
    let grant = Grant::to_group(&model, 100).unwrap();
    setup(&model, &blueprints(&model, "1-2", ""), USER, Some(&grant), false).unwrap();
    let settings = || {
        let access = model.access(ENERGY_FILE.as_ref()).unwrap();
        (model.get(NMI_WATCHDOG).unwrap(), model.get(model.rdpmc_file()).unwrap(), access)
    };
    reset(&model, Some(&"1".parse().unwrap()), false).unwrap();
    assert_eq!(settings(), ("0".into(), "1".into(), Access { group: 100, mode: 0o440 }));
    assert_eq!([state(&model, 1), state(&model, 2)], [State::NotSetUp, State::Intact]);
    reset(&model, Some(&"2".parse().unwrap()), false).unwrap();
    assert_eq!(settings(), ("1".into(), "1".into(), Access { group: 0, mode: 0o400 }));
}

#[test]
fn a_journal_from_another_boot_is_not_applied() {
    let model = quiet(&SKYLAKE);
    set_up(&model, "1", "").unwrap();
    model.set(BOOT_ID, "second-boot");
    model.wrmsr(1, 0x186, 0x43_00C4);
    reset_all(&model);
    assert_eq!((model.rdmsr(1, 0x186), model.record(1)), (0x43_00C4, None));
}

#[test]
fn a_journal_of_format_1_is_still_undone() {
    let model = quiet(&SKYLAKE);
    model.wrmsr(1, 0x186, 0x41_412E);
    model.wrmsr(1, 0x1A4, 0xF);
    model.set(journal::Journal::path(), include_str!("../../../tests/samples/journal-1.json"));
    assert_eq!(state(&model, 1), State::Abandoned);
    reset_all(&model);
    assert_eq!([model.rdmsr(1, 0x186), model.rdmsr(1, 0x1A4)], [0, 0xC]);
    assert_eq!(model.get(NMI_WATCHDOG).unwrap(), "1");
}

#[test]
fn a_damaged_journal_is_given_up_only_by_force() {
    let model = quiet(&SKYLAKE);
    set_up(&model, "1", "").unwrap();
    model.set(journal::Journal::path(), "{");
    assert_says(reset(&model, None, false), "cannot use /run/rawpmc/journal.json");
    reset(&model, None, true).unwrap();
    assert_eq!(state(&model, 1), State::NotSetUp);
}

#[test]
fn each_obstacle_has_its_own_message_and_changes_nothing() {
    let obstacles = [
        ("4", "/sys/devices/system/cpu/cpu4/online", "0", "CPU 4 is offline"),
        ("1,9", "/unrelated", "", "there is no CPU 9"),
        ("1", kernel::LOCKDOWN, "none [integrity] confidentiality", "lockdown"),
        ("1", kernel::ALLOW_WRITES, "off", "allow_writes=off"),
        ("1", "/proc/cmdline", "quiet msr.allow_writes=off", "allow_writes=off"),
    ];
    for (cpus, path, text, words) in obstacles {
        let model = Model::boot(&SKYLAKE);
        model.set(path, text);
        let planned = for_this_machine(&model, &cpus.parse().unwrap(), &request(""), false);
        assert_says(planned.and_then(|blueprints| setup(&model, &blueprints, USER, None, false)), words);
        assert_eq!(model.steps.get(), 0, "{words}");
    }
    let model = Model::boot(&NO_PMU);
    model.set("/proc/cpuinfo", "flags : fpu hypervisor");
    assert_says(
        for_this_machine(&model, &"1".parse().unwrap(), &request(""), false),
        "no PMU in this virtual",
    );
}
