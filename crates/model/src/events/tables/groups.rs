//! From a group to its events, and formulas that name nothing but those events.

use std::collections::HashMap;

use super::expansion::{Attempt, ExpandedMetric, Expansion};
use super::format::Group;
use super::other_tools::likwid;
use super::resolve::Resolved;
use super::syntax;
use super::table::Table;
use super::unknown::{self, Unresolved};
use crate::constants::Constants;
use crate::error::{Error, Result};
use crate::event::{Absent, Request};
use crate::events::reason;

/// The index of Intel's fixed counter for cycles.
const FIXED_CYCLES: u8 = 1;

/// The parts of a group that this CPU can count.
#[derive(Clone, Debug, Default)]
pub struct Expanded {
    /// The events that it lists itself.
    pub events: Vec<Resolved>,
    /// Its metrics.
    pub metrics: Vec<ExpandedMetric>,
    /// The members of a vendor's group that cannot be had.
    pub absent: Vec<Absent>,
    /// Its own note, and the metrics left out.
    pub notes: Vec<String>,
}

impl Table {
    /// Expands `GROUP`, or `GROUP/METRIC` for one of its metrics, with the ring and constants of `request`.
    pub fn group(&self, text: &str, request: &Request) -> Result<Expanded> {
        let (name, only) = text.split_once('/').map_or((text, None), |(name, only)| (name, Some(only)));
        let (name, group, borrowed) = self.group_called(name)?;
        let events = group.events.iter().flat_map(|list| syntax::events(list)).filter(|_| only.is_none());
        let events = events.map(|event| self.resolve(&event, request.ring)).collect::<Result<_>>()?;
        let notes = group.note.iter().map(|note| format!("{name}: {note}")).chain(borrowed).collect();
        let mut expanded = Expanded { events, notes, ..Expanded::default() };
        let mut first_reason = None;
        for metric in group.metrics.iter().filter(|it| only.is_none_or(|only| only.eq_ignore_ascii_case(it)))
        {
            match self.metric(group, metric, request) {
                Ok(metric) => expanded.metrics.push(metric),
                Err(Unresolved::Absent(reason)) => {
                    expanded.notes.push(format!("{name}: no {metric}, as {reason}"));
                    first_reason.get_or_insert(reason);
                }
                Err(Unresolved::Error(error)) => {
                    return Err(error.in_context(format!("metric {metric} of group {name}")));
                }
            }
        }
        self.leave_out_spare(name, group, &request.constants, &mut expanded);
        match first_reason {
            _ if !expanded.events.is_empty() || !expanded.metrics.is_empty() => Ok(expanded),
            Some(reason) => Err(self.unavailable(text, &reason)),
            None => {
                Err(Error::invalid(format!("the group {name} has no metric `{}`", only.unwrap_or_default()))
                    .with_cure(group.metrics.join(", ")))
            }
        }
    }

    /// The group `name`. If that is LIKWID's name for one of ours, a note says so.
    fn group_called(&self, given: &str) -> Result<(&str, &Group, Option<String>)> {
        if let Some((name, group)) = self.groups.get(given) {
            return Ok((name, group, None));
        }
        if let Some(nearest) = likwid::nearest_to_group(given) {
            let cause = format!("`{given}` is a group of LIKWID's, and none of rawpmc's has its figures");
            return Err(Error::invalid(cause).with_cure(format!("{nearest}, or `rawpmc import` of its file")));
        }
        let ours =
            likwid::core_group(given).or(likwid::has_memory(given).then_some("memory")).unwrap_or(given);
        let (name, group) = self.groups.get(ours).ok_or_else(|| unknown::group(self, ours))?;
        let memory =
            if likwid::has_memory(given) { ", and `memory` where the uncore is counted" } else { "" };
        let note =
            format!("LIKWID's {given} is `{name}` here{memory}; for LIKWID's own formulas, import its file");
        Ok((name, group, Some(note)))
    }

    fn metric(&self, group: &Group, name: &str, request: &Request) -> Attempt<ExpandedMetric> {
        let metric = Expansion::new(self, &request.constants, request.ring).own_metric(group, name)?;
        self.check_fits(&metric.events)?;
        Ok(metric)
    }

    /// Drops the group's `spare` metrics if it needs more general counters than the CPU has.
    fn leave_out_spare(&self, name: &str, group: &Group, constants: &Constants, expanded: &mut Expanded) {
        let Some(pmu) = self.pmu() else { return };
        let taken = (pmu.is_through_perf && constants.has_watchdog).then_some(FIXED_CYCLES);
        let events = expanded.metrics.iter().flat_map(|metric| &metric.events).chain(&expanded.events);
        let needs = events
            .filter_map(|event| event.needs.as_ref())
            .filter(|it| it.fixed.is_none() || it.fixed == taken);
        let widths: HashMap<_, _> =
            needs.map(|needs| (needs.encoding(), 1 + u32::from(needs.merged))).collect();
        if widths.values().sum::<u32>() <= pmu.general.count_ones() {
            return;
        }
        let is_spare = |metric: &str| group.spare.iter().any(|spare| spare.eq_ignore_ascii_case(metric));
        for metric in expanded.metrics.extract_if(.., |it| is_spare(&it.formula.name)) {
            let metric = metric.formula.name;
            let note =
                format!("{name}: no {metric}, as this CPU has too few counters; try: -g {name}/{metric}");
            expanded.notes.push(note);
        }
    }

    /// Refuses a metric that needs more counters than the core has, since its events must share a pass.
    fn check_fits(&self, events: &[Resolved]) -> Attempt<()> {
        let Some(pmu) = self.pmu() else { return Ok(()) };
        let usable = pmu.general & !(u32::from(pmu.tsx_clobbers_counter_3) << 3);
        let general = events.iter().filter(|event| event.needs.as_ref().is_some_and(|it| it.fixed.is_none()));
        let (wanted, present) = (general.count(), usable.count_ones() as usize);
        if wanted > present {
            return Err(Unresolved::Absent(reason::uncountable(format!(
                "it needs {wanted} general counters and this CPU has {present}"
            ))));
        }
        Ok(())
    }
}
