//! Derived metrics.

use serde::{Deserialize, Serialize};

/// A figure computed from counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Formula {
    /// The key in results: `ipc`, `frontend-bound`.
    pub name: String,
    /// The name for people.
    pub label: String,
    /// What follows the figure: `%`, `GHz` or nothing.
    pub unit: String,
    /// Arithmetic over event names and `time`, in nanoseconds.
    pub expression: String,
}

impl Formula {
    /// `None` if a count is missing or a divisor is zero.
    pub fn evaluate(&self, _count: &dyn Fn(&str) -> Option<f64>) -> Option<f64> {
        None
    }
}
