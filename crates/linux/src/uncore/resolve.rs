//! From what was asked for to the counters of one machine.

use std::collections::BTreeSet;

use rawpmc_model::names::{TIME, TSC, UNCORE_TIME};
use rawpmc_model::uncore::{Counter, Figure, Plan, WHOLE_MACHINE, Wanted, WantedEvent, stem};
use rawpmc_model::{Error, ErrorKind, Formula, Result};

use super::memory;
use super::pmu::{Pmu, Pmus, Unit};

impl Pmus {
    /// The counters for `wanted`. What the machine lacks is absent, and only a mistake in a name is an error.
    pub fn plan(&self, wanted: &Wanted) -> Result<Plan> {
        let mut plan = Plan::default();
        if let Some(ways) = &wanted.memory {
            memory::add(&mut plan, ways, self);
        }
        let boxes = |pmu: &str| self.boxes(pmu).map_or(0, |boxes| boxes.len());
        for formula in wanted.formulas(BTreeSet::from_iter(self.sockets.values()).len(), boxes) {
            let label = format!("{} ({WHOLE_MACHINE})", formula.label);
            plan.selection.formulas.push(Formula { label, ..formula });
        }
        for event in &wanted.events {
            match self.add_event(&mut plan, event) {
                Err(error) if error.kind() == ErrorKind::InvalidInput => {
                    return Err(error.in_context(format_args!("in the event `{}`", event.name)));
                }
                Err(error) => plan.add_absent(&event.name, error.reason()),
                Ok(()) => {}
            }
        }
        Ok(plan)
    }

    fn add_event(&self, plan: &mut Plan, WantedEvent { name, label, spec }: &WantedEvent) -> Result<()> {
        check_label(plan, spec.terms.label.as_deref())?;
        let (mut boxes, mut terms) = (self.boxes(&spec.pmu)?, spec.terms.clone());
        let only_cpu = terms.values.remove("cpu").map(|cpu| usize::try_from(cpu).unwrap_or(usize::MAX));
        // As in perf, a wildcard passes over the PMUs that lack the event.
        if spec.pmu.contains(['*', '?']) && boxes.iter().any(|pmu| pmu.encode(&terms, 0).is_ok()) {
            boxes.retain(|pmu| pmu.encode(&terms, 0).is_ok());
        }
        check_one_kind(&boxes)?;
        let mut counters = Vec::new();
        for pmu in &boxes {
            let readers = self.readers(pmu)?;
            for cpu in readers.iter().filter(|&cpu| only_cpu.is_none_or(|only| only == cpu)) {
                counters.push(Counter { attributes: pmu.encode(&terms, cpu)?, channel: None });
            }
        }
        let scope = match only_cpu {
            Some(cpu) if counters.is_empty() => {
                return Err(Error::invalid(format!("no domain of `{}` is read through CPU {cpu}", spec.pmu))
                    .with_cure(format!("cpu= with one of {}", self.readers(boxes[0])?)));
            }
            Some(cpu) => format!("{} of CPU {cpu}", spec.pmu),
            None if boxes[0].name == spec.pmu && boxes[0].is_numbered() => format!("whole {}", spec.pmu),
            None => WHOLE_MACHINE.into(),
        };
        if let Some(Unit { scale, name: unit }) = boxes[0].unit(&terms) {
            plan.selection.formulas.push(Formula {
                name: format!("{label} in {unit}"),
                label: format!("{label} ({scope})"),
                expression: format!("{scale:e} * {{{name}}}").into(),
                unit,
                ..Formula::default()
            });
        }
        plan.figures.push(Figure { name: name.clone(), label: label.clone(), scope, counters });
        Ok(())
    }
}

/// Refuses a wildcard such as `uncore_imc*`, if it matches two kinds of PMU that may see the same traffic.
fn check_one_kind(boxes: &[&Pmu]) -> Result<()> {
    let kinds = Vec::from_iter(BTreeSet::from_iter(boxes.iter().map(|pmu| stem(&pmu.name))));
    if kinds.len() > 1 {
        return Err(Error::invalid("it matches several kinds of PMU, whose counts cannot be added")
            .with_cure(kinds.join(" or ")));
    }
    Ok(())
}

/// Refuses a `name=` that something else has, since counts are looked up by it.
fn check_label(plan: &Plan, label: Option<&str>) -> Result<()> {
    let figures = plan.figures.iter().flat_map(|figure| [&figure.name[..], &figure.label]);
    let mut taken = figures.chain([TIME, TSC, UNCORE_TIME]);
    match label.filter(|label| taken.any(|name| name.eq_ignore_ascii_case(label))) {
        Some(label) => Err(Error::invalid(format!("`{label}` is already the name of something else"))
            .with_cure("another name after name=")),
        None => Ok(()),
    }
}
