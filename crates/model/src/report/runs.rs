//! What a result is made of: the passes of a run, the runs that it adds up, and the results merged into it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::expr::Expr;
use crate::names::find_named;

/// The total of each value, by name.
pub type Totals = BTreeMap<String, u64>;

fn total(totals: &Totals, name: &str) -> Option<u64> {
    Some(*find_named(totals, name, |&(name, _)| (name, ""))?.1)
}

/// What one pass counted in a region. A ratio is taken from one pass, since two executions never run alike.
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
        total(&self.totals, name)
    }

    /// The first of `passes` that has all that `expression` names.
    pub(super) fn for_all<'a>(passes: &'a [Self], expression: &Expr) -> Option<&'a Self> {
        passes.iter().find(|pass| expression.names().all(|name| pass.total(name).is_some()))
    }
}

/// One region's totals in one run of the program. How they vary from run to run shows the noise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// How often the region ran.
    pub calls: u64,
    /// The total of each value.
    pub totals: Totals,
    /// The totals of each pass, if there were several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passes: Vec<Pass>,
    /// The energy of each domain.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub joules: BTreeMap<String, f64>,
}

impl Run {
    /// The total of the value that `name` stands for.
    pub fn total(&self, name: &str) -> Option<u64> {
        total(&self.totals, name)
    }

    /// The value of `expression` for one of `parts` equal parts of the run.
    pub fn evaluate(&self, expression: &Expr, parts: f64) -> Option<f64> {
        let totals = Pass::for_all(&self.passes, expression).map_or(&self.totals, |pass| &pass.totals);
        expression.eval(|name| Some(total(totals, name)? as f64 / parts))
    }
}

/// One measurement in a merged result. A later merge recognises it by this, and does not add it again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Text that no other measurement has.
    pub id: String,
    /// Its MPI or Slurm rank.
    pub rank: Option<u32>,
    /// How many runs it adds to those of its rank: 0 for a further process of the same run.
    pub runs: u64,
}
