//! The index of built-in tables, and the default events that the build script took from each.

use super::model::Models;
use super::reason;
use crate::event::{Absent, Encoding, Event, Ring, Selection, Source};
use crate::processor::{Identity, Pmu, Processor, Vendor};
use crate::reason::Reason;

include!(concat!(env!("OUT_DIR"), "/index.rs"));

/// One line of `events/index.toml`. It holds no pointer, for which every program would need a relocation.
pub(super) struct Builtin {
    name: Span,
    models: Span,
    pmu_names: Span,
    /// An index into `DEFAULTS`.
    defaults: u8,
}

/// Words of `TEXT`, with spaces between them.
#[derive(Clone, Copy)]
struct Span(u16, u16);

impl Span {
    #[inline(never)]
    fn text(self) -> &'static str {
        &TEXT[self.0.into()..self.1.into()]
    }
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
        known
            .or_else(|| BUILTIN.iter().find(|table| table.name() == fallback))
            .expect("the index has fallbacks")
    }

    pub(super) fn name(&self) -> &'static str {
        self.name.text()
    }

    pub(super) fn models(&self) -> impl Iterator<Item = Models> {
        self.models.text().split_ascii_whitespace().filter_map(Models::parse)
    }

    pub(super) fn has_pmu_name(&self, name: &str) -> bool {
        self.pmu_names.text().split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(name))
    }

    pub(super) fn is_fallback(&self) -> bool {
        self.models.text().is_empty()
    }

    /// The kernel's name and CPUID must agree. A name that no table has, as a generic one, says nothing.
    fn fits(&self, identity: &Identity) -> bool {
        let agrees = |name| self.has_pmu_name(name) || !BUILTIN.iter().any(|table| table.has_pmu_name(name));
        self.models().any(|models| models.contains(identity))
            && identity.pmu_name.as_deref().is_none_or(agrees)
    }
}

impl DefaultEvent {
    /// `index` is its place in `DEFAULT_EVENTS`. Out of line, or the loop over those is unrolled.
    #[inline(never)]
    fn add_to(&self, selection: &mut Selection, index: usize, pmu: Option<&Pmu>, ring: Ring) {
        match self.encoding(pmu) {
            Ok(encoding) => {
                let source = Source::Hardware(encoding);
                selection.events.push(Event::new(DEFAULT_EVENTS[index], LABELS[index], ring, source));
            }
            Err(reason) => selection.absent.push(Absent::new(DEFAULT_EVENTS[index], reason)),
        }
    }

    fn encoding(&self, pmu: Option<&Pmu>) -> Result<Encoding, Reason> {
        let pmu = pmu.ok_or_else(reason::no_pmu)?;
        let config = self.config.or(self.fixed.map(pseudo_code));
        let config =
            config.ok_or_else(|| self.reason.map_or_else(reason::no_such_event, reason::uncountable))?;
        reason::unsupported(pmu, self.config.is_some(), self.fixed, self.architectural)
            .map_or(Ok(()), Err)?;
        let encoding = Encoding { config, extra: None };
        // The probe's work causes every default event.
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

/// The default events. Links no table and no TOML parser.
pub fn defaults(processor: &Processor, ring: Ring) -> Selection {
    let table = Builtin::of(&processor.identity);
    let mut selection = Selection::default();
    for (index, event) in DEFAULTS[usize::from(table.defaults)].iter().enumerate() {
        event.add_to(&mut selection, index, processor.pmu.as_ref(), ring);
    }
    if table.is_fallback() && processor.pmu.is_some() {
        selection.notes.push(reason::unknown_model(&processor.identity));
    }
    selection
}

/// The names of the built-in tables that belong to a model.
#[cfg(feature = "tables")]
pub fn table_names() -> impl Iterator<Item = &'static str> + Clone {
    BUILTIN.iter().filter(|table| !table.is_fallback()).map(Builtin::name)
}

/// The models of the built-in table `name`, separated by spaces.
#[cfg(feature = "tables")]
pub fn table_models(name: &str) -> &'static str {
    BUILTIN.iter().find(|table| table.name() == name).map_or("", |table| table.models.text())
}
