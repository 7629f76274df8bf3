//! A list of events: entries with commas between them, and perf's braces around those that share a pass.

use crate::error::{Error, Result};

const EXAMPLE: &str = "'{cycles,instructions}:u', in quotes";
/// perf's modifiers that say how a group is scheduled or sampled, and nothing of what its members count.
const OF_THE_GROUP: [char; 4] = ['S', 'W', 'D', 'e'];

/// The entries of a comma-separated list. Commas between slashes or braces belong to their entry.
pub fn split(list: &str) -> impl Iterator<Item = &str> {
    let (mut between_slashes, mut in_quotes, mut in_braces) = (false, false, false);
    let mut start = 0;
    let mut entries = Vec::new();
    for (at, character) in list.char_indices() {
        match character {
            '\'' if between_slashes => in_quotes = !in_quotes,
            _ if in_quotes => {}
            '/' => between_slashes ^= !is_before_length(&list[start..at]),
            '{' | '}' => in_braces = character == '{',
            ',' | '\n' if !between_slashes && !in_braces => {
                entries.push(&list[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    entries.into_iter().chain([&list[start..]]).map(str::trim).filter(|entry| !entry.is_empty())
}

/// Whether `text` ends with a breakpoint's address, after which a slash opens no terms.
fn is_before_length(text: &str) -> bool {
    let mut words = text.rsplit([':', ',', '{', '\n']).take(2).map(str::trim);
    words.next().is_some_and(|address| address.starts_with(|first: char| first.is_ascii_digit()))
        && words.next() == Some("mem")
}

/// The events of a list, with no braces left. An entry with faulty braces stays as it is.
pub fn events(list: &str) -> Vec<String> {
    let members = |entry| Entry::parse(entry).map_or_else(|_| vec![entry.into()], |entry| entry.events);
    split(list).flat_map(members).collect()
}

/// One entry of a list: an event, or several in braces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Each has the suffixes that follow the braces too.
    pub events: Vec<String>,
    /// Whether they are in braces.
    pub is_set: bool,
    /// From `:W`: whether they may be split where they do not fit together.
    pub is_weak: bool,
}

impl Entry {
    /// Reads `event`, `{a,b}`, `{a,b}:u` or `name{a,b}`.
    pub fn parse(text: &str) -> Result<Self> {
        if !text.contains(['{', '}']) {
            return Ok(Self { events: vec![text.into()], is_set: false, is_weak: false });
        }
        let fault = |cause: &str| Error::invalid(format!("in `{text}`, {cause}")).with_cure(EXAMPLE);
        let parts = text.split_once('{').and_then(|(name, rest)| Some((name, rest.split_once('}')?)));
        let (name, (inner, after)) = parts.ok_or_else(|| fault("a brace has no partner"))?;
        if inner.contains('{') {
            return Err(fault("braces stand inside braces"));
        }
        let letters = after.trim().strip_prefix(':').or(after.is_empty().then_some(""));
        let letters = letters
            .filter(|letters| letters.chars().all(|letter| letter.is_ascii_alphabetic()))
            .filter(|_| name.is_empty() || super::is_valid_name(name))
            .ok_or_else(|| fault("only a name may come before the braces, and only modifiers after them"))?;
        let suffix = letters.replace(OF_THE_GROUP, "");
        let member = |event: &str| match () {
            () if suffix.is_empty() || event.ends_with('/') => format!("{event}{suffix}"),
            () => format!("{event}:{suffix}"),
        };
        let events = Vec::from_iter(split(inner).map(member));
        if events.is_empty() {
            return Err(fault("no event stands between the braces"));
        }
        Ok(Self { events, is_set: true, is_weak: letters.contains('W') })
    }

    /// The text that [`parse`](Self::parse) reads as this entry. It is empty if no event is left.
    pub fn text(&self) -> String {
        match self.events.join(",") {
            events if !self.is_set || events.is_empty() => events,
            events => format!("{{{events}}}{}", if self.is_weak { ":W" } else { "" }),
        }
    }
}
