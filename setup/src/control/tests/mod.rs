//! Against the register model. Addresses and values are the manuals', written out.

mod faults;
mod leases;
mod neighbours;
mod programming;
mod readers;

use rawpmc_model::{Request, Ring};
use vpmu_model::Profile;
use vpmu_model::profiles::{ALDER_LAKE, HASWELL, SAPPHIRE_RAPIDS, SKYLAKE, ZEN3, ZEN4};

use super::*;
use crate::holder::Readers;
use crate::machine::kernel::{self, NMI_WATCHDOG};
use crate::machine::model::Model;

static PROFILES: [&Profile; 6] = [&HASWELL, &SKYLAKE, &SAPPHIRE_RAPIDS, &ALDER_LAKE, &ZEN3, &ZEN4];

const USER: Readers = Readers::User(1000);

/// With no events, the default ones.
fn request(events: &str) -> Request {
    let events = events.split_whitespace().map(String::from).collect();
    Request { events, ring: Ring::User, with_fixed: true, ..Request::default() }
}

fn blueprints(model: &Model, cpus: &str, events: &str) -> Blueprints {
    for_this_machine(model, &cpus.parse().unwrap(), &request(events), false).unwrap()
}

fn set_up(model: &Model, cpus: &str, events: &str) -> Result<()> {
    setup(model, &blueprints(model, cpus, events), USER, None, false)
}

fn state(model: &Model, cpu: usize) -> State {
    status(model, Some(&[cpu].into_iter().collect())).unwrap().cpus.remove(0).state
}

fn reset_all(model: &Model) {
    reset(model, None, false).unwrap();
}

fn quiet(profile: &'static Profile) -> Model {
    Model::boot_without_watchdog(profile)
}

#[track_caller]
fn assert_says<T>(outcome: Result<T>, words: &str) {
    let message = outcome.err().expect("it succeeded").to_string();
    assert!(message.contains(words) && message.contains("\n  try: "), "{message}");
}
