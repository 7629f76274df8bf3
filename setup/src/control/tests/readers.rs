//! Who may read, and the kernel's `rdpmc` setting that follows from it.

use rawpmc_model::record::HOLDER_DIED;

use super::lease::Lease;
use super::*;
use crate::machine::model::WAITER_STAT;

fn set_up_for(model: &Model, cpus: &str, readers: Readers) {
    setup(model, &blueprints(model, cpus, ""), readers, None, false).unwrap();
}

fn setting(model: &Model) -> String {
    model.get(model.rdpmc_file()).unwrap()
}

#[test]
fn the_setting_is_only_as_high_as_the_set_up_cpus_need() {
    for (original, for_one_user) in [("0", "1"), ("1", "1"), ("2", "2")] {
        let model = Model::boot(&SKYLAKE);
        model.set(model.rdpmc_file(), original);
        let before = model.snapshot();
        set_up_for(&model, "1", USER);
        assert_eq!(setting(&model), for_one_user);
        set_up_for(&model, "2-3", Readers::All);
        set_up_for(&model, "2", USER);
        assert_eq!(setting(&model), "2");
        reset(&model, Some(&"3".parse().unwrap()), false).unwrap();
        assert_eq!(setting(&model), for_one_user);
        set_up_for(&model, "1", Readers::All);
        set_up_for(&model, "1", USER);
        assert_eq!(setting(&model), for_one_user);
        reset_all(&model);
        assert_eq!(model.snapshot(), before);
    }
}

#[test]
fn the_setting_goes_back_once_the_last_reader_has_ended_or_with_force() {
    let endings: [fn(&Model); 2] = [
        |model| restore_rdpmc_after_readers(model).unwrap(),
        |model| drop(reset(model, None, true).unwrap()),
    ];
    for end in endings {
        let model = Model::boot(&SKYLAKE);
        let before = model.snapshot();
        set_up_for(&model, "1", Readers::All);
        model.has_reader.set(true);
        reset_all(&model);
        assert_eq!([setting(&model), model.get(NMI_WATCHDOG).unwrap()], ["2", "1"]);
        assert!(model.notes.borrow().contains("rdpmc stays allowed") && model.get(WAITER_STAT).is_some());
        end(&model);
        assert_eq!(model.snapshot(), before);
    }
}

#[test]
fn a_lease_gives_each_cpu_back_to_its_readers() {
    let model = Model::boot(&ZEN4);
    set_up_for(&model, "1", USER);
    set_up_for(&model, "2", Readers::All);
    let holders = *model.holders.borrow();
    let lease = Lease::take(&model, blueprints(&model, "1-3", ""), Readers::ROOT, false).unwrap();
    assert_eq!(setting(&model), "1");
    lease.release().unwrap();
    assert_eq!((*model.holders.borrow(), setting(&model)), (holders, "2".into()));
}

#[test]
fn any_user_sees_that_a_holder_has_died() {
    let model = Model::boot(&SKYLAKE);
    set_up_for(&model, "1", USER);
    model.generations.borrow_mut()[1] = HOLDER_DIED;
    model.is_root.set(false);
    assert_eq!(state(&model, 1), State::HolderDied);
}

#[test]
fn reset_clears_the_overflow_flags_of_counters_that_wrapped() {
    for (profile, count, status) in [(&SKYLAKE, 0x4C1, 0x38E), (&ZEN4, 0xC001_0201, 0xC000_0300)] {
        let model = quiet(profile);
        set_up(&model, "1", "r00c0").unwrap();
        model.wrmsr(1, count, (1 << 48) - 5);
        model.run(1, vpmu_model::Ring::User, 10);
        assert_eq!(model.rdmsr(1, status), 1);
        reset_all(&model);
        assert_eq!(model.rdmsr(1, status), 0);
    }
}
