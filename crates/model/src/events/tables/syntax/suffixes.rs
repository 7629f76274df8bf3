//! What follows an event's name: perf's modifiers, libpfm4's `:c=1`, Intel's `:c1` and LIKWID's `:THRESHOLD=1`.

use super::{Spec, Step, fault};
use crate::event::Ring;
use crate::events::tables::values::number;

const SUFFIXES: &str = "the common suffixes are :u, :k, :c=N, :i and :e";
const PERFS_LETTERS: &str = "ukhIGHpPSDWebR";
/// These are words, although each of their letters is a modifier too.
const INTELS_RINGS: [&str; 2] = ["USER", "SUP"];

/// Each term, with the keys under which a suffix gives its value.
const KEYS: [(&str, &[&str]); 11] = [
    ("cmask", &["c", "cmask", "threshold"]),
    ("inv", &["i", "inv", "invert"]),
    ("edge", &["e", "edge", "edgedetect"]),
    ("any", &["t", "any", "amt", "anythread"]),
    ("eq", &["eq"]),
    ("umask", &["umask"]),
    ("offcore_rsp", &["ocr_msr_val", "offcore_rsp"]),
    ("ldlat", &["ldlat"]),
    ("in_tx", &["intx", "in_transaction"]),
    ("in_tx_cp", &["intxcp", "in_transaction_aborted"]),
    ("period", &["period", "freq", "precise", "sa"]),
];

/// Which of the rings the suffixes have switched on or off.
#[derive(Default)]
struct Rings {
    user: Option<bool>,
    kernel: Option<bool>,
    hypervisor: bool,
}

impl Spec {
    /// `is_perfs` says whether perf wrote the text before these suffixes. It is `None` if libpfm4 may have too.
    pub(super) fn suffixes(&mut self, suffixes: &[&str], is_perfs: Option<bool>) -> Step {
        let is_letters =
            |suffix: &&str| suffix.trim().chars().all(is_letter) && !INTELS_RINGS.contains(suffix);
        // perf has nothing but letters, so beside any other suffix `:e` and `:I` mean edge and invert.
        let is_perfs = if suffixes.iter().all(is_letters) { is_perfs } else { Some(false) };
        let mut rings = Rings::default();
        for suffix in suffixes.iter().map(|suffix| suffix.trim()) {
            match suffix.is_empty() || !is_letters(&suffix) {
                true => self.word(suffix, &mut rings)?,
                false => suffix.chars().try_for_each(|letter| self.letter(letter, is_perfs, &mut rings))?,
            }
        }
        // As in libpfm4, switching one ring off leaves the other on.
        let is_any_on = rings.user == Some(true) || rings.kernel == Some(true) || rings.hypervisor;
        self.ring = match (rings.user.unwrap_or(!is_any_on), rings.kernel.unwrap_or(!is_any_on)) {
            _ if rings.user.is_none() && rings.kernel.is_none() && !rings.hypervisor => None,
            (true, true) => Some(Ring::All),
            (true, false) => Some(Ring::User),
            (false, true) => Some(Ring::Kernel),
            (false, false) => {
                return fault("no ring is left to count in; x86 has none for a hypervisor", ":u, :k or :uk");
            }
        };
        Ok(())
    }

    fn letter(&mut self, letter: char, is_perfs: Option<bool>, rings: &mut Rings) -> Step {
        let (perfs, others) = match letter {
            'e' => ("an event that shares the PMU with no other", "edges"),
            _ => ("not counting while idle", "an inverted counter mask"),
        };
        match (letter, is_perfs) {
            ('u' | 'U', _) => rings.user = Some(true),
            ('k' | 'K', _) => rings.kernel = Some(true),
            ('h', _) => rings.hypervisor = true,
            ('G', _) => self.in_guests = true,
            ('H', _) => self.in_host = true,
            ('p' | 'P' | 'S', _) => self.ignore(&format!(":{letter}"), "only sampling uses it"),
            ('D' | 'W' | 'b', _) => self.ignore(&format!(":{letter}"), "rawpmc schedules the events itself"),
            ('R', _) => {
                return fault("`:R` asks for a retire latency, which only sampling gives", "leave it out");
            }
            ('e' | 'I', None) => {
                return fault(
                    format!("perf reads `:{letter}` as {perfs}, and libpfm4 as {others}"),
                    format!(
                        "for perf's meaning leave it out; for libpfm4's, write :{}=1",
                        letter.to_lowercase()
                    ),
                );
            }
            ('e' | 'I', Some(true)) => self.ignore(
                &format!(":{letter}"),
                &format!("to perf it is {perfs}, which changes no count; for {others}, add :c=N"),
            ),
            _ => {
                self.qualifies_cmask = true;
                self.term(if letter.eq_ignore_ascii_case(&'i') { "inv" } else { "edge" })?;
            }
        }
        Ok(())
    }

    /// A word, with a value after `=` or, as Intel writes it, right after the word.
    fn word(&mut self, suffix: &str, rings: &mut Rings) -> Step {
        let lower = suffix.to_ascii_lowercase();
        let joined = || lower.find(|it: char| it.is_ascii_digit()).map(|digit| lower.split_at(digit));
        let (key, value) = lower.split_once('=').or_else(joined).unwrap_or((&lower, ""));
        let is_on = match value {
            "" | "y" | "t" => Some(true),
            "n" | "f" => Some(false),
            _ => number(value).filter(|&value| value <= 1).map(|value| value == 1),
        };
        match (key, is_on) {
            // Intel's `:u0x3f` replaces the unit mask.
            ("u", _) if value.starts_with("0x") && !lower.contains('=') => {
                self.term(&format!("umask={value}"))?
            }
            ("u" | "user", Some(is_on)) => rings.user = Some(is_on),
            ("k" | "sup", Some(is_on)) => rings.kernel = Some(is_on),
            // LIKWID counts user mode always.
            ("kernel", Some(is_on)) => (rings.user, rings.kernel) = (Some(true), Some(is_on)),
            ("g" | "mg", Some(is_on)) => self.in_guests = is_on,
            ("mh", Some(is_on)) => self.in_host = is_on,
            ("h", Some(false)) => {}
            // libpfm4 has many a unit mask of this name, and only the term has a value.
            ("any", _) if value.is_empty() => return fault(format!("`:{suffix}` is not a suffix"), SUFFIXES),
            ("pinned" | "excl" | "perf_metrics", Some(_)) => {
                self.ignore(&format!(":{suffix}"), "rawpmc schedules the events itself");
            }
            ("percore", Some(_)) => self.term(key)?,
            _ => {
                let Some(&(term, _)) = KEYS.iter().find(|(_, keys)| keys.contains(&key)) else {
                    return fault(format!("`:{suffix}` is not a suffix"), SUFFIXES);
                };
                match (term, is_on) {
                    ("period", _) => self.ignore(&format!(":{suffix}"), "only sampling uses it"),
                    ("cmask" | "umask" | "offcore_rsp" | "ldlat", _) | (_, None) => {
                        self.term(&format!("{term}={value}"))?;
                    }
                    (_, Some(is_on)) => self.term(&format!("{term}={}", u8::from(is_on)))?,
                }
            }
        }
        Ok(())
    }
}

/// Whether `letter` is one of perf's modifiers, or one of ours in any letter case.
fn is_letter(letter: char) -> bool {
    PERFS_LETTERS.contains(letter) || "ukie".contains(letter.to_ascii_lowercase())
}
