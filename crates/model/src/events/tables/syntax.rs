//! The text of an event: `NAME`, `r3f24` or `cpu/event=0x24,umask=0x3f/`, then suffixes.

use super::bits::{ANY_THREAD, CMASK, EDGE, EQUAL, HIGH_EVENT, INVERT, UMASK2, selector};
use super::values::number;
use crate::error::{Error, Result};
use crate::event::Ring;
use crate::processor::CoreKind;

const SUFFIXES: &str = "the suffixes are :u, :k, :c=N, :i and :e";
const TERMS: &str = "event, umask, cmask, edge, inv, any, eq, config, offcore_rsp, frontend or name";
/// perf's modifiers other than those for the rings. perf tells them apart by letter case.
const PERFS_MODIFIERS: [(char, &str); 12] = [
    ('h', "the hypervisor's ring"),
    ('I', "not while idle"),
    ('G', "in guests only"),
    ('H', "on the host only"),
    ('p', "precise samples"),
    ('P', "the most precise samples"),
    ('S', "read the count with each sample"),
    ('D', "pinned"),
    ('W', "a weak group"),
    ('e', "exclusive"),
    ('b', "count through BPF"),
    ('R', "retirement latency"),
];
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
}

/// The entries of a comma-separated list. Commas between slashes belong to their event.
pub fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut between_slashes = false;
    let is_separator = move |character| {
        between_slashes ^= character == '/';
        matches!(character, ',' | '\n') && !between_slashes
    };
    list.split(is_separator).map(str::trim).filter(|entry| !entry.is_empty())
}

/// Whether a user can type `name` in a list of events.
pub fn is_valid_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(crate::expr::is_name_character)
}

/// Reads one event.
pub fn parse(text: &str) -> Result<Spec> {
    let mut spec = Spec::default();
    spec.read(text.trim())
        .map_err(|(cause, cure)| Error::invalid(format!("in the event `{text}`, {cause}")).with_cure(cure))?;
    Ok(spec)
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

    fn read(&mut self, text: &str) -> Step {
        let Some((pmu, rest)) = text.split_once('/') else {
            // Some of Intel's names hold colons themselves.
            let is_name = |part: &&str| part.split_once('=').is_some_and(|(key, _)| is_name_key(key));
            let parts: Vec<_> = text.split(':').collect();
            let (base, suffixes) = parts.split_at(1 + parts[1..].iter().copied().take_while(is_name).count());
            self.base(base.join(":").trim())?;
            return self.suffixes(suffixes);
        };
        self.kind = match pmu.trim().to_ascii_lowercase().as_str() {
            "cpu" => None,
            "cpu_core" => Some(CoreKind::Core),
            "cpu_atom" => Some(CoreKind::Atom),
            "cpu_lowpower" => Some(CoreKind::LowPower),
            _ => {
                return fault(
                    format!("`{pmu}` is not the PMU of a core"),
                    "cpu/, cpu_core/ or cpu_atom/; `rawpmc run` counts other PMUs",
                );
            }
        };
        let Some((terms, suffixes)) = rest.split_once('/') else {
            return fault("the closing slash is missing", "cpu/event=0x24,umask=0x3f/");
        };
        terms
            .split(',')
            .filter(|term| !term.trim().is_empty())
            .try_for_each(|term| self.term(term.trim()))?;
        if self.name.is_none() && self.mask & 0xff == 0 {
            return fault("the event code is missing", "cpu/event=0x24,umask=0x3f/");
        }
        let suffixes = suffixes.strip_prefix(':').unwrap_or(suffixes);
        self.suffixes(&Vec::from_iter(suffixes.split_terminator(':')))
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
            _ if !term.contains('=') => self.base(term),
            "event" => self.set(&key, 0xff | HIGH_EVENT, selector(value(0xfff)?, 0)),
            "umask" => self.set(&key, 0xff00 | UMASK2, selector(0, value(0xffff)?)),
            "config" => self.config(value(u64::MAX)?),
            "offcore_rsp" | "frontend" | "ldlat" | "config1" => {
                let before = self.extra.replace(value(u64::MAX)?);
                before.map_or(Ok(()), |_| fault("the second register is given twice", "give it once"))
            }
            "name" if text.trim().is_empty() => fault("the name is empty", "name=mine"),
            "name" => {
                self.label = Some(text.trim().into());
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
            return fault("the code holds ring, interrupt or enable bits", cure);
        }
        let cmask = if config & CMASK == 0 { 0 } else { CMASK };
        self.set("the code", code | cmask | config, config)
    }

    fn suffixes(&mut self, suffixes: &[&str]) -> Step {
        // perf has no `:c=`. In an event that has it, `:e` and `:I` therefore mean edge and invert.
        let may_be_perfs = !suffixes.iter().any(|suffix| cmask_of(suffix).is_some());
        suffixes.iter().try_for_each(|suffix| match cmask_of(suffix) {
            Some(cmask) => self.term(&format!("cmask={cmask}")),
            None => self.letters(suffix.trim(), may_be_perfs),
        })
    }

    fn letters(&mut self, suffix: &str, may_be_perfs: bool) -> Step {
        let is_ours = |letter: char| "ukie".contains(letter.to_ascii_lowercase());
        let perfs = |letter| PERFS_MODIFIERS.iter().find(|(known, _)| *known == letter);
        if suffix.is_empty() || !suffix.chars().all(|letter| is_ours(letter) || perfs(letter).is_some()) {
            return fault(format!("`:{suffix}` is not a suffix"), SUFFIXES);
        }
        let mut foreign = suffix.chars().filter(|&letter| may_be_perfs || !is_ours(letter));
        if let Some((letter, meaning)) = foreign.find_map(perfs) {
            return fault(
                format!("`:{letter}` is perf's modifier for \"{meaning}\", which rawpmc does not have"),
                "leave it out; to invert or detect edges, write :c=N:i or :c=N:e, or the terms inv or edge",
            );
        }
        suffix.to_ascii_lowercase().chars().try_for_each(|letter| match letter {
            'u' | 'k' => {
                let ring = if letter == 'u' { Ring::User } else { Ring::Kernel };
                self.ring =
                    Some(if self.ring.is_some_and(|before| before != ring) { Ring::All } else { ring });
                Ok(())
            }
            _ => {
                self.qualifies_cmask = true;
                self.term(if letter == 'i' { "inv" } else { "edge" })
            }
        })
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

fn cmask_of(suffix: &str) -> Option<&str> {
    suffix.trim().strip_prefix(['c', 'C'])?.strip_prefix('=')
}
