//! Living beside perf, other tools, readers and the SMT sibling.

use super::*;

const ANOTHER_TOOL: u64 = 0x43_00C4;
/// With the interrupt bit.
const PERF: u64 = 0x53_00C4;

#[test]
fn a_counter_in_use_is_refused_or_with_force_borrowed() {
    for (profile, control) in [(&SKYLAKE, 0x186), (&ZEN4, 0xC001_0202)] {
        let model = Model::boot(profile);
        model.wrmsr(2, control, ANOTHER_TOOL);
        let before = model.snapshot();
        assert_says(set_up(&model, "1-2", ""), "counters of CPU 2 are in use by someone else");
        assert_eq!((model.get(NMI_WATCHDOG).unwrap().as_str(), model.record(1)), ("1", None));
        assert_eq!(*model.generations.borrow(), [0; 4]);
        setup(&model, &blueprints(&model, "1-2", ""), USER, None, true).unwrap();
        reset_all(&model);
        assert_eq!(model.snapshot(), before);
    }
}

#[test]
fn a_counter_that_is_not_needed_runs_on() {
    let model = quiet(&SKYLAKE);
    model.wrmsr(1, 0x189, 0x41_00C0);
    set_up(&model, "1", "branches").unwrap();
    model.run(1, vpmu_model::Ring::User, 7);
    reset_all(&model);
    assert_eq!(model.rdpmc(1, 3), 20_000 + 7, "it counts the proof loop too");
    assert!(model.notes.borrow().contains("(gp3); they were left alone"));
}

#[test]
fn an_offcore_register_that_another_counter_may_need_is_refused() {
    let model = quiet(&SKYLAKE);
    model.wrmsr(1, 0x189, 0x41_01B7);
    model.wrmsr(1, 0x1A6, 0x10002);
    assert_says(set_up(&model, "1", "cpu/event=0xb7,umask=0x1,offcore_rsp=0x10001/"), "OFFCORE_RSP_0");
}

#[test]
fn an_interrupt_bit_is_never_written_back() {
    let model = quiet(&SKYLAKE);
    model.wrmsr(1, 0x186, PERF);
    model.wrmsr(1, 0x187, 0x13_00C4);
    model.wrmsr(1, 0x38D, 0xB0);
    setup(&model, &blueprints(&model, "1", ""), USER, None, true).unwrap();
    reset_all(&model);
    assert_eq!([0x186, 0x187, 0x38D].map(|address| model.rdmsr(1, address)), [0x3_00C4, 0x3_00C4, 0]);
}

#[test]
fn a_counter_that_perf_took_since_is_left_to_it() {
    let model = quiet(&ZEN4);
    model.wrmsr(1, 0xC000_0301, 0);
    set_up(&model, "1", "").unwrap();
    model.wrmsr(1, 0xC001_0200, PERF);
    assert_says(set_up(&model, "1", "branches"), "PERF_CTL0 (0xc0010200) holds 0x5300c4");
    reset_all(&model);
    assert_eq!([0xC001_0200, 0xC001_0202, 0xC000_0301].map(|address| model.rdmsr(1, address)), [PERF, 0, 1]);
}

#[test]
fn status_names_what_changed_and_setup_repairs_it() {
    let model = quiet(&SKYLAKE);
    set_up(&model, "1", "r412e").unwrap();
    model.wrmsr(1, 0x38F, 0x7_0000_000F);
    assert_eq!(state(&model, 1), State::Intact, "perf enables every counter");
    model.wrmsr(1, 0x186, ANOTHER_TOOL);
    model.wrmsr(1, 0x38D, 0x202);
    let differences: Vec<_> = state(&model, 1).differences().iter().map(ToString::to_string).collect();
    let expected = [
        "PERFEVTSEL0 (0x186) holds 0x4300c4 instead of 0x41412e",
        "the part for fixed1 of FIXED_CTR_CTRL (0x38d) holds 0x0 instead of 0x20",
    ];
    assert_eq!(differences, expected);
    set_up(&model, "1", "r412e").unwrap();
    model.set(model.rdpmc_file(), "0");
    assert_eq!(state(&model, 1), State::RdpmcOff);
    model.is_root.set(false);
    assert_eq!(state(&model, 1), State::Unchecked);
    model.set(rawpmc_model::record::record_path(1), "{}");
    assert_eq!(state(&model, 1), State::Damaged);
}

#[test]
fn an_offline_cpu_waits_for_a_later_reset_and_holds_up_nothing_else() {
    let model = quiet(&SKYLAKE);
    let (before, online) = (model.snapshot(), "/sys/devices/system/cpu/online");
    set_up(&model, "2-3", "").unwrap();
    model.set(online, "0-2");
    assert_eq!(state(&model, 3), State::Offline);
    assert_says(reset(&model, None, false), "CPU 3 is offline");
    assert_eq!((model.record(3), model.rdmsr(2, 0x186)), (None, 0));
    assert_eq!(model.get(model.rdpmc_file()).unwrap(), "1");
    model.set(online, "0-3");
    reset_all(&model);
    assert_eq!(model.snapshot(), before);
}

#[test]
fn an_event_that_leaks_between_siblings_never_shares_a_counter() {
    let model = quiet(&HASWELL);
    for cpu in [1, 3] {
        model.set(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"), "1,3");
    }
    set_up(&model, "1", "MEM_LOAD_UOPS_RETIRED.L1_HIT").unwrap();
    assert_says(set_up(&model, "3", "branches"), "CPUs 3 and 1 share a core");
    set_up(&model, "1,3", "MEM_LOAD_UOPS_RETIRED.L1_HIT").unwrap();
    let selectors = |cpu| [model.rdmsr(cpu, 0x186), model.rdmsr(cpu, 0x187)];
    assert_eq!([selectors(1), selectors(3)], [[0x41_01D1, 0], [0, 0x41_01D1]]);
}
