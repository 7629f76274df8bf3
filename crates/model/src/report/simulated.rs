//! Which counts of a simulated result come from a model of the processor.

use super::model::{Backend, Report};

/// The other simulated events are counted exactly.
const MODELLED: [&str; 4] = ["branch-misses", "l1i-misses", "l1d-misses", "llc-misses"];

impl Report {
    /// Whether the event `name` comes from a model of caches or of a branch predictor.
    pub fn is_modelled(&self, name: &str) -> bool {
        self.backend == Backend::Simulated && MODELLED.contains(&name)
    }
}
