//! All names that one processor has outside its cores.

use serde::Serialize;

use super::table::Portable;
use super::vendor::VendorList;
use super::wanted::MEMORY;
use crate::processor::Identity;

/// A name, and what it stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Listed {
    /// What a user types.
    pub name: String,
    /// `group`, `portable`, `vendor`, `metric` or `kernel`.
    pub kind: &'static str,
    /// Its terms, its formula, or a description.
    pub definition: String,
}

impl Listed {
    /// An entry with these fields.
    pub fn new(name: &str, kind: &'static str, definition: impl ToString) -> Self {
        Self { name: name.into(), kind, definition: definition.to_string() }
    }
}

/// rawpmc's own names for a processor, and then its vendor's.
pub fn list(identity: &Identity) -> Vec<Listed> {
    let (portable, vendor) = (Portable::of(identity), VendorList::of(identity));
    let memory = |pmu| Listed::new(MEMORY, "group", format!("DRAM bytes and bandwidth, from {pmu}"));
    let mut all = Vec::from_iter(portable.memory.first().map(|way| memory(&way.pmu)));
    all.extend(portable.events.iter().map(|event| Listed::new(&event.name, "portable", &event.label)));
    all.extend(vendor.events().map(|(name, text)| Listed::new(name, "vendor", text)));
    all.extend(vendor.metrics(|_| true).map(|metric| Listed::new(&metric.name, "metric", metric.expression)));
    all
}
