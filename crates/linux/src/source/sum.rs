//! [`SampleSum`]: adding up the counts of threads, CPUs or successive intervals, in constant memory.

use rawpmc_model::Reason;
use rawpmc_model::report::Verdict;
use rawpmc_model::report::combine::add_new;

use super::Sample;
use crate::perf::{Count, Coverage};

/// The sum of some samples' counts and disturbances.
///
/// If every term has a count, the sum is exactly theirs, estimates included. While events take turns, a short term
/// may never have had a counter. The other terms are then scaled up to cover its time, and the sum is an estimate.
#[derive(Clone, Debug)]
pub struct SampleSum {
    columns: Vec<ColumnSum>,
    withheld: Option<Reason>,
    disturbances: Vec<(Verdict, Reason)>,
}

#[derive(Clone, Copy, Debug)]
struct ColumnSum {
    /// The sum of the terms that have a count.
    count: Count,
    coverage: Coverage,
    /// The time of the terms that have none.
    missed_time: u64,
}

impl SampleSum {
    /// The sum of no samples.
    pub fn new(columns: usize) -> Self {
        let zero = ColumnSum { count: Count::Exact(0), coverage: Coverage::default(), missed_time: 0 };
        Self { columns: vec![zero; columns], withheld: None, disturbances: Vec::new() }
    }

    /// Adds the counts of `sample`, and what is wrong with them.
    pub fn add(&mut self, sample: &Sample) {
        for (column, &count) in sample.counts.iter().enumerate() {
            self.add_count(column, count, sample.coverage.get(column).copied().unwrap_or_default());
        }
        self.withheld = self.withheld.take().or_else(|| sample.withheld.clone());
        add_new(&mut self.disturbances, sample.disturbances.iter().cloned());
    }

    pub(super) fn add_count(&mut self, column: usize, count: Count, Coverage { enabled, running }: Coverage) {
        let sum = &mut self.columns[column];
        let running = match count {
            Count::Exact(_) => enabled,
            Count::Estimated(_) => running.min(enabled),
            Count::Missing => 0,
        };
        sum.coverage = sum.coverage.plus(Coverage { enabled, running });
        match count {
            Count::Missing if enabled > 0 => sum.missed_time += enabled,
            _ => sum.count = sum.count.plus(count),
        }
    }

    /// The sum so far. It has no time and no shared counters.
    pub fn sample(&self) -> Sample {
        Sample {
            counts: self.columns.iter().map(ColumnSum::whole).collect(),
            coverage: self.columns.iter().map(|sum| sum.coverage).collect(),
            withheld: self.withheld.clone(),
            disturbances: self.disturbances.clone(),
            ..Sample::default()
        }
    }
}

impl ColumnSum {
    fn whole(&self) -> Count {
        let Some(count) = self.count.value().filter(|_| self.missed_time > 0) else { return self.count };
        let time = self.coverage.enabled;
        let scaled = (u128::from(count) * u128::from(time)).checked_div((time - self.missed_time).into());
        scaled.and_then(|count| count.try_into().ok()).map_or(Count::Missing, Count::Estimated)
    }
}

#[cfg(test)]
mod tests {
    use Count::{Estimated, Exact, Missing};

    use super::*;

    /// Each term is a count, its time, and for how much of that it had a counter.
    fn sum(terms: &[(Count, u64, u64)]) -> (Count, Option<f64>) {
        let mut sum = SampleSum::new(1);
        for &(count, enabled, running) in terms {
            sum.add_count(0, count, Coverage { enabled, running });
        }
        (sum.sample().counts[0], sum.sample().coverage[0].share())
    }

    #[test]
    fn terms_that_have_counts_add_up_exactly() {
        assert_eq!(sum(&[(Exact(7), 10, 10), (Exact(0), 0, 0), (Exact(5), 30, 30)]), (Exact(12), Some(1.0)));
        assert_eq!(sum(&[(Exact(7), 10, 10), (Estimated(90), 30, 10)]), (Estimated(97), Some(0.5)));
    }

    #[test]
    fn a_term_that_had_no_counter_is_estimated_from_the_others() {
        assert_eq!(sum(&[(Exact(600), 30, 30), (Missing, 10, 0)]), (Estimated(800), Some(0.75)));
    }

    #[test]
    fn there_is_no_sum_if_no_term_had_a_counter_or_one_could_not_be_read() {
        assert_eq!(sum(&[(Missing, 10, 0), (Exact(0), 0, 0)]).0, Missing);
        assert_eq!(sum(&[(Exact(600), 30, 30), (Missing, 0, 0)]).0, Missing);
    }
}
