//! An image is a set of registers with their values. The image of a plan also tells which registers to save
//! and restore.

use std::collections::BTreeMap;

use rawpmc_model::plan::Plan;
use rawpmc_model::record::PRELOAD;
use rawpmc_model::{Counter, Error, Ring};
use serde::{Deserialize, Serialize};

use super::layout::{Control, Layout, Register, global_bit};

/// The code of retired instructions, which every general counter of Intel and AMD can count.
const INSTRUCTIONS: u64 = 0xC0;
/// AMD's Merge event, 0xFFF. It joins its counter to the one before it, for events that advance by over 15 a
/// cycle.
const MERGE: u64 = 0xF_0000_00FF;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(Register, u64)>", into = "Vec<(Register, u64)>")]
pub(crate) struct Image(BTreeMap<Register, u64>);

impl Image {
    /// Gives the register values that `plan` needs.
    pub(crate) fn of(plan: &Plan, layout: Layout) -> Result<Self, Error> {
        let mut image = Self::default();
        for assignment in &plan.assignments {
            let event = &plan.selection.events[assignment.event];
            let unfit = |what: String| {
                Error::invalid(format!("`{}` needs {what}, which is no PMU register of this CPU", event.name))
            };
            if !layout.has(Register::Control(assignment.counter)) {
                return Err(unfit(assignment.counter.to_string()));
            }
            let control = match assignment.counter {
                Counter::Fixed(index) => Control::fixed(index, assignment.fixed_any_thread, event.ring),
                Counter::General(index) => {
                    let config = assignment.config.ok_or_else(|| unfit("a fixed counter".into()))?;
                    Control::general(index, config, Some(event.ring))
                }
            };
            image.count(layout, control, PRELOAD);
            if let (true, Counter::General(index)) = (assignment.merged, assignment.counter) {
                // The Merge counter holds the top 16 bits of the pair's count.
                image.count(layout, Control::general(index + 1, MERGE, None), 0);
            }
            if let Some((address, value)) = assignment.extra {
                let register = Register::extra(address).filter(|&register| layout.has(register));
                image.0.insert(register.ok_or_else(|| unfit(format!("MSR {address:#x}")))?, value);
            }
        }
        Ok(image)
    }

    /// Gives an image of the same counters with events that any loop causes, to test that they count.
    pub(crate) fn for_proof(&self, layout: Layout) -> Self {
        let mut proof = Self::default();
        for counter in self.counters() {
            let control = match counter {
                Counter::Fixed(index) => Control::fixed(index, false, Ring::All),
                Counter::General(index) => Control::general(index, INSTRUCTIONS, Some(Ring::All)),
            };
            proof.count(layout, control, PRELOAD);
        }
        proof
    }

    fn count(&mut self, layout: Layout, control: Control, start: u64) {
        self.0.insert(Register::Control(control.counter), control.bits);
        self.0.insert(Register::Count(control.counter), start);
        if layout.has_global {
            *self.0.entry(Register::Global).or_default() |= global_bit(control.counter);
        }
    }

    /// Lists the registers in the order of writing: extra registers, counts, controls, and the global enable.
    /// The controls go from the highest counter down, since AMD wants a Merge event enabled before its
    /// partner.
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (Register, u64)> + '_ {
        self.0.iter().rev().map(|(&register, &value)| (register, value))
    }

    /// The registers that keep their value while the counters run.
    pub(crate) fn settled(&self) -> impl Iterator<Item = (Register, u64)> + '_ {
        self.iter().filter(|(register, _)| !matches!(register, Register::Count(_)))
    }

    /// Lists the counters of the image, lowest first.
    pub(crate) fn counters(&self) -> impl Iterator<Item = Counter> + '_ {
        self.0.keys().filter_map(|register| match register {
            Register::Control(counter) => Some(*counter),
            _ => None,
        })
    }

    pub(crate) fn get(&self, register: Register) -> Option<u64> {
        self.0.get(&register).copied()
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(Register) -> bool) {
        self.0.retain(|&register, _| keep(register));
    }

    /// Adds the registers of `other` that this lacks.
    pub(crate) fn fill_from(&mut self, other: &Self) {
        for (register, value) in other.iter() {
            self.0.entry(register).or_insert(value);
        }
    }
}

impl From<Vec<(Register, u64)>> for Image {
    fn from(values: Vec<(Register, u64)>) -> Self {
        Self(values.into_iter().collect())
    }
}

impl From<Image> for Vec<(Register, u64)> {
    fn from(image: Image) -> Self {
        image.iter().collect()
    }
}
