//! Which events a hypervisor's filter is known to deny.

use super::format::Definition;
use super::needs::{MODIFIERS, Needs};
use super::syntax::Spec;
use super::table::Table;

impl Table {
    /// Whether the event stayed at 0 although the probe's workload causes it. An event that the workload
    /// does not cause may still count, so it is not refused.
    pub(super) fn is_filtered(&self, needs: &Needs) -> bool {
        let encoding = needs.encoding();
        let advances = self.pmu().and_then(|pmu| pmu.probe?.advances(encoding));
        advances == Some(false) && self.is_provoked(needs)
    }

    /// Whether the probe's workload causes the event. It causes every portable event, under any name, and
    /// those that a rule marks as `provoked`.
    fn is_provoked(&self, needs: &Needs) -> bool {
        let code = needs.encoding().config & !MODIFIERS;
        let is_it = |event: &Definition| {
            event.config(0).is_some_and(|config| config & !MODIFIERS == code)
                || event.fixed.is_some_and(|fixed| needs.fixed == Some(fixed))
        };
        self.portable.names().filter_map(|name| self.events.get(name)).any(|(_, event)| is_it(event))
            || self.rules_for(code).any(|rule| rule.provoked || rule.stands_in_for.is_some())
    }

    /// The names of the events that the hypervisor filters out: the portable ones, perf's, then the rest.
    pub fn filtered_events(&self) -> Vec<&str> {
        let Some(pmu) = self.pmu().filter(|pmu| pmu.probe.is_some()) else { return Vec::new() };
        let is_filtered = |event| {
            let needs = self.needs(pmu, event, &Spec::default());
            needs.is_ok_and(|needs| self.is_provoked(&needs) && self.is_filtered(&needs))
        };
        let (portable, others): (Vec<_>, Vec<_>) =
            self.events().partition(|(name, _)| self.portable(name).is_some());
        let all = portable.into_iter().chain(self.generic_events()).chain(others);
        all.filter(|&(_, event)| event.only_as.is_none() && is_filtered(event))
            .map(|(name, _)| name)
            .collect()
    }
}
