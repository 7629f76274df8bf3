//! The figures that an overview shows: those that the user names, or else those that the result was measured for.

use super::figures::{self, Figure, Kind};
use super::rows::Row;
use crate::events::{BRANCH_EVENTS, DEFAULT_EVENTS};
use crate::formula::Formula;
use crate::names::{INSTRUCTIONS, TIME, TSC, UNCORE_TIME, answers_to};
use crate::report::{Region, Report};

/// The events that are counted beside any that were asked for.
const FIXED_EVENTS: [&str; 3] = [INSTRUCTIONS, "cycles", "ref-cycles"];

pub(super) fn figures<'a>(report: &'a Report, rows: &[Row<'_>], names: &[String]) -> Vec<Figure<'a>> {
    let mut all = figures::all(report);
    if !names.is_empty() {
        return names.iter().filter_map(|name| figures::find(&all, name).cloned()).collect();
    }
    let (is_list, is_default) = (rows.len() == 1, has_default_events(report));
    let has_instructions = rows.iter().any(|row| row.region.value(INSTRUCTIONS).is_some());
    let first_domain = all.iter().find(|figure| figure.kind == Kind::Joules).map(|it| it.name.clone());
    let is_wanted = |Figure { name, kind, .. }: &Figure<'_>| match kind {
        Kind::Calls | Kind::Spread | Kind::Bottleneck => !is_list,
        Kind::Share => is_default && !is_list && rows.iter().any(|row| !row.region.parents.is_empty()),
        Kind::Threads | Kind::Imbalance | Kind::Metric | Kind::Joules => true,
        Kind::Watts(domain) => is_list || first_domain.as_ref() == Some(domain),
        Kind::Headline(_) => {
            is_list || is_default || name != "ghz" || Formula::find(&report.formulas, name).is_some()
        }
        Kind::Value if name == TSC => false,
        Kind::Value if is_list || name == TIME => true,
        Kind::Value if is_default && has_instructions => name == INSTRUCTIONS || !is_implied(name),
        // Without counters, the software events are all that there is to show.
        Kind::Value if is_default => name != "task-clock",
        Kind::Value => is_named(report, name) || !is_operand(report, name) && !is_incidental(report, name),
    };
    all.retain(|figure| is_wanted(figure) && figure.is_in_any(rows));
    all
}

/// Gives a test of whether a user who has chosen no columns wants to hear that a figure is absent.
pub(super) fn is_missed(report: &Report) -> impl Fn(&str) -> bool {
    let is_default = has_default_events(report);
    move |name| match is_default {
        true => !is_implied(name) || FIXED_EVENTS[..2].contains(&name),
        false => is_named(report, name) || is_operand(report, name) || !is_incidental(report, name),
    }
}

/// Whether nobody named an event, a group or a metric.
fn has_default_events(report: &Report) -> bool {
    names_nothing(report) && report.regions.iter().any(lists_defaults)
}

/// Only `run` records the events that were named, so another result may have had some all the same.
fn names_nothing(report: &Report) -> bool {
    report.named_events.is_empty() && asked_for(report).next().is_none()
}

/// The metrics other than those that a sweep adds for declared work.
fn asked_for(report: &Report) -> impl Iterator<Item = &Formula> {
    report.formulas.iter().filter(|formula| formula.declared_work().is_none())
}

fn lists_defaults(region: &Region) -> bool {
    DEFAULT_EVENTS.iter().all(|name| region.lists(name))
}

/// Whether `name` is among what `run` counts when nothing is named.
fn is_implied(name: &str) -> bool {
    let software = ["task-clock", "page-faults", "context-switches"];
    DEFAULT_EVENTS.iter().chain(&BRANCH_EVENTS).chain(&software).any(|&implied| implied == name)
}

fn is_named(report: &Report, name: &str) -> bool {
    report.named_events.iter().any(|named| answers_to(name, named))
}

fn is_operand(report: &Report, name: &str) -> bool {
    asked_for(report).flat_map(|formula| formula.expression.names()).any(|it| answers_to(name, it))
}

/// Whether the event `name` was counted only because counters were free.
fn is_incidental(report: &Report, name: &str) -> bool {
    // The cores count their default events if all that was asked for is outside them.
    let is_beside_uncore = |region: &Region| {
        let is_of_cores = region.value(name).is_none_or(|value| value.sharing.is_none());
        region.lists(UNCORE_TIME) && lists_defaults(region) && is_of_cores
    };
    name == UNCORE_TIME
        || FIXED_EVENTS.contains(&name) && !names_nothing(report)
        || is_implied(name) && report.regions.first().is_some_and(is_beside_uncore)
}
