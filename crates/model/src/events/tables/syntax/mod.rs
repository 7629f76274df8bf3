//! The text of an event: `NAME`, `r3f24`, `cpu/event=0x24,umask=0x3f/` or `NAME/cmask=1/`, then suffixes.

mod list;
mod suffixes;

pub use self::list::{Entry, events, split};
use super::bits::{ANY_THREAD, CMASK, EDGE, EQUAL, HIGH_EVENT, INVERT, UMASK2, selector};
use super::values::number;
use crate::error::{Error, Result};
use crate::event::Ring;
use crate::processor::CoreKind;

const TERMS: &str = "event, umask, cmask, edge, inv, any, eq, config, offcore_rsp, frontend or name";
/// The terms of perf's that only sampling uses.
const SAMPLING_TERMS: [&str; 16] = [
    "period",
    "freq",
    "time",
    "branch_type",
    "call-graph",
    "stack-size",
    "max-stack",
    "nr",
    "inherit",
    "no-inherit",
    "overwrite",
    "no-overwrite",
    "aux-output",
    "aux-action",
    "aux-sample-size",
    "metric-id",
];
/// How the names of the PMUs outside the cores begin.
const OTHER_PMUS: [&str; 5] = ["uncore", "amd_", "cstate_", "power", "msr"];
/// USR, OS, INT and EN, which are not part of an event.
const CONTROL_BITS: u64 = 0x53_0000;

/// One event as it was typed, before it is looked up in a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spec {
    /// The table's event that it starts from; `None` for a raw form.
    pub name: Option<String>,
    /// The bits of the selector that it sets or clears.
    pub mask: u64,
    /// Their values.
    pub bits: u64,
    /// The value for the second register.
    pub extra: Option<u64>,
    /// From `:u` and `:k`.
    pub ring: Option<Ring>,
    /// Whether it has `:i` or `:e`, which mean something only with a counter mask.
    pub qualifies_cmask: bool,
    /// From `cpu_core/` or `cpu_atom/`.
    pub kind: Option<CoreKind>,
    /// From `name=`.
    pub label: Option<String>,
    /// From `:G`.
    pub in_guests: bool,
    /// From `:H`.
    pub in_host: bool,
    /// For each term or suffix that has no effect here, a clause that says why.
    pub ignored: Vec<String>,
}

/// Whether a user can type `name` in a list of events.
pub fn is_valid_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(crate::expr::is_name_character)
}

/// Reads one event.
pub fn parse(text: &str) -> Result<Spec> {
    Spec::by(text, |spec| spec.read(text.trim()))
}

/// Reads only the `terms` and the `suffixes` of the event `text`, whose name is not a table's.
pub(super) fn parse_modifiers(text: &str, terms: &str, suffixes: &[&str], is_perfs: bool) -> Result<Spec> {
    Spec::by(text, |spec| spec.terms(terms).and_then(|()| spec.suffixes(suffixes, Some(is_perfs))))
}

/// If `name` is the PMU of cores, the kind that it is for, which for `cpu` is none.
pub(crate) fn core_pmu(name: &str) -> Option<Option<CoreKind>> {
    match name.trim().to_ascii_lowercase().as_str() {
        "cpu" => Some(None),
        "cpu_core" => Some(Some(CoreKind::Core)),
        "cpu_atom" => Some(Some(CoreKind::Atom)),
        "cpu_lowpower" => Some(Some(CoreKind::LowPower)),
        _ => None,
    }
}

/// The text before the slashes, between them and after them. A name in quotes may hold a slash.
pub(super) fn around_slashes(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once('/')?;
    let (terms, after) = rest.rsplit_once('/')?;
    Some((before.trim(), terms, after.strip_prefix(':').unwrap_or(after)))
}

/// For an event that has `:i` or `:e`, and turns out to have no counter mask.
pub(super) fn no_counter_mask(text: &str) -> Error {
    Error::invalid(format!("in the event `{text}`, :i and :e qualify a counter mask, and there is none"))
        .with_cure("add :c=1")
}

