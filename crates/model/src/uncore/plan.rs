//! [`Plan`]: the counters that add up to each figure.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::event::{Absent, Selection};
use crate::names::answers_to;
use crate::reason::Reason;

/// The bytes that one count of a memory controller stands for.
pub const LINE_BYTES: u64 = 64;
/// The scope of a figure that adds up all boxes and domains.
pub const WHOLE_MACHINE: &str = "whole machine";

/// What is to be counted outside the cores of one machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The values of a result, in order.
    pub figures: Vec<Figure>,
    /// Whether every channel has memory, so that one which counts nothing is faulty.
    pub all_populated: bool,
    /// The formulas, the notes, and the figures that cannot be had. It has no events.
    pub selection: Selection,
}

/// One value of a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    /// Its key.
    pub name: String,
    /// The name for people.
    pub label: String,
    /// Whose work it includes.
    pub scope: String,
    /// The counters that add up to it.
    pub counters: Vec<Counter>,
}

/// One event in one box and one domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Counter {
    /// How it is opened.
    pub attributes: Attributes,
    /// The number that the plan gives to its memory channel, if it counts DRAM traffic.
    pub channel: Option<usize>,
}

/// What `perf_event_open` is given for a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attributes {
    /// The number that the kernel has given the box's PMU.
    pub perf_type: u32,
    /// `config`, `config1` and `config2`.
    pub config: [u64; 3],
    /// The CPU through which its domain is read.
    pub cpu: usize,
}

impl Plan {
    /// Whether nothing was asked for.
    pub fn is_empty(&self) -> bool {
        self.figures.is_empty() && self.selection.absent.is_empty()
    }

    /// Adds its formulas and notes to those of the cores.
    pub fn extend(&self, cores: &mut Selection) {
        cores.formulas.extend(self.selection.formulas.iter().cloned());
        cores.notes.extend(self.selection.notes.iter().cloned());
        // On AMD, `llc-misses` is a default event that the cores lack.
        cores.absent.retain(|absent| !self.lists(&absent.name));
    }

    /// Whether `name` is one of its figures, or is absent from it.
    pub fn lists(&self, name: &str) -> bool {
        let figures = self.figures.iter().map(|figure| &figure.name);
        figures
            .chain(self.selection.absent.iter().map(|absent| &absent.name))
            .any(|own| answers_to(own, name))
    }

    /// Each counter once, in a fixed order.
    pub fn counters(&self) -> Vec<Counter> {
        let all = self.figures.iter().flat_map(|figure| figure.counters.iter().copied());
        Vec::from_iter(BTreeSet::from_iter(all))
    }

    /// Makes the figures for which `is_lost` holds absent, together with the metrics that need them.
    pub fn give_up(&mut self, is_lost: impl Fn(&Figure) -> bool, reason: &Reason) {
        for figure in Vec::from_iter(self.figures.extract_if(.., |figure| is_lost(figure))) {
            self.add_absent(&figure.name, reason);
        }
    }

    /// Records that `name` cannot be had, and so neither can the metrics that need it.
    pub fn add_absent(&mut self, name: &str, reason: &Reason) {
        let Selection { formulas, absent, .. } = &mut self.selection;
        let lost =
            formulas.extract_if(.., |formula| formula.expression.names().any(|it| answers_to(name, it)));
        absent.push(Absent::new(name, reason.clone()));
        absent.extend(lost.map(|formula| Absent::new(&formula.name, reason.clone())));
    }
}
