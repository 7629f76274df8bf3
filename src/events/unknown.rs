//! What to say of a name that the table lacks.

use super::resolve::Refusal;
use super::table::Table;
use super::{embedded, reason};
use crate::error::Error;
use crate::event::Software;

const LEAST_SIMILARITY: f64 = 0.55;
/// No name is near a longer one, and comparing costs time.
const LONGEST_NAME: usize = 200;

/// Up to three of `known` that are near `name`, as "a, b or c".
pub(super) fn suggestions<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let name = Some(name).filter(|name| name.len() <= LONGEST_NAME)?.to_ascii_lowercase();
    let similarity = |known: &str| {
        let known = known.to_ascii_lowercase();
        let at_least = if known.starts_with(&name) { LEAST_SIMILARITY } else { 0.0 };
        strsim::normalized_damerau_levenshtein(&name, &known).max(at_least)
    };
    let mut near: Vec<_> = known.map(|known| (similarity(known), known)).collect();
    near.retain(|&(similarity, _)| similarity >= LEAST_SIMILARITY);
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    near.dedup();
    let near: Vec<_> = near.iter().take(3).map(|&(_, known)| known).collect();
    match near.split_last()? {
        (only, []) => Some((*only).into()),
        (last, others) => Some(format!("{} or {last}", others.join(", "))),
    }
}

/// Tells an event of other processors from a misspelling.
pub(super) fn event(table: &Table, name: &str) -> Refusal {
    let stated = table.absent.get(name).map(|(_, reason)| reason.as_str());
    if let Some(reason) = stated.or(table.portable(name).map(|_| reason::NO_SUCH_EVENT)) {
        return Refusal::Absent(if table.pmu().is_some() { reason } else { reason::NO_PMU }.into());
    }
    if table.groups.get(name).is_some() || table.metrics.get(name).is_some() {
        let group =
            table.groups().find(|(_, group)| group.metrics.iter().any(|m| m.eq_ignore_ascii_case(name)));
        let group = table.groups.get(name).or(group).map_or("GROUP", |(group, _)| group);
        let error = Error::invalid(format!("`{name}` is computed from events, and is not one"));
        return Refusal::Error(error.with_cure(format!("-g {group}")));
    }
    let known = table.events.names().chain(table.portable.names()).chain(table.aliases.names());
    let near = suggestions(name, known.chain(Software::ALL.map(Software::name)));
    let error = match embedded::table_with(name) {
        Some(_) if table.pmu().is_none() => return Refusal::Absent(reason::NO_PMU.into()),
        Some(other) => {
            Error::unavailable(format!("`{name}` is an event of {other}, but not of {}", table.name))
        }
        None => Error::invalid(format!("no event is called `{name}`")),
    };
    let hints = near.into_iter().chain(table.notes.iter().cloned());
    let hints: Vec<_> = hints.chain(["`rawpmc list PATTERN` searches the events".into()]).collect();
    Refusal::Error(error.with_cure(hints.join("; ")))
}

pub(super) fn group(table: &Table, name: &str) -> Error {
    let all = || table.groups.names().collect::<Vec<_>>().join(", ");
    match table.absent.get(name) {
        Some((_, reason)) => table.unavailable(name, reason),
        None => Error::invalid(format!("no group is called `{name}`"))
            .with_cure(suggestions(name, table.groups.names()).unwrap_or_else(all)),
    }
}
