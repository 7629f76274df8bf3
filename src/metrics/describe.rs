//! A sample in words, and as a [`Report`].

use std::fmt;

use rawpmc_linux::perf::took_turns;
use rawpmc_linux::probe;
use rawpmc_model::error::Error;
use rawpmc_model::event::Absent;
use rawpmc_model::reason::{Code, Reason};
use rawpmc_model::report::{Region, Report, Value};
use rawpmc_read::Refusal;

use super::Metrics;
use super::borrowed::unusable;
use super::parts::Counters;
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
        region.unavailable.clone_from(&self.details.selection.absent);
        for (event, slot) in self.events() {
            match sample.count(slot) {
                Some(count) => region.values.push(Value {
                    estimated: sample.is_estimated(slot),
                    ..Value::single(&event.name, &event.label, self.corrected(slot, count), count)
                }),
                None => {
                    let reason = if sample.is_valid() {
                        no_counter_left().into()
                    } else {
                        Code::Invalid.because("the sample is invalid")
                    };
                    region.unavailable.push(Absent { name: event.name.clone(), reason });
                }
            }
        }
        if sample.is_valid() {
            region.push_times(self.corrected_ticks(&sample), sample.ticks);
            if let Some(meter) = &self.reader.syscall_readings().energy {
                meter.describe(&mut region);
            }
        }
        let mut report = self.empty_report();
        report.regions.push(region);
        report
    }

    /// A report of how this counts, with no region yet.
    pub(crate) fn empty_report(&self) -> Report {
        Report::of_selection(self.details.backend, self.details.ring, &self.details.selection)
    }

    pub(crate) fn reason_for(&self, condition: Condition) -> Option<Reason> {
        (condition != Condition::CLEAN).then(|| self.explain(condition).into())
    }

    pub(super) fn explain(&self, condition: Condition) -> Error {
        let cpu = match &self.details.counters {
            Counters::Raw(checks) => checks.cpu,
            _ => 0,
        };
        let because = |code: Code, cause| Error::from(code.because(cause));
        match condition {
            Condition::Reading(condition) => Error::from(rawpmc_read::Error { cpu, refusal: Refusal::Region(condition) }),
            Condition::Multiplexed => took_turns(),
            Condition::NeverAdvanced(slot) => {
                let event = self.events().find(|&(_, own)| own == slot);
                probe::unconfirmed_zero(event.map_or("", |(event, _)| &event.name))
            }
            Condition::Evicted => {
                because(Code::NoCounter, "perf took a counter away or was switched off, or the thread ran on a CPU that is set up or lacks the events")
                    .with_cure("fewer events, or taskset; then open the counters again")
            }
            Condition::Disabled => because(Code::Disabled, "the program switched its perf events off and on")
                .with_cure("no prctl(PR_TASK_PERF_EVENTS_DISABLE) inside a region"),
            Condition::NoDescriptors => {
                because(Code::NoCounter, "too many threads were in a region at once to give each its perf events")
                    .with_cure("a higher `ulimit -l`, so that they need no descriptors, or `ulimit -n`")
            }
            Condition::Crowded => unusable("they counted other threads of the command too"),
        }
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = self.result("region");
        report.write_one_call(f, &report.regions[0])
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Metrics").field(&self.report("region")).finish()
    }
}
