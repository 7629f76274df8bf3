//! The names of libpfm4, PAPI and LIKWID. Each counts what its owner programs for it.
//!
//! Most are the vendor's names with other punctuation. The files of `events/spellings/` have the rest.

mod libpfm4;
pub mod likwid;
mod lists;
mod papi;

pub(super) use self::libpfm4::perfs_name;
use self::lists::{LIBPFM4, LIKWID, List};
use super::bits::{ANY_THREAD, EDGE, INVERT};
use super::format::Definition;
use super::syntax::{self, Spec};
use super::table::Table;
use super::unknown::{self, Unresolved};
use super::values::Numbers;
use crate::error::Error;
use crate::event::Encoding;
use crate::events::reason;
use crate::processor::Vendor;

type Attempt<T> = Result<T, Unresolved>;

/// An event in another tool's spelling.
pub(super) struct Borrowed {
    pub(super) definition: Definition,
    /// What its suffixes say.
    pub(super) spec: Spec,
    /// Says so if the vendor has the same name for another code.
    pub(super) note: Option<String>,
}

impl Table {
    /// What `text` stands for, if it is not a name of this table's but another tool's.
    pub(super) fn borrowed(&self, text: &str) -> Attempt<Option<Borrowed>> {
        let parts = Vec::from_iter(text.split(':').map(str::trim));
        let is_own = |text: &str| syntax::parse(text).map(|it| it.name.is_none_or(|name| self.has(&name)));
        let goes_on =
            |next: &&str| likwid::is_counter(next) || self.libpfm4_name(&parts[..2].join(":")).is_some();
        let starts_as_own = is_own(parts[0]).unwrap_or(true) && !parts.get(1).is_some_and(goes_on);
        if text.contains('/') || starts_as_own || is_own(text).unwrap_or(false) {
            return Ok(None);
        } else if parts.get(1).is_some_and(|counter| likwid::is_counter(counter)) {
            return self.likwid_event(text, parts[0], parts[1], &parts[2..]).map(Some);
        } else if let Some(preset) = self.papi_preset(text, &parts)? {
            return Ok(Some(preset));
        }
        let Some(likwids) = self.likwid_name(parts[0]) else { return self.libpfm4_event(text, text) };
        let suffixes = syntax::parse_modifiers(text, "", &parts[1..], false);
        match (self.libpfm4_name(parts[0]).filter(|_| suffixes.is_ok()), suffixes) {
            (Some(other), _) if self.code_of(&other) != self.code_of(&likwids) => {
                let [libpfm4s, likwids] = [&other, &likwids].map(|it| self.code_of(it).config);
                let (name, pmu) = (parts[0], LIBPFM4.pmu_of(self.base).unwrap_or_default());
                let cause = format!("libpfm4 reads `{name}` as r{libpfm4s:x}, and LIKWID as r{likwids:x}");
                Err(Error::invalid(cause).with_cure(format!("{pmu}{name} or {name}:PMC0")).into())
            }
            (None, Ok(_)) => self.likwid_event(text, parts[0], "PMC0", &parts[1..]).map(Some),
            _ => self.libpfm4_event(text, text),
        }
    }

    /// The first of `names` that this table has.
    fn own(&self, names: &[&str]) -> Option<Definition> {
        names.iter().find_map(|name| Some(self.events.get(name)?.1.clone()))
    }

    /// The event that `list` gives `name` on this processor.
    fn listed(&self, list: &List, name: &str) -> Option<Definition> {
        let mut numbers = list.get(self.base, name)?.split(' ').map(|hex| u64::from_str_radix(hex, 16).ok());
        Some(self.event_with(Encoding { config: numbers.next()??, extra: numbers.next().flatten() }))
    }

    /// The event with this code. On Intel, event 0 with unit mask `n + 1` is fixed counter `n`.
    fn event_with(&self, Encoding { config, extra }: Encoding) -> Definition {
        let [event, umask, _, cmask, high, ..] = config.to_le_bytes();
        let has = |bit: u64| config & bit != 0;
        let any_thread = has(ANY_THREAD);
        if event == 0 && umask > 0 && self.processor.identity.vendor == Vendor::Intel {
            return Definition { fixed: Some(umask - 1), any_thread, ..Definition::default() };
        }
        let basic = ["instructions", "cycles"].into_iter().filter_map(|name| self.events.get(name));
        let fixed = basic.filter(|(_, it)| it.config(0) == Some(config)).find_map(|(_, it)| it.fixed);
        Definition {
            event: Numbers(vec![u64::from(event) | u64::from(high) << 8]),
            umask: Numbers(vec![umask.into()]),
            cmask,
            edge: has(EDGE),
            invert: has(INVERT),
            any_thread,
            msr_value: Numbers(Vec::from_iter(extra)),
            fixed,
            ..Definition::default()
        }
    }

    fn code_of(&self, event: &Definition) -> Encoding {
        let on_fixed = || {
            let pseudo = event.fixed.map_or(0, crate::events::builtin::pseudo_code) | event.modifiers();
            self.general_form(event).unwrap_or(pseudo)
        };
        Encoding {
            config: event.config(0).unwrap_or_else(on_fixed),
            extra: event.msr_value.0.first().copied(),
        }
    }

    /// `definition` with the `suffixes` of `text`. `vendors` is the vendor's name that looks the same.
    fn borrow(
        &self,
        text: &str,
        definition: Definition,
        suffixes: &[&str],
        vendors: Option<&str>,
    ) -> Attempt<Borrowed> {
        // The other tools set the bits for inverting and for edges even with no counter mask.
        let spec = Spec { qualifies_cmask: false, ..syntax::parse_modifiers(text, "", suffixes, false)? };
        let code = self.code_of(&definition);
        let vendors =
            vendors.and_then(|name| self.events.get(name)).filter(|(_, it)| self.code_of(it) != code);
        let note = vendors
            .map(|(name, _)| format!("{text}: its owner gives it another code than the vendor gives {name}"));
        Ok(Borrowed { definition, spec, note })
    }

    /// The error for a name that none of the lists has here. `dotted` is how the vendor would write it.
    fn not_borrowed(&self, name: &str, dotted: &str) -> Unresolved {
        let owner = [("libpfm4", &LIBPFM4), ("LIKWID", &LIKWID)].into_iter().find(|(_, list)| list.has(name));
        match owner {
            Some(_) if self.pmu().is_none() => Unresolved::Absent(reason::no_pmu()),
            Some((owner, _)) => {
                let cause = format!("{owner} has that name only on other processors");
                Unresolved::Absent(
                    reason::uncountable(cause).with_cure("`rawpmc list PATTERN` searches the events"),
                )
            }
            None => unknown::event(self, dotted),
        }
    }
}
