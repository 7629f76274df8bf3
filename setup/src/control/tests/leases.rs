//! CPUs that are set up for one process.

use super::lease::{Lease, Value};
use super::*;
use crate::registers::Msr;

const SIBLING: &str = "/sys/devices/system/cpu/cpu3/online";

/// With the L2 prefetchers and a sibling switched off.
fn lease<'m>(model: &'m Model, cpus: &str) -> Lease<'m> {
    let lease = Lease::take(model, blueprints(model, cpus, "r00c4"), USER, false).unwrap();
    lease.change(&Value::Msr { cpu: 1, msr: Msr(0x1A4), mask: 0b11, bits: 0b11 }).unwrap();
    lease.change(&Value::setting(SIBLING, "0")).unwrap();
    lease
}

fn machine() -> Model {
    let model = Model::boot(&SKYLAKE);
    model.set(SIBLING, "1");
    model.wrmsr(1, 0x1A4, 0b1000);
    model
}

#[test]
fn a_lease_counts_sees_tampering_and_leaves_nothing_behind() {
    let model = machine();
    let mut lease = lease(&model, "1");
    assert_eq!((model.rdmsr(1, 0x1A4), model.get(SIBLING).unwrap().as_str()), (0b1011, "0"));
    let start = lease.counts(1).unwrap();
    model.run(1, vpmu_model::Ring::User, 100);
    let counted: Vec<_> =
        lease.counts(1).unwrap().iter().zip(start).map(|(end, start)| end - start).collect();
    assert_eq!(counted, [100, 300, 200, 0]);
    model.wrmsr(1, 0x186, 0);
    assert_eq!(lease.differences(1).unwrap()[0].name, "PERFEVTSEL0");
    lease.reprogram(blueprints(&model, "1", "r412e")).unwrap();
    assert_eq!((model.rdmsr(1, 0x186), model.rdmsr(1, 0x1A4)), (0x41_412E, 0b1011));
    lease.release().unwrap();
    assert_eq!(model.snapshot(), machine().snapshot());
}

#[test]
fn a_lease_gives_an_earlier_setup_back() {
    let model = machine();
    set_up(&model, "1", "r412e").unwrap();
    drop(lease(&model, "1-2"));
    assert_eq!([state(&model, 1), state(&model, 2)], [State::Intact, State::NotSetUp]);
    assert_eq!([model.rdmsr(1, 0x186), model.rdmsr(1, 0x1A4)], [0x41_412E, 0b1000]);
    reset_all(&model);
    assert_eq!(model.snapshot(), machine().snapshot());
}

#[test]
fn a_leased_cpu_is_taken_only_by_force() {
    let model = machine();
    let mut lease = lease(&model, "1");
    assert_says(set_up(&model, "1", ""), "in use by `rawpmc run`");
    assert_says(reset(&model, None, false), "in use by `rawpmc run`");
    setup(&model, &blueprints(&model, "1", "r412e"), USER, None, true).unwrap();
    assert!(lease.reprogram(lease.blueprints().clone()).is_err());
    drop(lease);
    assert_eq!([model.rdmsr(1, 0x186), model.rdmsr(1, 0x1A4)], [0x41_412E, 0b1000]);
}

#[test]
fn what_a_killed_owner_left_is_recognised_and_undone() {
    let model = machine();
    std::mem::forget(lease(&model, "1"));
    model.start_this_process(200);
    assert_eq!(state(&model, 1), State::Abandoned);
    set_up(&model, "2", "").unwrap();
    assert_eq!((state(&model, 1), model.get(SIBLING).unwrap().as_str()), (State::NotSetUp, "1"));
    reset_all(&model);
    model.start_this_process(100);
    assert_eq!(model.snapshot(), machine().snapshot());
}
