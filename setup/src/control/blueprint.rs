//! Plans what each CPU's registers and record will hold. Nothing here changes the machine.

use std::collections::BTreeMap;

use rawpmc_model::events;
use rawpmc_model::plan::{Plan, plan, plan_beside};
use rawpmc_model::processor::Processor;
use rawpmc_model::record::{Programmed, Record};
use rawpmc_model::{Counter, CpuList, Error, Request, Ring, Selection};
use serde::{Deserialize, Serialize};

use super::Result;
use crate::machine::{Machine, kernel};
use crate::registers::{Image, Layout};

/// The blueprint of each CPU, by the CPU's number.
pub(crate) type Blueprints = BTreeMap<usize, Blueprint>;

/// How one CPU is to be set up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Blueprint {
    pub(crate) table: String,
    pub(crate) ring: Ring,
    pub(crate) selection: Selection,
    pub(crate) counters: Vec<Placed>,
    pub(crate) energy: bool,
    pub(crate) layout: Layout,
    pub(crate) image: Image,
}

/// A hardware event on its counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Placed {
    #[serde(flatten)]
    pub(crate) programmed: Programmed,
    pub(crate) config: Option<u64>,
    pub(crate) extra: Option<(u32, u64)>,
    /// Whether the event corrupts the counter of the same number on the SMT sibling.
    leaks: bool,
}

impl Blueprint {
    pub(crate) fn new(processor: &Processor, plan: Plan, ring: Ring, energy: bool) -> Result<Self> {
        let pmu = processor.pmu.as_ref().ok_or_else(|| Error::unavailable("there is no PMU"))?;
        let layout = Layout::new(processor.identity.vendor, pmu);
        let image = Image::of(&plan, layout)?;
        let counters = plan.assignments.iter().map(|assignment| {
            let is_fixed = matches!(assignment.counter, Counter::Fixed(_));
            let width = if is_fixed { pmu.fixed_width } else { pmu.general_width };
            let programmed = Programmed { event: assignment.event, counter: assignment.counter, width };
            Placed { programmed, config: assignment.config, extra: assignment.extra, leaks: assignment.leaks }
        });
        let counters = counters.collect();
        Ok(Self { table: plan.table, ring, selection: plan.selection, counters, energy, layout, image })
    }

    /// Finds a counter that this CPU and its SMT `sibling` both use, where one's event corrupts the other's
    /// count.
    pub(super) fn leak_with(&self, sibling: &Self) -> Option<Counter> {
        let pairs =
            self.counters.iter().flat_map(|ours| sibling.counters.iter().map(move |theirs| (ours, theirs)));
        let mut shared = pairs.filter(|(ours, theirs)| ours.programmed.counter == theirs.programmed.counter);
        shared.find(|(ours, theirs)| ours.leaks || theirs.leaks).map(|(ours, _)| ours.programmed.counter)
    }

    pub(super) fn record(&self, boot_id: &str, generation: u64) -> Record {
        Record {
            boot_id: boot_id.into(),
            generation,
            table: self.table.clone(),
            ring: self.ring,
            selection: self.selection.clone(),
            counters: self.counters.iter().map(|placed| placed.programmed).collect(),
            energy: self.energy,
        }
    }
}

/// Plans `request` for each of `cpus`. On a hybrid processor, each CPU gets the plan for its kind of core.
pub(crate) fn for_this_machine(
    machine: &dyn Machine,
    cpus: &CpuList,
    request: &Request,
    energy: bool,
) -> Result<Blueprints> {
    let view = kernel::view(machine);
    plan_each(machine, cpus, request, energy, |cpu| {
        let processor = machine.processor(cpu, &view)?;
        kernel::require_pmu(machine, &processor, &view).map(|()| processor)
    })
}

/// Plans a dry run for `model`, or for this machine. If this machine hides its PMU, the plan uses the usual
/// PMU of its processor.
pub(crate) fn preview(
    machine: &dyn Machine,
    cpus: &CpuList,
    request: &Request,
    energy: bool,
    model: Option<&str>,
) -> Result<Blueprints> {
    if let Some(model) = model {
        let processor = events::processor_named(model, &request.tables)?;
        let blueprint = Blueprint::new(&processor, plan(&processor, request)?, request.ring, energy)?;
        return Ok(cpus.iter().map(|cpu| (cpu, blueprint.clone())).collect());
    }
    let view = kernel::view(machine);
    plan_each(machine, cpus, request, energy, |cpu| match machine.processor(cpu, &view)? {
        Processor { identity, pmu: None } => {
            events::processor_named(&events::model_name(&identity), &request.tables)
        }
        processor => Ok(processor),
    })
}

fn plan_each(
    machine: &dyn Machine,
    cpus: &CpuList,
    request: &Request,
    energy: bool,
    describe: impl Fn(usize) -> Result<Processor>,
) -> Result<Blueprints> {
    kernel::require_online(machine, cpus)?;
    let mut kinds: Vec<(Processor, Plan)> = Vec::new();
    let mut blueprints = Blueprints::new();
    for cpu in cpus.iter() {
        let processor = describe(cpu)?;
        if kinds.iter().all(|(known, _)| *known != processor) {
            kinds.push((processor.clone(), plan(&processor, request)?));
        }
        let (_, alone) = kinds.iter().find(|(known, _)| *known == processor).expect("it was just added");
        let leaks_to_sibling = alone.assignments.iter().any(|assignment| assignment.leaks)
            && kernel::siblings(machine, cpu).iter().any(|sibling| blueprints.contains_key(&sibling));
        let plan = if leaks_to_sibling { plan_beside(&processor, request, alone)? } else { alone.clone() };
        blueprints.insert(cpu, Blueprint::new(&processor, plan, request.ring, energy)?);
    }
    Ok(blueprints)
}
