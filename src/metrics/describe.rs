//! The last region as a [`Report`], and the reason for its verdict.

use std::fmt;

use rawpmc_linux::perf::took_turns;
use rawpmc_linux::probe;
use rawpmc_model::report::{Region, Report, Value};
use rawpmc_model::{Absent, Code, Error, Reason};
use rawpmc_read::Refusal;

use super::Metrics;
use super::backend::Readout;
use super::perf::no_counter_left;
use super::sample::Condition;

impl Metrics {
    /// The last region as a result named `name`, which can be printed or saved.
    pub fn report(&self, name: &str) -> crate::report::Report {
        crate::report::Report(self.result(name))
    }

    pub(crate) fn result(&self, name: &str) -> Report {
        let sample = self.sample();
        let mut region = Region::single(name, sample.condition.verdict(), self.reason_for(sample.condition));
        region.cpu = self.cpu();
        region.unavailable.clone_from(&self.counting.selection.absent);
        for (event, slot) in self.events() {
            let Some(count) = sample.count(slot) else {
                let invalid = Code::Invalid.because("the sample is invalid");
                let reason = if sample.is_valid() { no_counter_left().into() } else { invalid };
                region.unavailable.push(Absent::new(&event.name, reason));
                continue;
            };
            let corrected = count.saturating_sub(self.baseline.counts[slot]);
            let value = Value::single(&event.name, &event.label, corrected, count);
            region.values.push(Value {
                estimated: sample.is_estimated(slot),
                ring: Some(event.ring),
                ..value
            });
        }
        if sample.is_valid() {
            region.push_times(sample.ticks.saturating_sub(self.baseline.ticks), sample.ticks);
            if let Some(meter) = &self.reader.syscall_readings().uncore {
                meter.totals().add_to(&mut region);
            }
            if let Some(meter) = &self.reader.syscall_readings().energy {
                let (figures, absent) = meter.totals().figures();
                region.energy = figures;
                region.unavailable.extend(absent);
            }
        }
        Report { regions: vec![region], ..self.empty_report() }
    }

    /// A report that names the back end, ring and events, and has no region yet.
    pub(crate) fn empty_report(&self) -> Report {
        Report::of_selection(self.counting.backend, self.counting.ring, &self.counting.selection)
    }

    pub(crate) fn reason_for(&self, condition: Condition) -> Option<Reason> {
        (condition != Condition::CLEAN).then(|| self.explain(condition).into())
    }

    pub(super) fn explain(&self, condition: Condition) -> Error {
        let cpu = match &self.counting.readout {
            Readout::Raw(checks) => checks.cpu,
            _ => 0,
        };
        let (code, cause, cure) = match condition {
            Condition::Reading(it) => return rawpmc_read::Error { cpu, refusal: Refusal::Region(it) }.into(),
            Condition::Multiplexed => return took_turns(),
            Condition::NeverAdvanced(slot) => {
                let event = self.events().find(|&(_, own)| own == slot);
                return probe::unconfirmed_zero(event.map_or("", |(event, _)| &event.name));
            }
            Condition::Evicted => (
                Code::NoCounter,
                "perf took a counter away or was switched off, or the thread ran on a CPU that is set up or \
                 lacks the events",
                "fewer events, or taskset; then open the counters again",
            ),
            Condition::Disabled => (
                Code::Disabled,
                "the program switched its perf events off and on",
                "no prctl(PR_TASK_PERF_EVENTS_DISABLE) inside a region, or just before one",
            ),
            Condition::NoDescriptors => (
                Code::NoCounter,
                "too many threads were in a region at once to give each its perf events",
                "a higher `ulimit -l`, so that they need no descriptors, or `ulimit -n`",
            ),
        };
        code.because(cause).with_cure(cure).into()
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.result("region"), f)
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Metrics").field(&self.report("region")).finish()
    }
}
