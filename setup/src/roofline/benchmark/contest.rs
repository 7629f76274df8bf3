//! The trials of all kernels for one ceiling, and what they prove.

use std::time::Duration;

use super::worker::{Outcome, Task};

/// A ceiling is confirmed by a second undisturbed trial that reaches this share of the best.
const AGREEMENT: f64 = 0.95;
/// A kernel gets no more trials once two undisturbed ones have stayed below this share of the best.
const HOPELESS: f64 = 0.85;

pub(super) struct Entrant<'a> {
    pub(super) task: Task<'a>,
    pub(super) outcomes: Vec<Outcome>,
}

impl Entrant<'_> {
    fn undisturbed(&self) -> impl Iterator<Item = f64> {
        self.outcomes.iter().filter(|outcome| outcome.is_undisturbed).map(|outcome| outcome.rate)
    }

    pub(super) fn best(&self) -> f64 {
        self.outcomes.iter().map(|outcome| outcome.rate).fold(0.0, f64::max)
    }

    pub(super) fn may_beat(&self, rate: f64) -> bool {
        self.undisturbed().count() < 2 || self.best() >= HOPELESS * rate
    }
}

pub(super) struct Contest<'a> {
    /// How long each trial is measured for.
    pub(super) length: Duration,
    /// There is at least one.
    pub(super) entrants: Vec<Entrant<'a>>,
}

impl<'a> Contest<'a> {
    pub(super) fn new(length: Duration, tasks: impl Iterator<Item = Task<'a>>) -> Self {
        Self { length, entrants: tasks.map(|task| Entrant { task, outcomes: Vec::new() }).collect() }
    }

    pub(super) fn leader(&self) -> &Entrant<'a> {
        self.entrants.iter().max_by(|one, other| one.best().total_cmp(&other.best())).expect("there is one")
    }

    /// Whether every kernel has had an undisturbed trial, and two such trials agree with the best.
    pub(super) fn is_settled(&self) -> bool {
        let least = AGREEMENT * self.leader().best();
        self.entrants.iter().all(|entrant| entrant.undisturbed().next().is_some())
            && self.entrants.iter().flat_map(Entrant::undisturbed).filter(|&rate| rate >= least).count() >= 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::roofline::benchmark::kernels::Arithmetic;

    /// A negative rate stands for a disturbed trial.
    fn is_settled(rates: [&[f64]; 2]) -> bool {
        let task = Task::Arithmetic(&Arithmetic::supported()[0]);
        let outcome = |rate: &f64| Outcome { rate: rate.abs(), is_undisturbed: *rate > 0.0 };
        let entrants =
            rates.map(|rates| Entrant { task, outcomes: rates.iter().map(outcome).collect() }).into();
        Contest { length: Duration::ZERO, entrants }.is_settled()
    }

    #[test]
    fn a_ceiling_needs_two_undisturbed_trials_that_agree_and_a_fair_trial_of_each_kernel() {
        assert!(is_settled([&[50.0, -20.0, 49.0], &[30.0]]));
        assert!(!is_settled([&[50.0, -49.0, 40.0], &[30.0]]));
        assert!(!is_settled([&[50.0, -60.0, 49.0], &[30.0]]));
        assert!(!is_settled([&[50.0, 49.0], &[-30.0]]));
    }
}
