//! The budget for runs beyond the first ones.

use std::time::Duration;

use rawpmc_model::report::Report;
use rawpmc_model::report::text::plural;

use crate::machine::{Host, Machine};

/// When to go on beyond the runs of `-r`. Their number doubles each time.
#[derive(Clone, Copy)]
pub(crate) struct MoreRuns<'a> {
    /// The most runs of each command in all.
    pub(crate) most: u32,
    /// No runs are added that would be expected to end later than this after the start.
    pub(crate) longest: Option<Duration>,
    /// Decides from each command's report so far.
    pub(crate) are_needed: &'a dyn Fn(Vec<Report>) -> bool,
}

impl MoreRuns<'_> {
    /// Tells the user, before any execution, how many there can be.
    pub(super) fn announce(&self, warm_up: u32, repeat: u32, passes: usize) {
        let executions = |runs: u32| u64::from(warm_up) + u64::from(runs) * passes as u64;
        if self.most > repeat {
            Host.note(&format!(
                "each command is executed {}, and up to {} while a gate cannot tell; -r or --max-runs sets that",
                plural(executions(repeat), "time"),
                executions(self.most)
            ));
        }
    }

    /// How many runs may follow the `made` ones, which took `spent`.
    pub(super) fn allowed(&self, made: u32, spent: Duration) -> u32 {
        let in_time = |longest: Duration| {
            longest.saturating_sub(spent).as_nanos() * u128::from(made) / spent.as_nanos().max(1)
        };
        let in_time = self.longest.and_then(|longest| u32::try_from(in_time(longest)).ok());
        made.min(self.most.saturating_sub(made)).min(in_time.unwrap_or(u32::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runs_double_as_far_as_their_number_and_the_time_allow() {
        let more = MoreRuns { most: 100, longest: Some(Duration::from_secs(300)), are_needed: &|_| true };
        for (made, seconds, expected) in [(10, 1, 10), (80, 1, 20), (100, 1, 0), (10, 200, 5), (10, 400, 0)] {
            assert_eq!(more.allowed(made, Duration::from_secs(seconds)), expected, "{made} in {seconds} s");
        }
    }
}
