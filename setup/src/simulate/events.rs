//! The events that can be simulated.

use rawpmc_linux::options::Options;
use rawpmc_model::events::syntax;
use rawpmc_model::names::{INSTRUCTIONS, TIME, answers_to};
use rawpmc_model::report::text::printable;
use rawpmc_model::report::{Region, Value};
use rawpmc_model::{Absent, Code, Error, Reason, Ring};

use super::dump::Column::{self, *};
use super::dump::Costs;

pub(super) struct Event {
    pub(super) name: &'static str,
    pub(super) label: &'static str,
    /// The events of Callgrind that it adds up.
    columns: &'static [Column],
}

const EVENTS: [Event; 8] = [
    Event { name: INSTRUCTIONS, label: "Instructions", columns: &[Ir] },
    Event { name: "branches", label: "Branches (conditional, indirect)", columns: &[Bc, Bi] },
    Event { name: "l1d-loads", label: "Loads", columns: &[Dr] },
    Event { name: "l1d-stores", label: "Stores", columns: &[Dw] },
    Event { name: "branch-misses", label: "Branch Misses (modelled)", columns: &[Bcm, Bim] },
    Event { name: "l1i-misses", label: "L1I Misses (modelled)", columns: &[I1mr] },
    Event { name: "l1d-misses", label: "L1D Misses (modelled)", columns: &[D1mr, D1mw] },
    Event { name: "llc-misses", label: "LLC Misses (modelled)", columns: &[ILmr, DLmr, DLmw] },
];

impl Event {
    pub(super) fn count(&self, costs: &Costs) -> u64 {
        self.columns.iter().map(|&column| costs[column as usize]).sum()
    }
}

/// The events that are reported.
pub(super) struct Events(Vec<&'static Event>);

impl Events {
    pub(super) fn choose(wanted: &Options) -> Result<Self, Error> {
        let refusal = |what: &str| {
            let names = EVENTS.map(|event| event.name).join(", ");
            Error::invalid(format!("{what} cannot be simulated")).with_cure(format!("-e with any of {names}"))
        };
        if !wanted.groups.is_empty()
            || !wanted.metrics.is_empty()
            || wanted.ring.is_some_and(|it| it != Ring::User)
        {
            return Err(refusal("what RAWPMC_GROUP, RAWPMC_METRICS or RAWPMC_RING asks for"));
        }
        let names = Vec::from_iter(wanted.events.iter().flat_map(|list| syntax::split(list)));
        if let Some(name) = names.iter().find(|name| !EVENTS.iter().any(|event| answers_to(event.name, name)))
        {
            return Err(refusal(&format!("`{}`", printable(name))));
        }
        let is_wanted = |event: &&Event| {
            let is_default = if event.name == INSTRUCTIONS { wanted.with_fixed } else { names.is_empty() };
            is_default || names.iter().any(|name| answers_to(event.name, name))
        };
        Ok(Self(EVENTS.iter().filter(is_wanted).collect()))
    }

    /// Puts a value for each event before those that `region` has.
    pub(super) fn set_values(&self, region: &mut Region, value: impl Fn(&Event) -> Value) {
        region
            .values
            .splice(..0, self.0.iter().map(|event| Value { ring: Some(Ring::User), ..value(event) }));
        region.unavailable.push(no_time());
    }

    pub(super) fn set_absent(&self, region: &mut Region, reason: &Reason) {
        region.unavailable.extend(self.0.iter().map(|event| Absent::new(event.name, reason.clone())));
        region.unavailable.push(no_time());
    }
}

fn no_time() -> Absent {
    Absent::new(TIME, Code::NotMeasured.because("a simulation gives no time"))
}
