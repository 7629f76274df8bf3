//! A copy of one region's calls, which can be added to others and turned into a result.
//!
//! Threads are added up here and not by `combine`, because they hold more than a [`Region`] does. Their
//! histograms add up to true percentiles, where `combine` could only estimate them. And the sum of threads is
//! one list of calls: if all calls of one thread are invalid, the sum covers the other calls and says so,
//! where `combine` would give no figure at all.

use std::sync::Arc;

use indexmap::IndexMap;
use rawpmc_linux::simulation::ThreadAccounts;
use rawpmc_model::names::declared;
use rawpmc_model::report::combine::{add_new, add_uncore_of_thread};
use rawpmc_model::report::{Across, Backend, Region, Report, Scope, TIME, TSC, Value, Verdict};
use rawpmc_model::{Absent, Code, Event};
use rawpmc_read::sys::tsc::nanoseconds;

use super::distribution::Distribution;
use crate::metrics::Metrics;

/// Switched calls are left out of statistics only if at least this many others remain, and at least half.
const ENOUGH_CALLS: u64 = 10;
const SHARED_METER: &str =
    "a lower bound: threads share a meter, so only the largest of their figures counts";

/// What a thread counts.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    /// A report with the back end, ring and formulas, and no regions.
    pub report: Report,
    /// Each event with its slot, which is the index of its [`Lane`].
    pub events: Vec<(Event, usize)>,
    pub absent: Vec<Absent>,
    pub hardware_slots: usize,
    /// How many lanes hold counts. The lane after them has the ticks of the TSC.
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

/// One event's counts over a region's calls, or the ticks of the TSC. The name is that of its place in a
/// vector register, where `fast` keeps the counts of a call.
#[derive(Clone, Debug, Default)]
pub(super) struct Lane {
    pub undisturbed: Distribution,
    pub switched: Distribution,
    pub estimated: bool,
    /// Whether some call has no count.
    pub missing: bool,
    pub samples: Vec<u64>,
    /// How its total is spread over threads. It is `None` until [`Summary::of_thread`] has named one.
    pub threads: Option<Box<Across>>,
}

