//! A hypervisor may filter an event out, which then reads 0. So a count of 0 is trusted only once its
//! event has been seen to advance.

use rawpmc_linux::probe;
use rawpmc_model::processor::Cpuid;
use rawpmc_model::report::Verdict;

use super::sample::{Condition, Sample};
use super::{Metrics, metrics_end, metrics_start};

impl Metrics {
    /// Runs work that should advance every common event, and notes which did. It uses these very counters,
    /// since another process may have chosen their events.
    pub(super) fn confirm_events(&mut self) {
        if self.counting.hardware_slots == 0 || !Cpuid::here().has_hypervisor() {
            return;
        }
        self.counting.selection.events.iter().for_each(probe::watch);
        self.first_zero_in_doubt(&self.baseline);
        let has_unconfirmed =
            |metrics: &Self| metrics.counting.selection.events.iter().any(probe::is_unconfirmed);
        for _ in 0..probe::ROUNDS {
            if has_unconfirmed(self) {
                metrics_start(self);
                let _ = probe::provoke();
                metrics_end(self);
                self.doubt_zeros(&mut self.sample());
            }
        }
        self.has_unconfirmed = has_unconfirmed(self);
    }

    /// Makes a sample unchecked if it has a 0 for an event that has never advanced.
    #[cold]
    pub(super) fn doubt_zeros(&self, sample: &mut Sample) {
        if sample.is_valid()
            && let Some(slot) = self.first_zero_in_doubt(sample)
            && sample.condition.verdict() < Verdict::Unchecked
        {
            sample.condition = Condition::NeverAdvanced(slot);
        }
    }

    /// The first slot with such a 0. As a side effect, each count above 0 confirms its event.
    fn first_zero_in_doubt(&self, sample: &Sample) -> Option<usize> {
        let counted = self.events().filter(|&(_, slot)| sample.missing >> slot & 1 == 0);
        counted.filter(|&(event, slot)| probe::doubts(event, sample.counts[slot])).map(|(_, slot)| slot).min()
    }
}
