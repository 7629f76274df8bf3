//! One point of a sweep.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One value of each parameter, and the command that they make.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    /// The name of the region that is its whole command: `n=32, threads=4`.
    pub name: String,
    /// The command line, with the values filled in.
    pub command: String,
    /// The value of each parameter.
    pub parameters: BTreeMap<String, String>,
}
