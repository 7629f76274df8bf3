//! A copy of one region's calls, which can be added to others and turned into a result.

use rawpmc_model::event::{Absent, Event};
use rawpmc_model::reason::{Code, Reason};
use rawpmc_model::report::{Backend, Energy, Region, Report, TIME, TSC, Value, Verdict, Verdicts};
use rawpmc_read::sys::tsc::nanoseconds;

use super::distribution::Distribution;
use crate::metrics::Metrics;

/// Switched calls are left out of statistics only if at least this many others remain, and at least half.
const ENOUGH_CALLS: u64 = 10;
const SHARED_METER: &str =
    "a lower bound: threads share a meter, so only the largest of their figures counts";

/// A region's name, after those of the regions around it.
pub(super) type Path = Vec<String>;

/// What a thread counts.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    /// It names the back end, ring and formulas, and has no regions.
    pub report: Report,
    /// Each event with its lane.
    pub events: Vec<(Event, usize)>,
    pub absent: Vec<Absent>,
    pub hardware_slots: usize,
    /// The lane after these has the ticks of the TSC.
    pub slots: usize,
}

impl Layout {
    pub fn of(metrics: &Metrics) -> Self {
        Self {
            report: metrics.empty_report(),
            events: metrics.events().map(|(event, slot)| (event.clone(), slot)).collect(),
            absent: metrics.counting.selection.absent.clone(),
            hardware_slots: metrics.counting.hardware_slots,
            slots: metrics.slot_count,
        }
    }

    /// Whether the counts of the two can be added.
    pub fn is_like(&self, other: &Self) -> bool {
        let key = |(event, slot): &(Event, usize)| (event.name.clone(), event.ring, *slot);
        (self.report.backend, self.report.ring, self.slots)
            == (other.report.backend, other.report.ring, other.slots)
            && self.events.iter().map(key).eq(other.events.iter().map(key))
    }
}

/// One event's counts over a region's calls, or the ticks of the TSC.
#[derive(Clone, Debug, Default)]
pub(super) struct Lane {
    pub undisturbed: Distribution,
    pub switched: Distribution,
    pub estimated: bool,
    /// Whether some call has no count.
    pub missing: bool,
    pub samples: Vec<u64>,
}

impl Lane {
    fn add(&mut self, other: &Self) {
        self.undisturbed.add(&other.undisturbed);
        self.switched.add(&other.switched);
        self.estimated |= other.estimated;
        self.missing |= other.missing;
        self.samples.extend(&other.samples);
    }

