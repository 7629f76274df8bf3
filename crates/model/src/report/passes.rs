//! The counts of each pass, and computing a formula from them.
//!
//! Two executions never run alike, so a ratio is taken from one pass wherever one has all its counts.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use crate::expr::Expr;
use crate::names::find_named;

/// The names of the core's cycles.
pub const CYCLES: &[&str] =
    &["cycles", "CPU_CLK_UNHALTED.THREAD", "CPU_CLK_UNHALTED.CORE", "ls_not_halted_cyc", "cpu-cycles"];

/// The events that say how long a pass ran, the best first, each with all its names.
pub const CLOCKS: [&[&str]; 3] =
    [CYCLES, &["TOPDOWN.SLOTS", "slots"], &["ref-cycles", "CPU_CLK_UNHALTED.REF_TSC"]];

/// Passes ran alike if the longest took no more than this many times the cycles of the shortest.
const ALIKE: f64 = 1.03;

pub(super) const NEEDS_A_COUNT: &str = "the formula needs a count that is absent";

/// The total of each value, by name.
pub type Totals = BTreeMap<String, u64>;

/// The entry of `totals` that `name` stands for.
pub(super) fn entry<'a>(totals: &'a Totals, name: &str) -> Option<(&'a String, &'a u64)> {
    totals.get_key_value(name).or_else(|| find_named(totals, name, |&(name, _)| (name, "")))
}

/// What one pass counted in a region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    /// It is empty if the pass was invalid.
    pub totals: Totals,
    /// Whether the events took turns at the counters, so that the totals were scaled up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

impl Pass {
    /// The total of the value that `name` stands for.
    pub fn total(&self, name: &str) -> Option<u64> {
        Some(*entry(&self.totals, name)?.1)
    }

    fn length(&self, clock: &[&str]) -> Option<f64> {
        Some(clock.iter().find_map(|name| self.total(name)).filter(|&length| length > 0)? as f64)
    }
}

/// The counts that one formula is computed from.
#[derive(Default)]
pub(super) struct Operands<'a> {
    pub counts: IndexMap<&'a str, f64>,
    /// Whether some are scaled up from a part of the time.
    pub estimated: bool,
    /// Whether they are from several passes that are not known to have run alike.
    pub passes_differ: bool,
}

impl<'a> Operands<'a> {
    /// Takes the values with exactly these `names` from as few of `passes` as it can.
    ///
    /// If that is several, and the formula is a share of cycles or slots, each pass is scaled to the length of the
    /// first. Any other formula relates amounts of work, which a slower pass does not change.
    pub fn of_passes(names: IndexSet<&'a str>, passes: &[Pass]) -> Result<Self, &'static str> {
        let is_share = CLOCKS
            .into_iter()
            .flatten()
            .any(|clock| find_named(&names, clock, |&&name| (name, "")).is_some());
        let (mut lacking, mut sources) = (names, Vec::new());
        while !lacking.is_empty() {
            let offered = |pass: &Pass| {
                Vec::from_iter(lacking.iter().copied().filter(|&name| pass.totals.contains_key(name)))
            };
            let best =
                passes.iter().rev().map(|pass| (pass, offered(pass))).max_by_key(|(_, names)| names.len());
            let (pass, names) = best.filter(|(_, names)| !names.is_empty()).ok_or(NEEDS_A_COUNT)?;
            lacking.retain(|name| !names.contains(name));
            sources.push((pass, names));
        }
        let lengths_by =
            |clock| sources.iter().map(|(pass, _)| pass.length(clock)).collect::<Option<Vec<_>>>();
        let lengths =
            if sources.len() > 1 { CLOCKS.into_iter().find_map(lengths_by) } else { Some(vec![1.0]) };
        if is_share && lengths.is_none() {
            return Err("its counts are from several passes, and some of those counted no cycles");
        }
        let are_alike =
            |lengths: &Vec<f64>| lengths.iter().all(|one| lengths.iter().all(|other| *one <= other * ALIKE));
        let mut operands =
            Self { passes_differ: !lengths.as_ref().is_some_and(are_alike), ..Self::default() };
        for (index, (pass, names)) in sources.into_iter().enumerate() {
            let scale =
                lengths.as_ref().filter(|_| is_share).map_or(1.0, |lengths| lengths[0] / lengths[index]);
            operands.counts.extend(names.into_iter().map(|name| (name, pass.totals[name] as f64 * scale)));
            operands.estimated |= pass.estimated;
        }
        Ok(operands)
    }

    /// The value of `expression` for one of `parts` equal parts. `own_name` gives the value that an operand stands for.
    pub fn evaluate(
        &self,
        expression: &Expr,
        own_name: impl Fn(&str) -> Option<&'a str>,
        parts: f64,
    ) -> Option<f64> {
        expression
            .eval(|name| Some(self.counts.get(name).or_else(|| self.counts.get(own_name(name)?))? / parts))
    }
}
