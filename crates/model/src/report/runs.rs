//! The runs that a result adds up, and the results that were merged into it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One region's totals in one run of the program. How they vary from run to run shows the noise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// How often the region ran.
    pub calls: u64,
    /// The total of each value.
    pub totals: BTreeMap<String, u64>,
    /// The energy of each domain.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub joules: BTreeMap<String, f64>,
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
