//! From a metric to a formula over events alone, with its constants settled, and to those events.

use std::cell::Cell;

use super::format::{ANY_THREAD, Group, Lack, MetricScope, VendorDefinition};
use super::references::{scaled, write_out};
use super::resolve::Resolved;
use super::syntax;
use super::table::Table;
use super::unknown::Unresolved;
use crate::constants::Constants;
use crate::error::Error;
use crate::event::Ring;
use crate::events::reason;
use crate::expr::{Expr, as_operand};
use crate::formula::{Formula, Share};
use crate::names::{TIME, TSC, find_named, is_same_request};
use crate::reason::{Code, Reason};

const CONSTANTS: &str = "#SMT_on, #core_wide, #has_pmem or #num_cpus_online";
const IDLE_SIBLING: &str = "the SMT sibling is taken to be idle, since its events cannot be counted";

pub(super) type Attempt<T> = Result<T, Unresolved>;

/// A metric that this CPU can count.
#[derive(Clone, Debug)]
pub struct ExpandedMetric {
    /// It names only `events`, `time` and `tsc`.
    pub formula: Formula,
    /// What it needs counted.
    pub events: Vec<Resolved>,
    /// The defaults that it rests on, as clauses.
    pub assumptions: Vec<String>,
    /// The smallest part of the machine for which it holds.
    pub scope: MetricScope,
}

/// The expansion of one metric, and what it has met so far.
pub(super) struct Expansion<'a> {
    table: &'a Table,
    constants: &'a Constants,
    ring: Ring,
    events: Vec<Resolved>,
    assumptions: Vec<String>,
    assumes_idle_sibling: Cell<bool>,
    scope: MetricScope,
}

impl<'a> Expansion<'a> {
    pub(super) fn new(table: &'a Table, constants: &'a Constants, ring: Ring) -> Self {
        let (events, assumptions, assumes_idle_sibling, scope) = Default::default();
        Self { table, constants, ring, events, assumptions, assumes_idle_sibling, scope }
    }

    /// Expands an entry of `[metrics]`, as a member of `group`.
    pub(super) fn own_metric(mut self, group: &Group, name: &str) -> Attempt<ExpandedMetric> {
        let table = self.table;
        let Some((name, metric)) = table.metrics.get(name) else {
            return match (table.absent.get(name), table.vendor_metrics().get(name)) {
                (Some((_, why)), _) => Err(Unresolved::Absent(reason::uncountable(why))),
                (None, Some((name, metric))) => self.vendor_metric(name, metric),
                (None, None) => Err(Error::invalid("no table defines it under [metrics]").into()),
            };
        };
        let formula_of = |name: &str| {
            let replaced = group.with.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
            replaced.map(|(_, formula)| formula).or_else(|| Some(&table.metrics.get(name)?.1.formula))
        };
        let formula = self.settle(&formula_of(name).unwrap_or(&metric.formula).0)?;
        let written = write_out(name, &formula, &mut |name| match formula_of(name) {
            _ if clock(name).is_some() => Ok(None),
            Some(formula) => self.settle(&formula.0).map(Some),
            // Only a name that is no event is worth reading the vendor's metrics for.
            None if table.events.get(name).is_some() || table.portable(name).is_some() => Ok(None),
            None => table
                .vendor_metrics()
                .get(name)
                .map(|(name, it)| self.write_out_vendors(name, it))
                .transpose(),
        })?;
        let expression = self.find_events(&written, &group.events)?;
        let label = metric.label.clone().unwrap_or_else(|| name.into());
        let (unit, better) = (metric.unit.clone(), metric.better);
        let share = metric.level.map(|level| Share::of_node(level, metric.parent.as_ref()));
        Ok(self.finish(Formula { name: name.into(), label, unit, expression, better, share }))
    }

