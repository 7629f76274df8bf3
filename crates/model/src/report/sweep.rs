//! The points of a sweep. Each is an outermost region, with the named regions of its command inside it.

use super::model::{Region, Report};
use super::point::Point;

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