/// An error is the cause and the cure.
type Step = std::result::Result<(), (String, String)>;

fn fault(cause: impl Into<String>, cure: impl Into<String>) -> Step {
    Err((cause.into(), cure.into()))
}

impl Spec {
    /// `config`, with the fields that were given replaced.
    pub(super) fn modify(&self, config: u64) -> u64 {
        config & !self.mask | self.bits
    }

    /// Whether it changes what its event counts, other than by the ring.
    pub(super) fn is_modified(&self) -> bool {
        self.mask != 0 || self.extra.is_some() || self.in_guests != self.in_host
    }

    /// A sentence for each part of the event `text` that is ignored.
    pub(super) fn notes(&self, text: &str) -> impl Iterator<Item = String> {
        self.ignored.iter().map(move |clause| format!("{text}: {clause}"))
    }

    fn by(text: &str, read: impl FnOnce(&mut Self) -> Step) -> Result<Self> {
        let mut spec = Self::default();
        read(&mut spec).map_err(|(cause, cure)| {
            Error::invalid(format!("in the event `{text}`, {cause}")).with_cure(cure)
        })?;
        Ok(spec)
    }

    fn ignore(&mut self, part: &str, why: &str) {
        let clause = format!("`{part}` is ignored: {why}");
        self.ignored.extend((!self.ignored.contains(&clause)).then_some(clause));
    }

    fn read(&mut self, text: &str) -> Step {
        if !text.contains('/') {
            // Some of Intel's names hold colons themselves.
            let is_name = |part: &&str| part.split_once('=').is_some_and(|(key, _)| is_name_key(key));
            let parts: Vec<_> = text.split(':').collect();
            let (base, suffixes) = parts.split_at(1 + parts[1..].iter().copied().take_while(is_name).count());
            self.base(base.join(":").trim())?;
            // libpfm4 knows the vendors' names too, and only those hold a dot or an underscore.
            let is_vendors = self.name.as_ref().is_some_and(|name| name.contains(['.', '_']));
            return self.suffixes(suffixes, (!is_vendors).then_some(true));
        }
        let Some((before, terms, suffixes)) = around_slashes(text) else {
            return fault("the closing slash is missing", "cpu/event=0x24,umask=0x3f/");
        };
        match core_pmu(before) {
            Some(kind) => {
                self.kind = kind;
                self.terms(terms)?;
            }
            None => {
                // `NAME/terms/` only modifies its event. Terms that choose one belong to a PMU.
                let outcome = self.terms(terms);
                let chooses = self.name.is_some() || self.mask & 0xff != 0;
                if chooses
                    || before.contains('*')
                    || OTHER_PMUS.iter().any(|pmu| before.to_ascii_lowercase().starts_with(pmu))
                {
                    return fault(
                        format!("`{before}` is not the PMU of a core"),
                        "cpu/, cpu_core/ or cpu_atom/; `rawpmc run` counts other PMUs",
                    );
                }
                outcome.and_then(|()| self.base(before))?;
            }
        }
        if self.name.is_none() && self.mask & 0xff == 0 {
            return fault("the event code is missing", "cpu/event=0x24,umask=0x3f/");
        }
        self.suffixes(&Vec::from_iter(suffixes.split_terminator(':')), Some(true))
    }

    fn terms(&mut self, terms: &str) -> Step {
        let mut in_quotes = false;
        let is_separator = |character| {
            in_quotes ^= character == '\'';
            character == ',' && !in_quotes
        };
        terms.split(is_separator).map(str::trim).filter(|it| !it.is_empty()).try_for_each(|it| self.term(it))
    }