    /// Expands an entry of `[vendor_metrics]`.
    pub(super) fn vendor_metric(mut self, name: &str, metric: &VendorDefinition) -> Attempt<ExpandedMetric> {
        let written = self.write_out_vendors(name, metric)?;
        written.names().try_for_each(|name| self.check_listed(name))?;
        let expression = scaled(self.find_events(&written, &[])?, metric.scale.unwrap_or(1.0))?;
        self.events.iter().try_for_each(|event| self.check_rights(event))?;
        let (unit, better) = (metric.unit.clone().unwrap_or_default(), metric.better);
        let share = metric.level.map(|level| Share::of_node(level, metric.parent.as_ref()));
        Ok(self.finish(Formula { name: name.into(), label: name.into(), unit, expression, better, share }))
    }

    fn finish(mut self, mut formula: Formula) -> ExpandedMetric {
        self.assumptions.extend(self.assumes_idle_sibling.get().then(|| IDLE_SIBLING.into()));
        if !self.assumptions.is_empty() {
            formula.label += " (rests on a default)";
        }
        if self.events.iter().any(counts_the_sibling) {
            self.scope = self.scope.max(MetricScope::Core);
        }
        ExpandedMetric { formula, events: self.events, assumptions: self.assumptions, scope: self.scope }
    }

    /// A vendor's formula sees no metric of ours, since AMD's `retiring` and ours differ in scale.
    fn write_out_vendors(&mut self, name: &str, metric: &VendorDefinition) -> Attempt<Expr> {
        let (all, formula) = (self.table.vendor_metrics(), self.enter(metric)?);
        write_out(name, &formula, &mut |name| all.get(name).map(|(_, it)| self.enter(it)).transpose())
    }

    /// Notes what `metric` rests on, and gives its settled formula.
    fn enter(&mut self, metric: &VendorDefinition) -> Attempt<Expr> {
        let Some(formula) = &metric.formula else {
            return Err(Unresolved::Absent(metric.needs.unwrap_or(Lack::Notation).reason()));
        };
        self.scope = self.scope.max(metric.scope.unwrap_or_default());
        let is_new = |assumption: &String| !self.assumptions.contains(assumption);
        self.assumptions.extend(metric.assumes.clone().filter(is_new));
        self.settle(&formula.0)
    }

    /// `formula` with no constant left, and no branch that a constant rules out.
    pub(super) fn settle(&self, formula: &Expr) -> Attempt<Expr> {
        let is_constant = |name: &str| name.starts_with('#');
        let formula = formula.settled(|name| is_constant(name).then(|| self.constant(name).ok())?);
        if !formula.names().any(is_constant) {
            return Ok(formula);
        }
        let text = formula.substitute(|name| match is_constant(name) {
            true => self.constant(name).map(|value| value.to_string()),
            false => Ok(as_operand(name)),
        });
        Ok(text?.into())
    }

    fn constant(&self, name: &str) -> Attempt<f64> {
        let Self { table, constants, .. } = self;
        match &name.to_ascii_lowercase()[..] {
            "#smt_on" => {
                let Some(pmu) = table.pmu() else { return Ok(0.0) };
                let is_on = constants.smt.unwrap_or(pmu.smt);
                // Up to Cascade Lake, the formulas for SMT need events that count both threads.
                let is_hidden = !pmu.any_thread || pmu.is_through_perf && constants.forbids_sibling;
                if is_on && table.counters.any_thread && is_hidden {
                    self.assumes_idle_sibling.set(true);
                    return Ok(0.0);
                }
                Ok(is_on.into())
            }
            // The counts are never summed over the threads of a core.
            "#core_wide" => Ok(0.0),
            "#has_pmem" => Ok(constants.has_pmem.into()),
            "#num_cpus_online" => constants.cpus_online.map(|cpus| cpus as f64).ok_or_else(|| {
                Unresolved::Absent(reason::uncountable(
                    "it needs the number of CPUs, which a model does not tell",
                ))
            }),
            _ => Err(Error::invalid(format!("no constant is called `{name}`")).with_cure(CONSTANTS).into()),
        }
    }

