//! One execution of a command under `-I`, `-D` or `--control`.

use rawpmc_linux::perf::{Choice, Inherit, Scheduling, Scope};
use rawpmc_linux::source::{Interval, PerfSet, Sample, Source, region_of_one_call};
use rawpmc_model::report::{Region, Report, Verdict};
use rawpmc_model::{Absent, Error, Event, Reason, Selection};
use rawpmc_read::sys::tsc;

use super::passes::left_out;
use crate::timeline::{Durations, Layout, Recording};

/// What a launcher needs to record its executions.
pub(super) struct Timeline<'a> {
    pub(super) recording: &'a mut Recording,
    /// The back end, the ring and the formulas.
    pub(super) report: Report,
    /// All that was asked for.
    pub(super) whole: Selection,
    pub(super) software: Vec<Event>,
}

/// The counts of a source, and after them the software events. The kernel's accounting has those only for a command
/// that has ended, so here perf counts them.
pub(super) struct WithSoftware<S: Source> {
    interval: Interval<S>,
    software: PerfSet,
    software_interval: Interval<PerfSet>,
    durations: Durations,
}

impl<S: Source> WithSoftware<S> {
    /// Takes the first readings.
    pub(super) fn start(source: &mut S, events: &[Event]) -> Result<Self, Error> {
        let mut choice = Choice { insists: false, ..Choice::without_hardware(events.to_vec()) };
        let durations = Durations::take_from(&mut choice.selection);
        let scope =
            Scope { inherit: Inherit::All, from_exec: true, ..Scope::this_thread(Scheduling::Shared) };
        let mut software = PerfSet::open(&choice, &[scope])?;
        // The three that a plain run has without any right to perf may be absent. Any other was named, and is needed.
        let needed = choice.selection.events.iter().filter(|event| event.is_of_kernel());
        if let Some(absent) =
            needed.filter_map(|event| Absent::find(&software.selection.absent, &event.name)).next()
        {
            return Err(absent.reason.clone().into());
        }
        let (mut interval, mut software_interval) = (Interval::new(source), Interval::new(&software));
        interval.start(source);
        software_interval.start(&mut software);
        Ok(Self { interval, software, software_interval, durations })
    }

    /// What the software events leave out for lack of privilege, with the cure.
    pub(super) fn shortfall(&self) -> Option<&'static str> {
        self.software.shortfall()
    }

    pub(super) fn layout(&self, source: &S, timeline: &Timeline<'_>) -> Layout {
        let columns = [source.columns(), self.software.columns()].concat();
        let mut absent = [&timeline.whole.absent[..], &self.software.selection.absent].concat();
        absent.extend(left_out(&timeline.whole.events, |event| {
            columns.iter().any(|it| it.event.name == event.name)
        }));
        Layout {
            report: timeline.report.clone(),
            columns,
            durations: self.durations.clone(),
            absent,
            parts: Vec::new(),
        }
    }

    /// What was counted since the last call. `losses` say what the counts have missed so far.
    pub(super) fn advance(&mut self, source: &mut S, losses: Vec<Reason>) -> Vec<Sample> {
        let mut sample = self.interval.advance(source);
        let software = self.software_interval.advance(&mut self.software);
        sample.coverage.resize(sample.counts.len(), Default::default());
        sample.coverage.extend(software.coverage);
        sample.counts.extend(software.counts);
        sample.disturbances.extend(losses.into_iter().map(|reason| (Verdict::Unchecked, reason)));
        vec![sample]
    }

    /// Takes the software events out of `total`, and gives them as a region.
    pub(super) fn split_off(&self, total: &mut Sample, ticks: u64) -> Region {
        let columns = self.software.columns();
        let first = total.counts.len() - columns.len();
        let (counts, coverage) = (total.counts.split_off(first), total.coverage.split_off(first));
        let sample = Sample { counts, coverage, withheld: total.withheld.clone(), ..Sample::default() };
        let mut region = region_of_one_call("", &columns, &self.software.selection.absent, &sample);
        self.durations.add_to(&mut region, tsc::nanoseconds(ticks));
        region
    }
}