    fn base(&mut self, word: &str) -> Step {
        let digits = word.strip_prefix(['r', 'R']).map(|hex| hex.strip_prefix("0x").unwrap_or(hex));
        match digits.filter(|hex| !hex.is_empty() && hex.bytes().all(|digit| digit.is_ascii_hexdigit())) {
            Some(digits) => match u64::from_str_radix(digits, 16) {
                Ok(config) => self.config(config),
                Err(_) => fault("the code has more than 64 bits", "a code such as r3f24"),
            },
            None if is_valid_name(word) && self.name.is_none() => {
                self.name = Some(word.into());
                Ok(())
            }
            None => fault(
                format!("`{word}` is not a name"),
                "separate events with commas; `rawpmc list` names them",
            ),
        }
    }

    fn term(&mut self, term: &str) -> Step {
        let (key, text) = term.split_once('=').unwrap_or((term, "1"));
        let key = key.trim().to_ascii_lowercase();
        let value = |most: u64| {
            let cause = || format!("`{key}` takes a number up to {most:#x}, not `{text}`");
            number(text)
                .filter(|&value| value <= most)
                .ok_or_else(|| (cause(), "decimal, or hex after 0x".into()))
        };
        match key.as_str() {
            "edge" => self.set(&key, EDGE, value(1)? * EDGE),
            "inv" => self.set(&key, INVERT, value(1)? * INVERT),
            "any" => self.set(&key, ANY_THREAD, value(1)? * ANY_THREAD),
            "eq" => self.set(&key, EQUAL, value(1)? * EQUAL),
            "cmask" => self.set(&key, CMASK, value(0xff)? << 24),
            "in_tx" | "in_tx_cp" | "pc" | "config1" | "config2" if number(text) == Some(0) => Ok(()),
            "in_tx" | "in_tx_cp" => {
                fault("rawpmc cannot keep a counter to TSX transactions", "leave that out")
            }
            "percore" => {
                self.ignore(term, "it adds SMT siblings up, as `run --per-core` does");
                Ok(())
            }
            _ if SAMPLING_TERMS.contains(&&key[..]) => {
                self.ignore(term, "only sampling uses it");
                Ok(())
            }
            _ if !term.contains('=') => self.base(term),
            "event" => self.set(&key, 0xff | HIGH_EVENT, selector(value(0xfff)?, 0)),
            "umask" => self.set(&key, 0xff00 | UMASK2, selector(0, value(0xffff)?)),
            "config" => self.config(value(u64::MAX)?),
            "offcore_rsp" | "frontend" | "ldlat" | "config1" => {
                let before = self.extra.replace(value(u64::MAX)?);
                before.map_or(Ok(()), |_| fault("the second register is given twice", "give it once"))
            }
            "name" if text.trim_matches([' ', '\'']).is_empty() => fault("the name is empty", "name=mine"),
            "name" => {
                self.label = Some(text.trim().trim_matches('\'').into());
                Ok(())
            }
            _ => fault(format!("`{key}` is not a term"), TERMS),
        }
    }

    fn config(&mut self, config: u64) -> Step {
        let code = 0xffff | HIGH_EVENT | UMASK2;
        let stray = config & !(code | EDGE | ANY_THREAD | INVERT | CMASK | EQUAL);
        if stray & !CONTROL_BITS != 0 {
            return fault(format!("bits {stray:#x} select nothing that can be counted"), "leave them out");
        }
        if stray != 0 {
            let cure = format!("r{:x}, with :u or :k for the ring", config & !stray);
            return fault("the code holds ring or enable bits, which libpfm4 obeys and perf drops", cure);
        }
        let cmask = if config & CMASK == 0 { 0 } else { CMASK };
        self.set("the code", code | cmask | config, config)
    }

    fn set(&mut self, field: &str, mask: u64, bits: u64) -> Step {
        if (self.bits ^ bits) & self.mask & mask != 0 {
            return fault(format!("{field} is given two values"), "give it once");
        }
        self.mask |= mask;
        self.bits |= bits;
        Ok(())
    }
}

fn is_name_key(key: &str) -> bool {
    ["request", "response"].iter().any(|known| known.eq_ignore_ascii_case(key))
}
