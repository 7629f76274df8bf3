//! From a group to its events, and formulas that name nothing but those events.

use std::collections::HashSet;

use super::format::Group;
use super::needs::Needs;
use super::resolve::Resolved;
use super::syntax;
use super::table::Table;
use super::unknown::{self, Unresolved};
use crate::error::{Error, Result};
use crate::event::Ring;
use crate::events::reason;
use crate::expr::{self, Expr, as_operand, is_bare};
use crate::formula::Formula;
use crate::names::{TIME, find_named, is_same_request};
use crate::reason::Reason;

/// A chain of metrics that each name the next several times grows exponentially. This limit stops it.
const MOST_SUBSTITUTIONS: usize = 10_000;

/// The parts of a group that this CPU can count.
#[derive(Clone, Debug, Default)]
pub struct Expanded {
    /// The events that it lists itself.
    pub events: Vec<Resolved>,
    /// Its metrics, each with the events that it needs.
    pub metrics: Vec<(Formula, Vec<Resolved>)>,
    /// Its own note, and the metrics left out.
    pub notes: Vec<String>,
}

type Attempt<T> = std::result::Result<T, Unresolved>;

impl Table {
    /// Expands `GROUP`, or `GROUP/METRIC` for one of its metrics.
    pub fn group(&self, text: &str, ring: Ring) -> Result<Expanded> {
        let (name, only) = text.split_once('/').map_or((text, None), |(name, only)| (name, Some(only)));
        let (name, group) = self.groups.get(name).ok_or_else(|| unknown::group(self, name))?;
        let events = group.events.iter().flat_map(|list| syntax::split(list)).filter(|_| only.is_none());
        let events = events.map(|event| self.resolve(event, ring)).collect::<Result<_>>()?;
        let notes = group.note.iter().map(|note| format!("{name}: {note}")).collect();
        let mut expanded = Expanded { events, metrics: Vec::new(), notes };
        let mut first_reason = None;
        for metric in group.metrics.iter().filter(|it| only.is_none_or(|only| only.eq_ignore_ascii_case(it)))
        {
            match self.metric(group, metric, ring) {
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
        self.leave_out_spare(name, group, &mut expanded);
        match first_reason {
            _ if !expanded.events.is_empty() || !expanded.metrics.is_empty() => Ok(expanded),
            Some(reason) => Err(self.unavailable(text, &reason)),
            None => {
                Err(Error::invalid(format!("the group {name} has no metric `{}`", only.unwrap_or_default()))
                    .with_cure(group.metrics.join(", ")))
            }
        }
    }

    fn metric(&self, group: &Group, name: &str, ring: Ring) -> Attempt<(Formula, Vec<Resolved>)> {
        let Some((name, metric)) = self.metrics.get(name) else {
            let undefined = || Unresolved::Error(Error::invalid("no table defines it under [metrics]"));
            let absent = self.absent.get(name).map(|(_, why)| Unresolved::Absent(reason::uncountable(why)));
            return Err(absent.unwrap_or_else(undefined));
        };
        let mut expansion = Expansion {
            table: self,
            group,
            ring,
            events: Vec::new(),
            open: vec![name.into()],
            substitutions: 0,
        };
        let expression = expansion.expand(expansion.formula_of(name).unwrap_or(&metric.formula.0))?;
        let expression = Expr::parse(&expression).map_err(|_| too_large())?;
        self.check_fits(&expansion.events)?;
        let label = metric.label.clone().unwrap_or_else(|| name.into());
        let (unit, better) = (metric.unit.clone(), metric.better);
        Ok((Formula { name: name.into(), label, unit, expression, better }, expansion.events))
    }

    /// Drops the group's `spare` metrics if it needs more general counters than the CPU has. That happens
    /// where a fixed counter is missing.
    fn leave_out_spare(&self, name: &str, group: &Group, expanded: &mut Expanded) {
        let events = expanded.metrics.iter().flat_map(|(_, events)| events).chain(&expanded.events);
        let wanted = on_general_counters(events).map(Needs::encoding).collect::<HashSet<_>>().len();
        if self.pmu().is_none_or(|pmu| wanted <= pmu.general.count_ones() as usize) {
            return;
        }
        let is_spare = |metric: &str| group.spare.iter().any(|spare| spare.eq_ignore_ascii_case(metric));
        for (Formula { name: metric, .. }, _) in expanded.metrics.extract_if(.., |(it, _)| is_spare(&it.name))
        {
            let note =
                format!("{name}: no {metric}, as this CPU has too few counters; try: -g {name}/{metric}");
            expanded.notes.push(note);
        }
    }

    /// Refuses a metric that needs more counters than the core has, since its events must share a pass.
    fn check_fits(&self, events: &[Resolved]) -> Attempt<()> {
        let Some(pmu) = self.pmu() else { return Ok(()) };
        let usable = pmu.general & !(u32::from(pmu.tsx_clobbers_counter_3) << 3);
        let (wanted, present) = (on_general_counters(events).count(), usable.count_ones() as usize);
        if wanted > present {
            return Err(Unresolved::Absent(reason::uncountable(format!(
                "it needs {wanted} general counters and this CPU has {present}"
            ))));
        }
        Ok(())
    }
}

fn on_general_counters<'a>(
    events: impl IntoIterator<Item = &'a Resolved>,
) -> impl Iterator<Item = &'a Needs> {
    events.into_iter().filter_map(|event| event.needs.as_ref()).filter(|needs| needs.fixed.is_none())
}

