//! The errors for a name that the table lacks.

use super::embedded;
use super::table::Table;
use crate::error::Error;
use crate::event::Software;
use crate::events::reason;
use crate::reason::Reason;

const LEAST_SIMILARITY: f64 = 0.55;
/// A longer text gets no suggestion: it resembles no name, and comparing it would be slow.
const LONGEST_NAME: usize = 200;

/// Why an event cannot be counted.
pub(super) enum Unresolved {
    /// It exists, but not on this CPU.
    Absent(Reason),
    /// Anything else.
    Error(Error),
}

impl From<Error> for Unresolved {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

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

/// The error for one of perf's generic events that Linux has no code for on this core.
pub(super) fn generic_event(table: &Table, name: &str) -> Unresolved {
    if table.is_fallback {
        return Unresolved::Absent(reason::no_such_event());
    } else if table.pmu().is_none() {
        return Unresolved::Absent(reason::no_pmu());
    }
    let nearest = match name.split('-').next() {
        Some("L1") if name.contains("icache") => Some("l1i-misses"),
        Some("L1") => Some("l1d-loads, l1d-stores or l1d-misses"),
        Some("LLC") => Some("llc-misses on Intel, or l2-misses on AMD"),
        Some("dTLB") => Some("dtlb-load-misses"),
        Some("iTLB") => Some("itlb-misses"),
        Some("stalled") => Some("stall-cycles, frontend-stall-cycles or -g topdown"),
        _ => None,
    };
    let reason = reason::uncountable("Linux has no event for this name of perf's on this core");
    Unresolved::Absent(Reason { cure: nearest.map(String::from), ..reason })
}

/// The cure for a group or a metric that was given as an event.
fn not_an_event(table: &Table, name: &str) -> Option<Error> {
    if table.metrics.get(name).is_none() && table.vendor_metrics().get(name).is_some() {
        return Some(
            Error::invalid(format!("`{name}` is a metric, not an event")).with_cure(format!("-M {name}")),
        );
    }
    let (cause, group) = match table.groups.get(name) {
        Some((group, _)) => ("is a group, not an event", group),
        None => {
            table.metrics.get(name)?;
            let group =
                table.groups().find(|(_, group)| group.metrics.iter().any(|m| m.eq_ignore_ascii_case(name)));
            ("is computed from events, and is not one", group.map_or("GROUP", |(group, _)| group))
        }
    };
    Some(Error::invalid(format!("`{name}` {cause}")).with_cure(format!("-g {group}")))
}

/// Why the table lacks an event or group that other processors have.
fn why_absent(table: &Table, name: &str) -> Option<Reason> {
    match (table.absent.get(name), table.portable(name)) {
        (None, None) => None,
        (Some((_, stated)), portable) if portable.is_some() || !table.is_fallback => {
            Some(reason::uncountable(stated))
        }
        _ => Some(reason::no_such_event()),
    }
}

/// The error for an unknown event, which may be another processor's or a misspelling.
pub(super) fn event(table: &Table, name: &str) -> Unresolved {
    if let Some(error) = not_an_event(table, name).filter(|_| table.portable(name).is_none()) {
        return Unresolved::Error(error);
    }
    if let Some(reason) = why_absent(table, name) {
        return Unresolved::Absent(if table.pmu().is_some() { reason } else { reason::no_pmu() });
    }
    let known = table.events.names().chain(table.portable.names()).chain(table.aliases.names());
    let near = suggestions(name, known.chain(table.perf.names()).chain(Software::ALL.map(Software::name)));
    let error = match embedded::table_with(name) {
        Some(_) if table.pmu().is_none() => return Unresolved::Absent(reason::no_pmu()),
        Some(other) => {
            Error::unavailable(format!("`{name}` is an event of {other}, but not of {}", table.name))
        }
        None => Error::invalid(format!("no event is called `{name}`")),
    };
    let is_uncore = name.to_ascii_lowercase().starts_with("unc_");
    let uncore = is_uncore.then(|| "`rawpmc run` counts the names that `rawpmc list --uncore` shows".into());
    let hints = uncore.or(near).into_iter().chain(table.notes.iter().cloned());
    let hints: Vec<_> = hints.chain(["`rawpmc list PATTERN` searches the events".into()]).collect();
    Unresolved::Error(error.with_cure(hints.join("; ")))
}

pub(super) fn group(table: &Table, name: &str) -> Error {
    let all = || table.groups.names().collect::<Vec<_>>().join(", ");
    match why_absent(table, name).filter(|_| table.portable(name).is_none()) {
        Some(reason) => table.unavailable(name, &reason),
        None if metric_names(table).any(|known| known.eq_ignore_ascii_case(name)) => {
            Error::invalid(format!("`{name}` is a metric or a group of the vendor's"))
                .with_cure(format!("-M {name}"))
        }
        None if name.eq_ignore_ascii_case("memory") => {
            Error::unavailable("the group `memory` is counted outside the cores, which cannot be done here")
                .with_cure("rawpmc run -g memory, or RAWPMC_GROUP=memory for a program's regions")
        }
        None => Error::invalid(format!("no group is called `{name}`"))
            .with_cure(suggestions(name, table.groups.names()).unwrap_or_else(all)),
    }
}

/// The vendor's metrics and groups of metrics.
fn metric_names(table: &Table) -> impl Iterator<Item = &str> {
    let groups = table.vendor_metrics().iter().flat_map(|(_, metric)| &metric.groups);
    table.vendor_metrics().names().chain(groups.map(String::as_str))
}

/// The error for an unknown name after `-M`.
pub(super) fn metric(table: &Table, name: &str) -> Error {
    if table.pmu().is_none() || table.is_fallback {
        return table.unavailable(name, &reason::no_such_event());
    } else if table.groups.get(name).is_some() {
        return Error::invalid(format!("`{name}` is one of rawpmc's groups")).with_cure(format!("-g {name}"));
    } else if table.vendor_metrics().iter().all(|(_, metric)| metric.groups.is_empty()) {
        return Error::unavailable(format!(
            "no metrics of the vendor's are known for {}, so there is no `{name}`",
            table.name
        ))
        .with_cure("`rawpmc import` of the vendor's metrics, if it has published some, or -g");
    }
    let near = suggestions(name, metric_names(table).chain(table.metrics.names()));
    let hints =
        Vec::from_iter(near.into_iter().chain(["`rawpmc list --metrics PATTERN` searches them".into()]));
    Error::invalid(format!("{} has no metric or group of metrics called `{name}`", table.name))
        .with_cure(hints.join("; "))
}
