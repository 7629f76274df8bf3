//! Each step fails in turn, and the command is killed at each.

use super::*;
use crate::machine::model::{CPUS, Fault};

/// Two kinds of core, AMD with and without a global control, and a second register.
static CASES: [(&Profile, &str); 4] = [
    (&SKYLAKE, "cpu/event=0xb7,umask=0x1,offcore_rsp=0x10001/"),
    (&ALDER_LAKE, "branches"),
    (&ZEN3, "fp_ret_sse_avx_ops.all"),
    (&ZEN4, "branches"),
];

/// Runs `command` on a fresh machine after `prepare`, once for each of its steps with `fault` at that
/// step. `check` gets the outcome; then `reset` must leave the machine as it booted.
fn at_each_step(
    fault: fn(usize) -> Fault,
    prepare: fn(&Model, &Blueprints),
    command: fn(&Model, &Blueprints) -> Result<()>,
    check: impl Fn(&Model, &'static Profile, Result<()>),
) {
    for (profile, events) in CASES {
        let booted = Model::boot(profile);
        let (first, second) = (blueprints(&booted, "0-1", ""), blueprints(&booted, "1-2", events));
        let run = |fault| {
            let model = Model::boot(profile);
            prepare(&model, &first);
            model.inject(fault);
            let outcome = command(&model, &second);
            let steps = model.steps.get();
            model.inject(None);
            (model, outcome, steps)
        };
        let (_, outcome, steps) = run(None);
        assert!(outcome.is_ok() && steps > 20, "{outcome:?} in {steps} steps");
        for step in 0..steps {
            let (model, outcome, _) = run(Some(fault(step)));
            println!(
                "{} at step {step} of {steps}: {:?}",
                profile.name,
                outcome.as_ref().map_err(rawpmc::Error::reason)
            );
            assert_no_record_lies(&model);
            check(&model, profile, outcome);
            reset_all(&model);
            assert_eq!(model.snapshot(), booted.snapshot());
        }
    }
}

fn assert_no_record_lies(model: &Model) {
    for (cpu, record) in (0..CPUS).filter_map(|cpu| Some((cpu, model.record(cpu)?))) {
        assert_eq!(record.generation, model.generations.borrow()[cpu]);
        assert_eq!(state(model, cpu), State::Intact);
    }
}

fn nothing(_: &Model, _: &Blueprints) {}

fn sets_up(model: &Model, blueprints: &Blueprints) {
    setup(model, blueprints, USER, None, false).unwrap();
}

fn setup_with_grant(model: &Model, blueprints: &Blueprints) -> Result<()> {
    setup(model, blueprints, USER, Some(&Grant::to_group(model, 100)?), false)
}

fn resets(model: &Model, _: &Blueprints) -> Result<()> {
    reset(model, None, false).map(drop)
}

#[test]
fn a_setup_that_fails_at_any_step_undoes_itself() {
    at_each_step(Fault::Fail, nothing, setup_with_grant, |model, profile, outcome| {
        assert!(outcome.is_err());
        assert_eq!(model.snapshot(), Model::boot(profile).snapshot());
    });
}

#[test]
fn a_second_setup_that_fails_at_any_step_leaves_the_first() {
    at_each_step(Fault::Fail, sets_up, setup_with_grant, |model, profile, outcome| {
        use crate::machine::Machine;
        use crate::machine::model::ENERGY_FILE;
        assert!(outcome.is_err(), "{}", profile.name);
        assert_eq!([0, 1, 2].map(|cpu| state(model, cpu)), [State::Intact, State::Intact, State::NotSetUp]);
        assert_eq!(model.record(1).unwrap().selection.events, model.record(0).unwrap().selection.events);
        assert_eq!(model.access(ENERGY_FILE.as_ref()).unwrap().group, 0);
    });
}

#[test]
fn reset_undoes_a_setup_that_was_killed_at_any_step() {
    at_each_step(Fault::Kill, nothing, setup_with_grant, |_, _, outcome| assert!(outcome.is_err()));
}

#[test]
fn reset_undoes_a_second_setup_that_was_killed_at_any_step() {
    at_each_step(Fault::Kill, sets_up, setup_with_grant, |model, _, _| {
        assert_eq!(state(model, 0), State::Intact)
    });
}

#[test]
fn setup_works_without_force_after_one_that_was_killed_at_any_step() {
    at_each_step(Fault::Kill, nothing, setup_with_grant, |model, _, _| {
        set_up(model, "1", "r00c0:k").unwrap();
        assert_eq!(state(model, 1), State::Intact);
    });
}

#[test]
fn a_reset_that_fails_or_is_killed_at_any_step_can_be_repeated() {
    for fault in [Fault::Fail, Fault::Kill] {
        at_each_step(fault, sets_up, resets, |_, _, outcome| assert!(outcome.is_err()));
    }
}

#[test]
fn counters_that_stand_still_are_refused() {
    let model = Model::boot(&SKYLAKE);
    let before = model.snapshot();
    model.is_frozen.set(true);
    assert_says(set_up(&model, "1", ""), "fixed0 of CPU 1 does not count");
    assert_eq!(model.snapshot(), before);
}
