//! [`Reading`]: a snapshot of every energy counter.

use std::time::Duration;

use super::counter::Point;

/// All counters at one moment. It means something only to the [`Sensors`](super::Sensors) that filled it.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub(super) points: Vec<Point>,
    pub(super) cpu: Option<usize>,
    /// For how long the machine has been suspended. A suspend may reset the registers, and stops the clock.
    pub(super) suspended: Duration,
}

impl Reading {
    /// A reading of no counters.
    pub const EMPTY: Self = Self { points: Vec::new(), cpu: None, suspended: Duration::ZERO };

    /// How long the reading took. Energy that was drawn in that time may fall on either side of it.
    pub fn span(&self) -> Duration {
        let ends = self.points.first().zip(self.points.last());
        ends.map_or(Duration::ZERO, |(first, last)| last.time.saturating_sub(first.asked))
    }
}