impl Lane {
    fn add(&mut self, other: &Self) {
        self.undisturbed.add(&other.undisturbed);
        self.switched.add(&other.switched);
        self.estimated |= other.estimated;
        self.missing |= other.missing;
        self.samples.extend(&other.samples);
        let threads = self.threads.take().into_iter().chain(other.threads.clone());
        self.threads = threads.reduce(|ours, theirs| Box::new(ours.join(*theirs)));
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
            across_threads: self.threads.clone().filter(|threads| threads.results > 1),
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

/// For each unit, the amounts of those calls that declared work in it.
pub(super) type Work = IndexMap<Arc<str>, Distribution>;

/// The work of `calls` calls in one unit. A call that declared none did none.
fn work_value(unit: &str, amounts: &Distribution, calls: u64) -> Result<Value, Absent> {
    let name = declared(unit);
    if i64::try_from(amounts.total).is_err() {
        let reason = Code::MayHaveWrapped.because("the amounts add up to 2^63 or more");
        return Err(Absent::new(&name, reason.with_cure("amounts that are not negative, or a larger unit")));
    }
    let mut all = amounts.clone();
    if let count @ 1.. = calls.saturating_sub(amounts.count) {
        all.add(&Distribution {
            count,
            range: Some((0, 0)),
            weights: vec![(0, count)],
            ..Default::default()
        });
    }
    let mut value = Value::single(&name, &format!("Declared {unit}"), all.total, all.total);
    all.describe(&mut value);
    Ok(value)
}

/// One region's calls, on one thread or on several.
#[derive(Clone, Debug, Default)]
pub(super) struct Summary {
    /// It has the calls, verdicts, reasons, energy and the counts of the uncore. The other counts are in `lanes`.
    pub region: Region,
    pub lanes: Vec<Lane>,
    pub work: Work,
    /// The nanoseconds of CPU time that other threads are known to have used during the calls.
    pub others_time: u64,
    /// Under `rawpmc run --simulate`, where Callgrind has the counts of the calls.
    pub simulated: Vec<ThreadAccounts>,
}

impl Summary {
    pub fn unreadable() -> Self {
        let cause = "its thread stopped while it was recording a call, so its calls are unknown";
        let region = Region::single("", Verdict::Invalid, Some(Code::Incomplete.because(cause)));
        Self { region, ..Self::default() }
    }

    /// Whether a call began and will never end.
    pub fn was_left_open(&self) -> bool {
        self.region.reasons.iter().any(|reason| reason.code == Code::LeftOpen)
    }

    pub fn is_process_wide(&self) -> bool {
        self.region.scope == Scope::Process
    }

    /// The same calls, as all that the thread `name` adds to a sum. A sum of threads stays as it is.
    pub fn of_thread(mut self, name: &str) -> Self {
        if !self.is_process_wide() {
            self.simulated.iter_mut().for_each(|it| _ = it.thread.get_or_insert_with(|| name.into()));
            for lane in self.lanes.iter_mut().filter(|lane| lane.undisturbed.count + lane.switched.count > 0)
            {
                let total = lane.undisturbed.total.saturating_add(lane.switched.total);
                lane.threads.get_or_insert_with(|| Box::new(Across::of(name, total)));
            }
        }
        self
    }

    /// Adds the calls of a thread with the same layout. Process-wide calls include those of single threads, so
    /// where there are both, only they are kept.
    pub fn add(&mut self, other: &Self) {
        match (self.is_process_wide(), other.is_process_wide()) {
            (true, false) => return,
            (false, true) => return self.clone_from(other),
            _ => {}
        }
        add_new(&mut self.region.reasons, other.region.reasons.clone());
        if other.region.calls == 0 {
            return;
        } else if self.region.calls == 0 {
            let reasons = std::mem::take(&mut self.region.reasons);
            self.clone_from(other);
            self.region.reasons = reasons;
            return;
        }
        self.lanes.resize(self.lanes.len().max(other.lanes.len()), Lane::default());
        self.lanes.iter_mut().zip(&other.lanes).for_each(|(ours, theirs)| ours.add(theirs));
        for (unit, amounts) in &other.work {
            self.work.entry(Arc::clone(unit)).or_default().add(amounts);
        }
        self.simulated.extend(other.simulated.iter().cloned());
        self.others_time = self.others_time.saturating_add(other.others_time);
        let (region, other) = (&mut self.region, &other.region);
        region.calls += other.calls;
        region.verdicts = region.verdicts.iter().chain(other.verdicts.iter()).collect();
        add_new(&mut region.unavailable, other.unavailable.clone());
        add_uncore_of_thread(region, other);
        // One thread's calls may be too short for a figure, and another's is still a lower bound.
        for theirs in &other.energy {
            match region.energy.iter_mut().find(|ours| ours.domain == theirs.domain) {
                Some(ours) if theirs.joules > ours.joules => ours.clone_from(theirs),
                Some(_) => {}
                None => region.energy.push(theirs.clone()),
            }
        }
        region.unavailable.retain(|absent| region.energy.iter().all(|energy| energy.domain != absent.name));
        for ours in &mut region.energy {
            add_new(&mut ours.marks, [Code::SharedMeter.because(SHARED_METER)]);
        }
    }

    /// The result. The caller fills in its name, parents, thread and CPU.
    pub fn to_region(&self, layout: &Layout) -> Region {
        let mut region = self.region.clone();
        let of_uncore = std::mem::take(&mut region.values);
        region.unavailable.splice(..0, layout.absent.iter().cloned());
        if self.was_left_open() {
            region.verdicts = region.verdicts.at_best(Verdict::Unchecked);
        }
        let valid = region.calls - region.calls_with(Verdict::Invalid);
        if (1..region.calls).contains(&valid) {
            let cause = format!("the totals cover only the {valid} calls that are not invalid");
            region.reasons.push(Code::Incomplete.because(cause));
        }
        let no_valid_call = match region.calls {
            0 => Code::LeftOpen.because("no call has ended"),
            _ => Code::Invalid.because("every call is invalid"),
        };
        // Energy and the uncore know only that they were given no call.
        for absent in region.unavailable.iter_mut().filter(|it| it.reason.code == Code::NotMeasured) {
            absent.reason.clone_from(&no_valid_call);
        }
        for (event, slot) in &layout.events {
            let reason = match self.lanes.get(*slot).filter(|_| valid > 0) {
                Some(lane) if !lane.missing => {
                    let is_polluted = layout.report.backend == Backend::Raw && *slot < layout.hardware_slots;
                    let value = lane.value(&event.name, &event.label, is_polluted);
                    region.values.push(Value { ring: Some(event.ring), ..value });
                    continue;
                }
                // The reason of a process-wide call says why a count is missing.
                Some(_) if self.is_process_wide() => self.region.reasons.first().cloned().unwrap_or_default(),
                Some(_) => {
                    Code::NoCounter.because("it had no counter in some calls").with_cure("fewer events")
                }
                None => no_valid_call.clone(),
            };
            region.unavailable.push(Absent::new(&event.name, reason));
        }
        region.values.extend(of_uncore);
        for (unit, amounts) in &self.work {
            match work_value(unit, amounts, valid) {
                Ok(value) => region.values.push(value),
                Err(absent) => region.unavailable.push(absent),
            }
        }
        let has_time = valid > 0 && layout.report.backend != Backend::Simulated;
        if let Some(lane) = self.lanes.get(layout.slots).filter(|_| has_time) {
            let ticks = lane.value(TSC, "TSC Ticks", false);
            region.values.extend([in_nanoseconds(&ticks), ticks]);
        }
        region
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
        across_threads: ticks
            .across_threads
            .clone()
            .map(|it| Box::new(Across { min: nanoseconds(it.min), max: nanoseconds(it.max), ..*it })),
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