    /// Resolves the events of `formula`. `listed` are those of its group, which it may call by their `name=`.
    fn find_events(&mut self, formula: &Expr, listed: &[String]) -> Attempt<Expr> {
        let text = formula.substitute(|name| match clock(name) {
            Some(clock) => Ok(clock.into()),
            None => self.event(&self.given(name, listed).unwrap_or_else(|| name.into())),
        });
        Ok(text?.into())
    }

    /// The event of the group, or of the formula so far, whose `name=` says `name`.
    fn given(&self, name: &str, listed: &[String]) -> Option<String> {
        let listed = listed.iter().flat_map(|list| syntax::split(list));
        let known = listed.chain(self.events.iter().map(|known| &known.event.name[..]));
        let is_other = |text: &&str| !text.eq_ignore_ascii_case(name);
        find_named(known.filter(is_other), name, |&text| (text, "")).map(String::from)
    }

    fn event(&mut self, name: &str) -> Attempt<String> {
        if !self.events.iter().any(|known| is_same_request(&known.event.name, name)) {
            let resolved = self.table.try_resolve(name, self.ring).map_err(|refusal| match refusal {
                Unresolved::Absent(reason) if self.table.portable(name).is_some() => {
                    Unresolved::Absent(Reason {
                        cause: format!("{name} is missing: {}", reason.cause),
                        ..reason
                    })
                }
                other => other,
            })?;
            self.events.push(resolved);
        }
        Ok(as_operand(name))
    }

    /// Imported metrics may be newer than the table's events. That costs only those that name a new event.
    fn check_listed(&self, text: &str) -> Attempt<()> {
        // Only the vendors' names hold a dot or an underscore.
        let name = syntax::parse(text)?.name.filter(|name| name.contains(['.', '_']));
        match name
            .filter(|name| self.table.events.get(name).is_none() && self.table.aliases.get(name).is_none())
        {
            Some(name) => Err(Unresolved::Absent(
                Code::NoSuchEvent
                    .because(format!("it names `{name}`, which is no event or metric of this table"))
                    .with_cure("`rawpmc import` of the events that were published with it"),
            )),
            None => Ok(()),
        }
    }

    /// Refuses an event that perf would refuse, so that it costs only this metric and not the whole request.
    fn check_rights(&self, resolved: &Resolved) -> Attempt<()> {
        let (what, level) = match self.table.pmu().is_some_and(|pmu| pmu.is_through_perf) {
            true if self.constants.forbids_sibling && counts_the_sibling(resolved) => {
                ("the SMT sibling too", 0)
            }
            true if self.constants.forbids_kernel
                && resolved.event.is_hardware()
                && resolved.event.ring.counts_kernel() =>
            {
                ("kernel mode", 1)
            }
            _ => return Ok(()),
        };
        let cause = format!("{} counts {what}, which perf forbids this user", resolved.event.name);
        let cure = format!("sudo sysctl kernel.perf_event_paranoid={level}");
        Err(Unresolved::Absent(Code::Forbidden.because(cause).with_cure(cure)))
    }
}

fn clock(name: &str) -> Option<&'static str> {
    [TIME, TSC].into_iter().find(|clock| clock.eq_ignore_ascii_case(name))
}

fn counts_the_sibling(resolved: &Resolved) -> bool {
    resolved.event.encoding().is_some_and(|encoding| encoding.config & ANY_THREAD != 0)
}

impl Lack {
    fn reason(self) -> Reason {
        reason::uncountable(match self {
            Self::Uncore => "it needs counters outside the core",
            Self::Energy => return reason::uncountable("it needs RAPL's energy").with_cure("--energy"),
            Self::Registers => "it needs registers that are no event counters, such as those of C-states",
            Self::Sampling => "it needs a retire latency, which only sampling gives",
            Self::Sibling => "it needs the counts of the SMT sibling",
            Self::Tsx => "it needs counters that run only inside TSX transactions",
            Self::Notation => "its formula has a notation that rawpmc does not read",
        })
    }
}
