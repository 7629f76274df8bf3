//! The errors for a name that the table lacks.

use super::similar::suggestions;
use super::table::Table;
use super::{embedded, generic, kernel};
use crate::error::Error;
use crate::events::reason;
use crate::reason::Reason;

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

/// The error for one of perf's generic events that Linux has no code for on this core.
pub(super) fn generic_event(table: &Table, name: &str) -> Unresolved {
    if table.is_fallback {
        return Unresolved::Absent(reason::no_such_event());
    } else if table.pmu().is_none() {
        return Unresolved::Absent(reason::no_pmu());
    }
    // A hint counts the same accesses with the same outcome, or there is none.
    let nearest: &[&str] = match name {
        "L1-dcache-loads" | "dTLB-loads" => &["l1d-loads"],
        "L1-dcache-stores" | "dTLB-stores" => &["l1d-stores"],
        "L1-dcache-load-misses" | "L1-dcache-store-misses" => &["l1d-misses"],
        "L1-icache-load-misses" => &["l1i-misses"],
        "LLC-loads" | "LLC-stores" => &["llc-references", "l2-references"],
        "LLC-load-misses" | "LLC-store-misses" => &["llc-misses", "l2-misses"],
        "dTLB-load-misses" => &["dtlb-load-misses"],
        "iTLB-load-misses" => &["itlb-misses"],
        "stalled-cycles-frontend" => &["frontend-stall-cycles"],
        "stalled-cycles-backend" => &["stall-cycles"],
        _ => &[],
    };
    let nearest = nearest.iter().copied().find(|name| table.events.get(name).is_some());
    let topdown = name.starts_with("stalled") && table.groups.get("topdown").is_some();
    let hints = Vec::from_iter(nearest.into_iter().chain(topdown.then_some("-g topdown")));
    let reason = reason::uncountable("Linux has no event for this name of perf's on this core");
    Unresolved::Absent(Reason { cure: (!hints.is_empty()).then(|| hints.join(" or ")), ..reason })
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
    if let Some(llc) = generic::misread_as_llc(name) {
        let cause = format!("perf reads `{name}` as {llc}, and in rawpmc's names L2 is the L2 cache");
        return Error::invalid(cause).with_cure(format!("{llc}, or l2-references and l2-misses")).into();
    }
    let known = table.events.names().chain(table.portable.names()).chain(table.aliases.names());
    let software = Vec::from_iter(kernel::named().map(|event| event.name));
    let near = suggestions(name, known.chain(table.perf.names()).chain(software.iter().map(String::as_str)));
    let error = match embedded::table_with(name) {
        Some(_) if table.pmu().is_none() => return Unresolved::Absent(reason::no_pmu()),
        Some(other) => {
            Error::unavailable(format!("`{name}` is an event of {other}, but not of {}", table.name))
        }
        None => Error::invalid(format!("no event is called `{name}`")),
    };
    let is_uncore = name.to_ascii_lowercase().starts_with("unc_");
    let uncore = is_uncore.then(|| "`rawpmc run` counts the names that `rawpmc list --uncore` shows".into());
    let energy = name.starts_with("energy-").then(|| format!("power/{name}/"));
    let register = kernel::REGISTERS.contains(&name).then(|| format!("msr/{name}/"));
    let hints = uncore.or(energy).or(register).or(near).into_iter().chain(table.notes.iter().cloned());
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