    /// `is_polluted` says that a context switch adds other tasks' work to this lane's counts.
    fn value(&self, name: &str, label: &str, is_polluted: bool) -> Value {
        let mut all = self.undisturbed.clone();
        all.add(&self.switched);
        let mut value = Value {
            name: name.into(),
            label: label.into(),
            total: all.total,
            uncorrected: all.uncorrected,
            estimated: self.estimated,
            ..Value::default()
        };
        let has_enough = self.undisturbed.count >= self.switched.count.max(ENOUGH_CALLS);
        let leaves_out = is_polluted && has_enough && self.switched.count > 0;
        if leaves_out { &self.undisturbed } else { &all }.describe(&mut value);
        if self.samples.len() as u64 == all.count {
            value.samples.clone_from(&self.samples);
            if !leaves_out {
                value.percentiles = Default::default();
                value.summarise_samples(&self.samples);
            }
        }
        value
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Summary {
    pub verdicts: Verdicts,
    pub reasons: Vec<Reason>,
    pub lanes: Vec<Lane>,
    pub energy: Vec<Energy>,
    /// The energy domains that have no figure.
    pub unavailable: Vec<Absent>,
}

impl Summary {
    pub fn unreadable() -> Self {
        Self {
            verdicts: [(Verdict::Invalid, 1)].into(),
            reasons: vec![
                Code::Incomplete
                    .because("its thread stopped while it was recording a call, so its calls are unknown"),
            ],
            ..Self::default()
        }
    }

    pub fn calls(&self) -> u64 {
        self.verdicts.at_least(Verdict::Invalid)
    }

    /// Whether a call began and will never end.
    pub fn was_left_open(&self) -> bool {
        self.reasons.iter().any(|reason| reason.code == Code::LeftOpen)
    }

    /// Makes every call unchecked at best. The totals lack some calls, so no comparison may rely on them.
    pub fn mark_incomplete(&mut self, reason: &Reason) {
        self.verdicts = self.verdicts.at_best(Verdict::Unchecked);
        self.reasons.push(reason.clone());
    }

    /// Adds the calls of a thread with the same layout.
    pub fn add(&mut self, other: &Self) {
        add_new(&mut self.reasons, &other.reasons);
        if other.calls() == 0 {
            return;
        } else if self.calls() == 0 {
            *self = Self { reasons: std::mem::take(&mut self.reasons), ..other.clone() };
            return;
        }
        self.verdicts = self.verdicts.iter().chain(other.verdicts.iter()).collect();
        add_new(&mut self.unavailable, &other.unavailable);
        self.lanes.resize(self.lanes.len().max(other.lanes.len()), Lane::default());
        self.lanes.iter_mut().zip(&other.lanes).for_each(|(ours, theirs)| ours.add(theirs));
        // One thread's calls may be too short for a figure, and another's is still a lower bound.
        for theirs in &other.energy {
            match self.energy.iter_mut().find(|ours| ours.domain == theirs.domain) {
                Some(ours) if theirs.joules > ours.joules => ours.clone_from(theirs),
                Some(_) => {}
                None => self.energy.push(theirs.clone()),
            }
        }
        self.unavailable.retain(|absent| self.energy.iter().all(|energy| energy.domain != absent.name));
        for ours in &mut self.energy {
            add_new(&mut ours.marks, &[Code::SharedMeter.because(SHARED_METER)]);
        }
    }

    /// The result. The caller fills in its name, parents, thread and CPU.
    pub fn region(&self, layout: &Layout) -> Region {
        let mut region = Region {
            calls: self.calls(),
            verdicts: self.verdicts,
            reasons: self.reasons.clone(),
            energy: self.energy.clone(),
            unavailable: [&layout.absent[..], &self.unavailable].concat(),
            ..Region::default()
        };
        if self.was_left_open() {
            region.verdicts = region.verdicts.at_best(Verdict::Unchecked);
        }
        let valid = region.calls - region.calls_with(Verdict::Invalid);
        if (1..region.calls).contains(&valid) {
            region.reasons.push(
                Code::Incomplete
                    .because(format_args!("the totals cover only the {valid} calls that are not invalid")),
            );
        }
        for (event, slot) in &layout.events {
            let absent = |reason| Absent { name: event.name.clone(), reason };
            match self.lanes.get(*slot).filter(|_| valid > 0) {
                None if region.calls == 0 => {
                    region.unavailable.push(absent(Code::LeftOpen.because("no call has ended")));
                }
                None => region.unavailable.push(absent(Code::Invalid.because("every call is invalid"))),
                Some(lane) if lane.missing => {
                    region.unavailable.push(absent(
                        Code::NoCounter.because("it had no counter in some calls").with_cure("fewer events"),
                    ));
                }
                Some(lane) => {
                    let is_polluted = layout.report.backend == Backend::Raw && *slot < layout.hardware_slots;
                    region.values.push(lane.value(&event.name, &event.label, is_polluted));
                }
            }
        }
        if let Some(lane) = self.lanes.get(layout.slots).filter(|_| valid > 0) {
            let ticks = lane.value(TSC, "TSC Ticks", false);
            region.values.extend([in_nanoseconds(&ticks), ticks]);
        }
        region
    }
}

pub(super) fn add_new<T: Clone + PartialEq>(known: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !known.contains(item) {
            known.push(item.clone());
        }
    }
}

fn in_nanoseconds(ticks: &Value) -> Value {
    let both = |(low, high)| (nanoseconds(low), nanoseconds(high));
    Value {
        name: TIME.into(),
        label: "Time (ns)".into(),
        total: nanoseconds(ticks.total),
        uncorrected: nanoseconds(ticks.uncorrected),
        min: nanoseconds(ticks.min),
        median: nanoseconds(ticks.median),
        p99: nanoseconds(ticks.p99),
        max: nanoseconds(ticks.max),
        quartiles: ticks.quartiles.map(both),
        median_bounds: ticks.median_bounds.map(both),
        samples: ticks.samples.iter().copied().map(nanoseconds).collect(),
        ..ticks.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(clean: usize, switched: usize, is_polluted: bool) -> (u64, u64, u64) {
        let of = |count, calls| Distribution::of(std::iter::repeat_n(count, calls), 0);
        let lane = Lane { undisturbed: of(1, clean), switched: of(100, switched), ..Lane::default() };
        let value = lane.value("", "", is_polluted);
        (value.count, value.max, value.total)
    }

    #[test]
    fn switched_calls_leave_the_statistics_only_if_polluted_and_enough_remain_and_never_the_total() {
        assert_eq!(value(10, 2, true), (10, 1, 210));
        assert_eq!(value(10, 2, false), (12, 100, 210));
        assert_eq!(value(9, 2, true), (11, 100, 209));
        assert_eq!(value(10, 11, true), (21, 100, 1110));
    }
}
