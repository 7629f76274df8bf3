//! The runs that a result adds up, and the results that were merged into it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::passes::{Operands, Pass, Totals, entry};
use crate::expr::Expr;
use crate::reason::{Code, Reason};

/// Whether a total with these marks leaves out some of the parts that shared its meter.
pub(super) fn is_lower_bound(marks: &[Reason]) -> bool {
    marks.iter().any(|mark| mark.code == Code::SharedMeter)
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
    /// The time of its longest thread or process over the mean, if it had several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imbalance: Option<f64>,
}

impl Run {
    /// The total of the value that `name` stands for.
    pub fn total(&self, name: &str) -> Option<u64> {
        Some(*entry(&self.totals, name)?.1)
    }

    /// The value of `expression` for one of `parts` equal parts of the run.
    pub fn evaluate(&self, expression: &Expr, parts: f64) -> Option<f64> {
        if self.passes.is_empty() {
            return expression.eval(|name| Some(self.total(name)? as f64 / parts));
        }
        let own_name = |name: &str| Some(&entry(&self.totals, name)?.0[..]);
        let names = expression.names().map(own_name).collect::<Option<_>>()?;
        Operands::of_passes(names, &self.passes).ok()?.evaluate(expression, own_name, parts)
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
