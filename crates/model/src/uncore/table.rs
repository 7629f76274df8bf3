//! The encodings of rawpmc's own names, from `events/uncore/portable.toml`.

use serde::Deserialize;

use super::spec::{Spec, Terms};
use crate::events::Models;
use crate::processor::Identity;

/// The entries that apply to one processor.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Portable {
    pub memory: Vec<Controllers>,
    pub events: Vec<PortableEvent>,
}

/// One way to count a processor's DRAM traffic. Each count is a cache line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Controllers {
    models: Vec<Models>,
    /// The name of the boxes, without their numbers.
    pub pmu: String,
    /// How many boxes a correct driver lists at least.
    pub boxes: usize,
    /// The first release of Linux that has them all.
    pub linux: Option<String>,
    /// Whether the kernel lists only channels that have memory.
    pub all_populated: bool,
    /// The terms that select each channel, if a box has several.
    pub channels: Vec<Terms>,
    /// The events that add up to a channel's reads.
    pub reads: Vec<Terms>,
    /// Those that add up to its writes.
    pub writes: Vec<Terms>,
    /// Those that add up to both, where the two cannot be told apart.
    pub accesses: Vec<Terms>,
    /// What the user should know of the figures.
    pub note: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PortableEvent {
    pub name: String,
    pub label: String,
    models: Vec<Models>,
    pub event: Spec,
}

impl Portable {
    pub(super) fn of(identity: &Identity) -> Self {
        let text = include_str!("../../events/uncore/portable.toml");
        let mut table: Self = toml::from_str(text).expect("the tests read the built-in table");
        // The uncore is the same for every kind of core.
        let identity = Identity { kind: None, ..identity.clone() };
        let applies = |models: &[Models]| models.iter().any(|models| models.contains(&identity));
        table.memory.retain(|entry| applies(&entry.models));
        table.events.retain(|entry| applies(&entry.models));
        table
    }
}
