//! The index of built-in tables, and the default events that the build script took from each.

use super::model::Models;
use super::reason;
use crate::event::{Absent, Encoding, Event, Origin, Ring, Selection};
use crate::processor::{Identity, Pmu, Processor, Vendor};
use crate::reason::Reason;

include!(concat!(env!("OUT_DIR"), "/index.rs"));

/// One line of `events/index.toml`.
pub(super) struct Builtin {
    pub(super) name: &'static str,
    /// Its models, with spaces between them.
    pub(super) models: &'static str,
    pmu_names: &'static [&'static str],
    /// One for each of `DEFAULT_EVENTS`.
    defaults: &'static [DefaultEvent],
    /// One for each of `BRANCH_EVENTS`.
    branches: [DefaultEvent; 2],
}

/// How a core counts one of `DEFAULT_EVENTS`.
struct DefaultEvent {
    config: Option<u64>,
    fixed: Option<u8>,
    architectural: Option<u8>,
    reason: Option<&'static str>,
}

impl Builtin {
    /// The table for `identity`; for an unknown model, its vendor's architectural one.
    pub(super) fn of(identity: &Identity) -> &'static Self {
        let fallback = match identity.vendor {
            Vendor::Intel => "intel",
            Vendor::Amd => "amd",
            Vendor::Other => "other",
        };
        let known = BUILTIN.iter().find(|table| table.fits(identity));
        known.or_else(|| Self::named(fallback)).expect("the index has fallbacks")
    }

    pub(super) fn named(name: &str) -> Option<&'static Self> {
        BUILTIN.iter().find(|table| table.name.eq_ignore_ascii_case(name))
    }

    pub(super) fn models(&self) -> impl Iterator<Item = Models> {
        self.models.split_ascii_whitespace().filter_map(Models::parse)
    }

    pub(super) fn has_pmu_name(&self, name: &str) -> bool {
        self.pmu_names.iter().any(|known| known.eq_ignore_ascii_case(name))
    }

    pub(super) fn is_fallback(&self) -> bool {
        self.models.is_empty()
    }

    /// Whether both CPUID and the kernel's name for the PMU point to it. A name that no table has is ignored.
    fn fits(&self, identity: &Identity) -> bool {
        let agrees = |name| self.has_pmu_name(name) || !BUILTIN.iter().any(|table| table.has_pmu_name(name));
        self.models().any(|models| models.contains(identity))
            && identity.pmu_name.as_deref().is_none_or(agrees)
    }
}

impl DefaultEvent {
    fn encoding(&self, pmu: Option<&Pmu>) -> Result<Encoding, Reason> {
        let pmu = pmu.ok_or_else(reason::no_pmu)?;
        let config = self.config.or(self.fixed.map(pseudo_code));
        let config =
            config.ok_or_else(|| self.reason.map_or_else(reason::no_such_event, reason::uncountable))?;
        reason::unsupported(pmu, self.config.is_some(), self.fixed, self.architectural)
            .map_or(Ok(()), Err)?;
        let encoding = Encoding { config, extra: None };
        // The probe's workload causes every default event, so one that stays at 0 is filtered.
        match pmu.probe.and_then(|probe| probe.advances(encoding)) {
            Some(false) => Err(reason::filtered()),
            _ => Ok(encoding),
        }
    }
}

/// What perf calls an event that only fixed counter `index` counts.
pub(super) fn pseudo_code(index: u8) -> u64 {
    (u64::from(index) + 1) << 8
}

/// The default events. They are precomputed, so a program that names no event links no table.
pub fn defaults(processor: &Processor, ring: Ring) -> Selection {
    let table = Builtin::of(&processor.identity);
    let mut selection = Selection::default();
    for ((name, label), event) in DEFAULT_EVENTS.iter().zip(DEFAULT_LABELS).zip(table.defaults) {
        match event.encoding(processor.pmu.as_ref()) {
            Ok(encoding) => selection.events.push(Event::new(name, label, ring, Origin::Hardware(encoding))),
            Err(reason) => selection.absent.push(Absent::new(name, reason)),
        }
    }
    if table.is_fallback() && processor.pmu.is_some() {
        selection.notes.push(reason::unknown_model(&processor.identity));
    }
    selection
}

/// The precomputed [`BRANCH_EVENTS`], if `processor` counts both.
pub fn branch_events(processor: &Processor, ring: Ring) -> Option<Vec<Event>> {
    let events = BRANCH_EVENTS.iter().zip(BRANCH_LABELS).zip(&Builtin::of(&processor.identity).branches);
    let event = |((name, label), event): ((&&str, _), &DefaultEvent)| {
        Some(Event::new(name, label, ring, Origin::Hardware(event.encoding(processor.pmu.as_ref()).ok()?)))
    };
    events.map(event).collect()
}
