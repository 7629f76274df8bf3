//! When the next sample of a series is due.

use std::time::Duration;

/// Samples keep to a grid, so a late one neither shifts the rest nor is followed by a burst.
pub(crate) fn next_due(last: Duration, period: Duration) -> Duration {
    let periods = (last + period / 2).div_duration_f64(period).floor();
    period.mul_f64(periods + 1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_sample_keeps_the_grid_and_is_not_followed_at_once() {
        let due = |last| next_due(Duration::from_millis(last), Duration::from_millis(100)).as_millis();
        assert_eq!([0, 100, 130, 190, 86_400_001].map(due), [100, 200, 200, 300, 86_400_100]);
    }
}
