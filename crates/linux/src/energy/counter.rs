//! One wrapping counter, followed from reading to reading so that its total only grows.

use std::time::Duration;

use super::domain::Quantity;
use super::host::{Gauge, Host};

const MOST_WATTS: f64 = rawpmc_read::powercap::MOST_WATTS as f64;
/// A rise ten times as steep is a counter that was reset, as it is by a suspend.
const ABSURD_WATTS: f64 = 10.0 * MOST_WATTS;
/// The number of values that a RAPL register takes.
pub(super) const REGISTER_RANGE: u128 = 1 << 32;

/// The state of a counter at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Point {
    /// The energy since the counter was opened.
    pub energy: Quantity,
    /// The value was taken between these two moments.
    pub asked: Duration,
    pub time: Duration,
    pub is_read: bool,
    /// How often the counter has jumped, as it does when it is reset.
    pub jumps: u64,
    /// How often it went unread for long enough to hide a wrap.
    pub long_gaps: u64,
}

pub(super) struct EnergyCounter {
    gauge: Gauge,
    unit: Quantity,
    range: u128,
    /// For how long `gauge` may go unread.
    pub longest_gap: Duration,
    /// perf's count of the same register, which is read in place of `gauge` after a longer time.
    backup: Option<Backup>,
    first: u64,
    steps: u128,
    last: Point,
}

struct Backup {
    gauge: Gauge,
    first: u64,
    longest_gap: Duration,
}

/// The shortest time in which `steps` of `unit` can be used up.
pub(super) fn time_to_draw(steps: u128, unit: Quantity) -> Duration {
    Duration::try_from_secs_f64(steps as f64 * unit.joules() / MOST_WATTS).unwrap_or(Duration::MAX)
}

impl EnergyCounter {
    /// `gauge` counts `unit`s modulo `range`. `None` if it cannot be read.
    pub fn new(host: &dyn Host, gauge: Gauge, unit: Quantity, range: u128) -> Option<Self> {
        let first = gauge()?;
        let last = Point { time: host.now(), ..Point::default() };
        let longest_gap = time_to_draw(range, unit);
        Some(Self { gauge, unit, range, longest_gap, backup: None, first, steps: 0, last })
    }

    pub fn began_at_zero(&self) -> bool {
        u128::from(self.first) % self.range == 0
    }

    /// Ties perf's count to this one, which must not have been read yet. The two are comparable only if
    /// no update falls between their first readings.
    pub fn back_with(&mut self, gauge: Gauge, longest_gap: Duration) {
        for _ in 0..16 {
            if let (Some(before), Some(first), Some(after)) = ((self.gauge)(), gauge(), (self.gauge)())
                && before == after
            {
                self.first = after;
                self.backup = Some(Backup { gauge, first, longest_gap });
                return;
            }
        }
    }

    /// The source's own value, at the least cost.
    pub fn raw(&self) -> Option<u64> {
        (self.gauge)()
    }

    /// Makes one system call. `asked`, the present time, chooses which.
    pub fn read(&mut self, host: &dyn Host, asked: Duration) -> Point {
        let backup = self.backup.as_ref().filter(|_| asked.saturating_sub(self.last.time) > self.longest_gap);
        let value = backup.map_or(&self.gauge, |backup| &backup.gauge)();
        let time = host.now();
        let Some(value) = value else { return Point { asked, time, is_read: false, ..self.last } };
        let gap = time.saturating_sub(self.last.time);
        let (rise, is_certain) = match backup {
            None => (
                self.rise_to(u128::from(value) + self.range - u128::from(self.first) % self.range),
                gap <= self.longest_gap,
            ),
            Some(backup) => {
                let steps =
                    u128::from(value.wrapping_sub(backup.first)) * Quantity::PERF_UNIT.0 / self.unit.0;
                match steps.checked_sub(self.steps) {
                    Some(rise) => (rise, gap <= backup.longest_gap),
                    // The kernel lost whole wraps; what is left over is still right.
                    None => (self.rise_to(steps), false),
                }
            }
        };
        self.steps += rise;
        let is_absurd = Quantity(rise * self.unit.0).joules() > ABSURD_WATTS * (gap.as_secs_f64() + 0.01);
        if is_absurd {
            // perf took the jump in its own way, so the two counts no longer agree.
            self.backup.iter_mut().for_each(|backup| backup.longest_gap = Duration::ZERO);
        }
        self.last = Point {
            energy: Quantity(self.steps * self.unit.0),
            asked,
            time,
            is_read: true,
            jumps: self.last.jumps + u64::from(is_absurd),
            long_gaps: self.last.long_gaps + u64::from(!is_certain),
        };
        self.last
    }

    /// The least rise that brings the total to `steps`, modulo the range.
    fn rise_to(&self, steps: u128) -> u128 {
        (steps + self.range - self.steps % self.range) % self.range
    }
}