fn too_large() -> Unresolved {
    let error = Error::invalid("it is too long or too deeply nested once its metrics are written out");
    Unresolved::Error(error.with_cure("a formula that names fewer metrics"))
}

struct Expansion<'a> {
    table: &'a Table,
    group: &'a Group,
    ring: Ring,
    events: Vec<Resolved>,
    /// The metrics that are being expanded, outermost first.
    open: Vec<String>,
    substitutions: usize,
}

impl<'a> Expansion<'a> {
    fn formula_of(&self, name: &str) -> Option<&'a Expr> {
        let replaced = self.group.with.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let formula = replaced.map(|(_, formula)| formula);
        Some(&formula.or_else(|| Some(&self.table.metrics.get(name)?.1.formula))?.0)
    }

    /// `expression`, with each metric in it replaced by its formula.
    fn expand(&mut self, expression: &Expr) -> Attempt<String> {
        expression.substitute(|name| {
            if name.eq_ignore_ascii_case(TIME) {
                return Ok(TIME.into());
            }
            let Some(formula) = self.formula_of(name) else { return self.event(name) };
            if self.open.iter().any(|open| open.eq_ignore_ascii_case(name)) {
                return Err(Unresolved::Error(Error::invalid(format!("`{name}` is defined through itself"))));
            }
            self.substitutions += 1;
            if self.substitutions > MOST_SUBSTITUTIONS || self.open.len() > expr::DEEPEST {
                return Err(too_large());
            }
            self.open.push(name.into());
            let inner = self.expand(formula)?;
            self.open.pop();
            let is_number =
                inner.starts_with(|first: char| first.is_ascii_digit()) && inner.parse::<f64>().is_ok();
            Ok(if is_number || is_bare(&inner) { inner } else { format!("({inner})") })
        })
    }

    /// The event of the group, or of the formula so far, whose `name=` says `name`.
    fn given(&self, name: &str) -> Option<String> {
        let listed = self.group.events.iter().flat_map(|list| syntax::split(list));
        let known = listed.chain(self.events.iter().map(|known| &known.event.name[..]));
        let is_other = |text: &&str| !text.eq_ignore_ascii_case(name);
        find_named(known.filter(is_other), name, |&text| (text, "")).map(String::from)
    }

    fn event(&mut self, name: &str) -> Attempt<String> {
        let given = self.given(name);
        let name = given.as_deref().unwrap_or(name);
        let resolved = self.table.try_resolve(name, self.ring).map_err(|refusal| match refusal {
            Unresolved::Absent(reason) if self.table.portable(name).is_some() => {
                Unresolved::Absent(Reason { cause: format!("{name} is missing: {}", reason.cause), ..reason })
            }
            other => other,
        })?;
        if !self.events.iter().any(|known| is_same_request(&known.event.name, name)) {
            self.events.push(resolved);
        }
        Ok(as_operand(name))
    }
}
