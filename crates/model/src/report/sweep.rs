//! The points of a sweep. Each is an outermost region, with the named regions of its command inside it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::model::{Region, Report};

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

impl Report {
    /// The point that `region` is, or lies in.
    pub fn point_of(&self, region: &Region) -> Option<&Point> {
        let outermost = region.parents.first().unwrap_or(&region.name);
        self.sweep.iter().find(|point| point.name == *outermost)
    }

    /// Whether `region` is the whole command of a point.
    pub fn is_point(&self, region: &Region) -> bool {
        region.parents.is_empty() && self.point_of(region).is_some()
    }
}
