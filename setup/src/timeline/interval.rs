//! One interval of a timeline, as an ordinary report.

use rawpmc_linux::set_up::set_up_cpus;
use rawpmc_linux::source::{Column, Sample, region_of_one_call};
use rawpmc_model::names::TOTAL;
use rawpmc_model::report::{Draw, Period, Region, Report, Scope, Verdict};
use rawpmc_model::{Absent, Code};

use super::times::Durations;

/// What the samples of a measurement stand for.
pub(crate) struct Layout {
    /// The back end, the ring and the formulas. It has no region.
    pub(crate) report: Report,
    pub(crate) columns: Vec<Column>,
    pub(crate) durations: Durations,
    /// The events that could not be opened.
    pub(crate) absent: Vec<Absent>,
    /// The threads or CPUs that are shown apart. If there are none, there is one sample for all.
    pub(crate) parts: Vec<Part>,
}

/// One thread, CPU, core or socket.
pub(crate) struct Part {
    pub(crate) name: String,
    pub(crate) cpu: Option<usize>,
}

impl Layout {
    /// The regions of `samples`, which are the total and then its parts. They have no time yet.
    pub(crate) fn regions(&self, samples: &[Sample]) -> Vec<Region> {
        let region = |sample| {
            let mut region = region_of_one_call(TOTAL, &self.columns, &self.absent, sample);
            suit_cure(&mut region);
            region
        };
        let scope = if self.parts.is_empty() { Scope::Whole } else { Scope::SumOfThreads };
        let part = |(part, sample): (&Part, _)| Region {
            scope: Scope::Thread(part.name.clone()),
            cpu: part.cpu,
            ..region(sample)
        };
        [Region { scope, ..region(&samples[0]) }]
            .into_iter()
            .chain(self.parts.iter().zip(&samples[1..]).map(part))
            .collect()
    }
}

/// The usual cure for events that take turns is another execution, which cannot be had here.
pub(super) fn suit_cure(region: &mut Region) {
    for reason in
        region.reasons.iter_mut().filter(|it| it.code == Code::Multiplexed && set_up_cpus().is_empty())
    {
        reason.cure = Some("fewer events".into());
    }
}

/// What was measured from `start` to `end`, in nanoseconds since the measurement began.
pub(super) struct Interval {
    pub(super) start: u64,
    pub(super) end: u64,
    /// Its first region is the total.
    pub(super) report: Report,
}

/// The names of the values, metrics and energy domains that an interval may have.
#[derive(Default)]
pub(super) struct Names {
    pub(super) counts: Vec<String>,
    pub(super) metrics: Vec<String>,
    pub(super) domains: Vec<String>,
}

impl Names {
    pub(super) fn has(&self, name: &str) -> bool {
        self.counts.iter().chain(&self.metrics).chain(&self.domains).any(|own| own == name)
    }
}

impl Interval {
    /// What a result keeps of it.
    pub(super) fn period(&self) -> Period {
        let total = &self.report.regions[0];
        let length = seconds(self.end - self.start);
        let draw =
            |joules, watts| Draw { joules, seconds: if watts > 0.0 { joules / watts } else { length } };
        let has_marks = total.values.iter().any(|value| value.estimated || !value.marks().is_empty())
            || total.energy.iter().any(|energy| !energy.marks.is_empty());
        Period {
            start: self.start,
            end: self.end,
            intervals: 1,
            totals: total.values.iter().map(|value| (value.name.clone(), value.total)).collect(),
            energy: total.energy.iter().map(|it| (it.domain.clone(), draw(it.joules, it.watts))).collect(),
            doubtful: has_marks || total.verdicts.worst() >= Verdict::Unchecked,
        }
    }
}

pub(super) fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// Why the figures of `region` may be wrong: the reasons for its verdict, and the marks of single figures.
pub(super) fn doubts(region: &Region) -> Vec<String> {
    let values = region.values.iter().map(|value| (&value.name, value.marks()));
    let marks = values.chain(region.energy.iter().map(|energy| (&energy.domain, &energy.marks[..])));
    let marks =
        marks.flat_map(|(name, marks)| marks.iter().map(move |mark| format!("{name}: {}", mark.cause)));
    region.reasons.iter().map(|reason| reason.cause.clone()).chain(marks).collect()
}
