//! From the text of one event to what it counts.

use super::format::{ANY_THREAD, CMASK, Definition, EDGE, INVERT};
use super::needs::Needs;
use super::syntax::{self, Spec};
use super::table::Table;
use super::unknown::{self, Unresolved};
use super::values::Numbers;
use crate::error::{Error, Result};
use crate::event::{Event, Origin, Ring, Software};
use crate::events::reason;
use crate::names::{TIME, TSC};
use crate::processor::{CoreKind, Vendor};
use crate::reason::{Code, Reason};

/// An event that this CPU can count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    /// What it counts.
    pub event: Event,
    /// `None` for a software event.
    pub needs: Option<Needs>,
    /// The vendor's names for its errata.
    pub errata: Option<String>,
    /// Errata and other reasons for care, as sentences.
    pub notes: Vec<String>,
}

impl Table {
    /// Resolves one event; `ring` holds unless it has a suffix.
    pub fn resolve(&self, text: &str, ring: Ring) -> Result<Resolved> {
        self.try_resolve(text, ring).map_err(|refusal| match refusal {
            Unresolved::Absent(reason) => self.unavailable(text, &reason),
            Unresolved::Error(error) => error,
        })
    }

    /// The event `name`, or the reason why it cannot be counted.
    pub fn availability(&self, name: &str) -> std::result::Result<Resolved, String> {
        self.try_resolve(name, Ring::default()).map_err(|refusal| match refusal {
            Unresolved::Absent(reason) => self.no_table_behind(&reason).unwrap_or_else(|| reason.to_string()),
            Unresolved::Error(error) => error.reason().to_string(),
        })
    }

    /// Says that there is no table, if that is why an event is not known.
    fn no_table_behind(&self, reason: &Reason) -> Option<String> {
        (self.is_fallback && reason.code == Code::NoSuchEvent)
            .then(|| reason::unknown_model(&self.processor.identity))
    }

    pub(super) fn unavailable(&self, name: &str, reason: &Reason) -> Error {
        if let Some(reason) = self.no_table_behind(reason) {
            return Error::unavailable(format!("`{name}` cannot be counted: {reason}"))
                .with_cure("`rawpmc list` shows what can");
        }
        match self.pmu() {
            Some(_) => {
                Error::unavailable(format!("`{name}` cannot be counted on {}: {}", self.name, reason.cause))
                    .with_cure(reason.cure.as_deref().unwrap_or("`rawpmc list` shows what can"))
                    .with_code(reason.code)
            }
            None => Error::unavailable(format!("`{name}` cannot be counted: {}", reason::no_pmu()))
                .with_code(Code::NoPmu)
                .with_cure("rawpmc doctor"),
        }
    }

    pub(super) fn try_resolve(&self, text: &str, ring: Ring) -> std::result::Result<Resolved, Unresolved> {
        let spec = syntax::parse(text).map_err(Unresolved::Error)?;
        let label = spec.label.clone();
        let mut resolved = self.resolve_spec(text, spec, ring)?;
        if let Some(label) = label {
            if self.means_another(&label, &resolved.event) {
                return Err(Unresolved::Error(name_is_taken(text, &label)));
            }
            resolved.event.label = label;
        }
        Ok(resolved)
    }

    /// Whether a row called `label` would be taken for something other than `event`.
    fn means_another(&self, label: &str, event: &Event) -> bool {
        let is_it = |name: &str| name.eq_ignore_ascii_case(label);
        let portable = self.portable.iter().map(|(name, portable)| (name.into(), portable.label.clone()));
        let software = Software::ALL.map(Software::event).map(|event| (event.name, event.label));
        let common = portable.chain(software).find(|(name, words)| is_it(name) || is_it(words));
        let listed = self.events.get(self.canonical(label)).map(|(name, _)| name);
        let alias = self.aliases.get(label).map(|(name, _)| name);
        let generic = self.generic_name(label);
        match generic.as_deref().or(common.as_ref().map(|(name, _)| &name[..])).or(listed).or(alias) {
            Some(name) => !self.try_resolve(name, event.ring).is_ok_and(|it| it.event.source == event.source),
            None => [TIME, TSC].into_iter().any(is_it) || self.metrics.get(label).is_some(),
        }
    }

    fn resolve_spec(
        &self,
        text: &str,
        mut spec: Spec,
        ring: Ring,
    ) -> std::result::Result<Resolved, Unresolved> {
        let raw = self.raw_definition(&mut spec);
        let name = spec.name.as_deref().map(|name| self.canonical(name));
        let is_named =
            |software: &Software| name.is_some_and(|name| name.eq_ignore_ascii_case(software.name()));
        if let Some(software) = Software::ALL.into_iter().find(is_named) {
            return software_event(software, text, &spec).map_err(Unresolved::Error);
        }

        let (name, definition) = name.map_or(Ok((text, &raw)), |name| self.definition(name))?;
        let pmu = self.pmu().ok_or_else(|| Unresolved::Absent(reason::no_pmu()))?;
        if spec.kind.is_some_and(|kind| kind != self.processor.identity.kind.unwrap_or(CoreKind::Core)) {
            return Err(Unresolved::Absent(reason::uncountable("it is for another kind of core")));
        }
        let needs = self.needs(pmu, definition, &spec).map_err(Unresolved::Absent)?;
        let has_no_cmask = needs.encoding().config & CMASK == 0;
        if spec.qualifies_cmask && has_no_cmask {
            return Err(Unresolved::Error(syntax::no_counter_mask(text)));
        }
        if self.is_filtered(&needs) {
            return Err(Unresolved::Absent(reason::filtered()));
        }
        let event = Event {
            name: text.into(),
            label: self.label(text, name, definition, &spec),
            ring: spec.ring.unwrap_or(ring),
            source: Origin::Hardware(needs.encoding()),
        };
        let errata = self.errata(definition, &needs);
        let mut notes = self.warnings(text, errata.as_deref(), &needs);
        if has_no_cmask && spec.bits & (EDGE | INVERT) != 0 {
            notes.push(format!("{text}: on most cores, `edge` and `inv` work only with a counter mask"));
        }
        Ok(Resolved { event, needs: Some(needs), errata, notes })
    }

