//! Under a hypervisor, a 0 counts only once its event has been seen to advance.

use rawpmc_linux::probe;
use rawpmc_model::processor::Cpuid;
use rawpmc_model::report::Verdict;

use super::sample::{Condition, Sample};
use super::{Metrics, metrics_end, metrics_start};

impl Metrics {
    /// Does the probe's work on these very counters, since another process may have chosen their events.
    pub(super) fn confirm_events(&mut self) {
        if self.details.hardware_slots == 0 || !Cpuid::here().has_hypervisor() {
            return;
        }
        self.details.selection.events.iter().for_each(probe::watch);
        self.first_zero_in_doubt(&self.details.baseline);
        let has_unconfirmed =
            |metrics: &Self| metrics.details.selection.events.iter().any(probe::is_unconfirmed);
        for _ in 0..probe::ROUNDS {
            if has_unconfirmed(self) {
                metrics_start(self);
                let _ = probe::provoke();
                metrics_end(self);
                self.doubt_zeros(&mut self.sample());
            }
        }
        self.details.has_unconfirmed = has_unconfirmed(self);
    }

    /// Marks a sample that is otherwise sound.
    #[cold]
    pub(super) fn doubt_zeros(&self, sample: &mut Sample) {
        if sample.is_valid()
            && let Some(slot) = self.first_zero_in_doubt(sample)
            && sample.condition.verdict() < Verdict::Unchecked
        {
            sample.condition = Condition::NeverAdvanced(slot);
        }
    }

    /// Each count above 0 confirms its event on the way.
    fn first_zero_in_doubt(&self, sample: &Sample) -> Option<usize> {
        let counted = self.events().filter(|&(_, slot)| sample.missing >> slot & 1 == 0);
        counted.filter(|&(event, slot)| probe::doubts(event, sample.counts[slot])).map(|(_, slot)| slot).min()
    }
}
