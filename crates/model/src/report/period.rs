//! The periods of a timeline, of which a result keeps a bounded number.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::passes::{Totals, entry};

/// A result keeps at most this many periods, which is about one for each pixel of a plot.
const MOST_PERIODS: usize = 1000;

/// What was measured in one interval of a timeline, or in several successive ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Period {
    /// When it began, in nanoseconds since the measurement did.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// How many intervals it adds up.
    pub intervals: u64,
    /// The total of each value that all of those intervals have.
    pub totals: Totals,
    /// The energy of each domain.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub energy: BTreeMap<String, Draw>,
    /// Whether one of its figures is an estimate, or is in doubt for another reason.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub doubtful: bool,
}

/// Some energy, and the time in which it was drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Draw {
    /// The energy.
    pub joules: f64,
    /// This exceeds the period if earlier ones were too short for RAPL to resolve.
    pub seconds: f64,
}

impl Period {
    /// The total of the value that `name` stands for.
    pub fn total(&self, name: &str) -> Option<u64> {
        Some(*entry(&self.totals, name)?.1)
    }

    /// Makes `next` a part of this period.
    pub fn absorb(&mut self, next: &Self) {
        self.end = next.end;
        self.intervals = self.intervals.saturating_add(next.intervals);
        self.doubtful |= next.doubtful;
        self.totals.retain(|name, total| {
            next.totals.get(name).inspect(|&&more| *total = total.saturating_add(more)).is_some()
        });
        for (domain, more) in &next.energy {
            let draw = self.energy.entry(domain.clone()).or_default();
            *draw = Draw { joules: draw.joules + more.joules, seconds: draw.seconds + more.seconds };
        }
    }

    /// Appends it to `timeline`. A timeline that is full has its neighbours joined, so any length takes the same room.
    pub fn append_to(self, timeline: &mut Vec<Self>) {
        let full = timeline.first().map_or(0, |first| first.intervals);
        match timeline.last_mut() {
            Some(last) if last.intervals < full => last.absorb(&self),
            _ => timeline.push(self),
        }
        if timeline.len() > MOST_PERIODS {
            let mut periods = std::mem::take(timeline).into_iter();
            while let Some(mut period) = periods.next() {
                periods.next().inspect(|next| period.absorb(next));
                timeline.push(period);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interval(number: u64, totals: &[(&str, u64)]) -> Period {
        let totals = totals.iter().map(|&(name, total)| (name.into(), total)).collect();
        Period { start: number, end: number + 1, intervals: 1, totals, ..Period::default() }
    }

    #[test]
    fn a_day_of_intervals_is_kept_in_even_periods_without_gaps_that_add_up() {
        const INTERVALS: u64 = 24 * 3600;
        let mut timeline = Vec::new();
        for number in 0..INTERVALS {
            interval(number, &[("a", number)]).append_to(&mut timeline);
            assert!(timeline.len() <= MOST_PERIODS);
        }
        assert_eq!((timeline[0].start, timeline[674].end, timeline.len()), (0, INTERVALS, 675));
        assert!(timeline.windows(2).all(|pair| pair[0].end == pair[1].start && pair[0].intervals == 128));
        let sum: Option<u64> = timeline.iter().map(|period| period.total("a")).sum();
        assert_eq!(sum, Some(INTERVALS * (INTERVALS - 1) / 2));
    }

    #[test]
    fn a_count_that_one_interval_lacks_is_not_in_their_period() {
        let mut period = interval(0, &[("a", 1), ("b", 2)]);
        period.absorb(&interval(1, &[("b", 3), ("c", 4)]));
        assert_eq!(["a", "b", "c"].map(|name| period.total(name)), [None, Some(5), None]);
    }
}
