//! RAPL energy.

use std::time::Duration;

use crate::report::Region;

/// How to measure.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Wait for an update at both ends.
    pub aligned: bool,
    /// Measure the idle machine for this long on opening.
    pub idle_baseline: Option<Duration>,
}

/// Reads every domain at both ends of a region. It is `Send`.
#[derive(Debug)]
pub struct Meter {}

impl Meter {
    /// `package` means that of `cpu`. A domain that cannot be had is absent, with the reason.
    pub fn open(_cpu: usize, _options: &Options) -> Self {
        Self {}
    }

    /// Begins a region. Never fails or allocates.
    pub fn start(&mut self) {}

    /// Ends it. Never fails or allocates.
    pub fn end(&mut self) {}

    /// The last region's energy.
    pub fn joules(&self, _domain: &str) -> Option<f64> {
        None
    }

    /// Adds the last region's energy, and the absent domains, to `region`.
    pub fn describe(&self, _region: &mut Region) {}
}