    /// The definition that a raw form starts from. On Intel,
    /// event 0 with unit mask `n + 1` is perf's name for fixed counter `n`.
    fn raw_definition(&self, spec: &mut Spec) -> Definition {
        let code = spec.bits & !ANY_THREAD;
        let is_pseudo =
            spec.name.is_none() && self.processor.identity.vendor == Vendor::Intel && code & 0xff == 0;
        match u8::try_from(code >> 8) {
            Ok(umask @ 1..=16) if is_pseudo => {
                (spec.mask, spec.bits) = (spec.mask & ANY_THREAD, spec.bits & ANY_THREAD);
                Definition { fixed: Some(umask - 1), ..Definition::default() }
            }
            _ => Definition { event: Numbers(vec![0]), ..Definition::default() },
        }
    }

    fn canonical<'a>(&'a self, name: &'a str) -> &'a str {
        self.aliases.get(name).filter(|_| self.events.get(name).is_none()).map_or(name, |(_, target)| target)
    }

    fn definition<'a>(&'a self, name: &str) -> std::result::Result<(&'a str, &'a Definition), Unresolved> {
        if let Some(generic) = self.generic_name(name) {
            return self.perf.get(&generic).ok_or_else(|| unknown::generic_event(self, &generic));
        }
        // Linux respells Intel's `OFFCORE_RESPONSE:request=A:response=B` with dots.
        let dotted = || name.to_ascii_lowercase().replace(":request=", ".").replace(":response=", ".");
        let Some((name, event)) = self.events.get(name).or_else(|| self.events.get(&dotted())) else {
            return Err(unknown::event(self, name));
        };
        let is_listed =
            |other: &str| self.events.get(other).is_some_and(|(_, it)| it.config(0) == event.config(0));
        match event.only_as.as_deref().filter(|other| !is_listed(other)) {
            Some(other) => Err(Unresolved::Absent(reason::uncountable(format!(
                "its code means {other} elsewhere, but not on this core"
            )))),
            None => Ok((name, event)),
        }
    }

    /// The event's label. A table's label describes the unmodified event, so a modified one is labelled with
    /// its own text.
    fn label(&self, text: &str, name: &str, definition: &Definition, spec: &Spec) -> String {
        let portable = match self.generic_name(name) {
            Some(generic) => self.portable_equal_to(&generic).and_then(|name| self.portable(name)),
            None => self.portable(name),
        };
        let own = definition.label.as_ref().or(portable.map(|portable| &portable.label));
        let is_plain = spec.mask == 0 && spec.extra.is_none();
        match (own.filter(|_| is_plain), spec.ring) {
            (Some(label), None) => label.clone(),
            (Some(label), Some(ring)) => format!("{label} ({ring})"),
            (None, _) => text.into(),
        }
    }

    fn errata(&self, definition: &Definition, needs: &Needs) -> Option<String> {
        let is_vendors = definition.counters.is_some() || needs.fixed.is_some();
        let vendor_entry = || self.vendor_entry(needs.encoding().config)?.errata.clone();
        if is_vendors { definition.errata.clone() } else { definition.errata.clone().or_else(vendor_entry) }
    }

    fn warnings(&self, text: &str, errata: Option<&str>, needs: &Needs) -> Vec<String> {
        let config = needs.encoding().config;
        let errata = errata.map(|errata| format!("the vendor lists errata for it: {errata}"));
        let leak = "with SMT on, it leaks into the sibling CPU's counter of the same number";
        let ruled = self.rules_for(config).filter_map(|rule| rule.note.clone());
        let notes = errata.into_iter().chain(needs.leaks.then(|| leak.into())).chain(ruled);
        notes.map(|note| format!("{text}: {note}")).collect()
    }
}

pub(super) fn name_is_taken(text: &str, label: &str) -> Error {
    Error::invalid(format!("in the event `{text}`, `{label}` is already the name of something else"))
        .with_cure("another name after name=")
}

fn software_event(software: Software, text: &str, spec: &Spec) -> Result<Resolved> {
    if spec.mask != 0 || spec.extra.is_some() || spec.ring.is_some() {
        return Err(Error::invalid(format!("`{text}` is counted by the kernel, and takes no suffix"))
            .with_cure(software.name()));
    }
    Ok(Resolved {
        event: Event { name: text.into(), ..software.event() },
        needs: None,
        errata: None,
        notes: Vec::new(),
    })
}
