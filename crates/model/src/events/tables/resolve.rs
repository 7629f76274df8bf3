//! From the text of one event to what it counts.

use super::format::{ANY_THREAD, CMASK, Definition, EDGE, INVERT};
use super::generic;
use super::kernel::{self, Uncounted};
use super::needs::{Alternative, Needs};
use super::other_tools::{Borrowed, perfs_name};
use super::syntax::{self, Spec};
use super::table::Table;
use super::unknown::{self, Unresolved};
use super::values::Numbers;
use crate::error::{Error, Result};
use crate::event::{Encoding, Event, Origin, Ring};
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
                .with_cure("rawpmc doctor; for instructions, `rawpmc run --simulate`"),
        }
    }

    pub(super) fn try_resolve(&self, text: &str, ring: Ring) -> std::result::Result<Resolved, Unresolved> {
        let respelt = perfs_name(text);
        let own = respelt.as_deref().unwrap_or(text);
        let (label, mut resolved) = if let Some(Uncounted { event, spec, notes }) = self.kernel_event(own)? {
            (spec.label, Resolved { event, needs: None, errata: None, notes })
        } else if let Some(Borrowed { definition, spec, note }) = self.borrowed(own)? {
            let mut resolved = self.on_a_counter(text, text.into(), &definition, &spec, ring)?;
            resolved.notes.extend(note);
            (None, resolved)
        } else {
            let spec = syntax::parse(own)?;
            (spec.label.clone(), self.resolve_spec(text, spec, ring)?)
        };
        resolved.event.name = text.into();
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
        let software = kernel::named().map(|event| (event.name, event.label));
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
        let pmu = self.pmu();
        let own_kind = self.processor.identity.kind;
        if let Some(kind) =
            spec.kind.filter(|&kind| pmu.is_some() && kind != own_kind.unwrap_or(CoreKind::Core))
        {
            return self.of_other_kind(text, kind, spec.ring.unwrap_or(ring));
        }
        let (name, definition) = name.map_or(Ok((text, &raw)), |name| self.definition(name))?;
        let mut resolved =
            self.on_a_counter(text, self.label(text, name, definition, &spec), definition, &spec, ring)?;
        if spec.name.as_deref() == Some("L2-misses") {
            resolved
                .notes
                .push(format!("{text}: this is the L2 cache; perf reads the name as LLC-load-misses"));
        }
        Ok(resolved)
    }

    /// The event `definition`, as `spec` modifies it.
    fn on_a_counter(
        &self,
        text: &str,
        label: String,
        definition: &Definition,
        spec: &Spec,
        ring: Ring,
    ) -> std::result::Result<Resolved, Unresolved> {
        let pmu = self.pmu().ok_or_else(|| Unresolved::Absent(reason::no_pmu()))?;
        let mut needs = self.needs(pmu, definition, spec).map_err(Unresolved::Absent)?;
        let has_no_cmask = needs.encoding().config & CMASK == 0;
        if spec.qualifies_cmask && has_no_cmask {
            return Err(Unresolved::Error(syntax::no_counter_mask(text)));
        }
        if self.is_filtered(&needs) {
            return Err(Unresolved::Absent(reason::filtered()));
        }
        let errata = self.errata(definition, &needs);
        let mut notes = self.warnings(text, errata.as_deref(), &needs);
        notes.extend(spec.notes(text));
        if spec.in_guests != spec.in_host {
            if !pmu.is_through_perf {
                let cause = "only perf tells guests from their host";
                return Err(Unresolved::Absent(
                    reason::uncountable(cause).with_cure("`rawpmc run` without -c"),
                ));
            }
            let only = if spec.in_guests { Encoding::GUESTS_ONLY } else { Encoding::HOST_ONLY };
            needs.choices.iter_mut().for_each(|choice| choice.config |= only);
        }
        let event = Event {
            name: text.into(),
            label,
            ring: spec.ring.unwrap_or(ring),
            source: Origin::Hardware(needs.encoding()),
        };
        if has_no_cmask && spec.bits & (EDGE | INVERT) != 0 {
            notes.push(format!("{text}: on most cores, `edge` and `inv` work only with a counter mask"));
        }
        Ok(Resolved { event, needs: Some(needs), errata, notes })
    }

    /// An event that names another kind of core. As in perf, it counts nothing while a thread runs on this one.
    fn of_other_kind(
        &self,
        text: &str,
        kind: CoreKind,
        ring: Ring,
    ) -> std::result::Result<Resolved, Unresolved> {
        let is_hybrid = self.processor.identity.kind.is_some() && self.has_sibling_table(kind);
        let Some(pmu) = self.pmu().filter(|pmu| pmu.is_through_perf && is_hybrid) else {
            return Err(Unresolved::Absent(reason::uncountable("it is for another kind of core")));
        };
        let encoding = Encoding::OF_OTHER_KIND;
        let choices = vec![Alternative { config: encoding.config, extra: None }];
        Ok(Resolved {
            event: Event::new(text, text, ring, Origin::Hardware(encoding)),
            needs: Some(Needs { general: pmu.general, choices, ..Needs::default() }),
            errata: None,
            notes: Vec::new(),
        })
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

    pub(super) fn canonical<'a>(&'a self, name: &'a str) -> &'a str {
        let alias =
            self.aliases.get(name).map(|(_, target)| &target[..]).or_else(|| generic::tsx_event(name));
        alias.filter(|_| self.events.get(name).is_none()).unwrap_or(name)
    }

    /// Whether `name` is one of this table's, whether or not this CPU can count it.
    pub(super) fn has(&self, name: &str) -> bool {
        let name = self.canonical(name);
        self.events.get(name).is_some()
            || self.portable(name).is_some()
            || self.generic_name(name).is_some()
            || name.contains(':')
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
        // On a hybrid, the kind of core is part of what it counts.
        let is_plain = !spec.is_modified() && spec.kind.and(self.processor.identity.kind).is_none();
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
