//! [`Recording`]: what the user asked of the timeline, and what becomes of its intervals.

use std::time::Duration;

use rawpmc_model::Error;
use rawpmc_model::report::text::{duration, printable};
use rawpmc_model::report::{Period, Report};

use super::control::Control;
use super::interval::{Interval, Names, suit_cure};
use super::options::TimelineOptions;
use super::stream::{Stream, Target};
use crate::user::act_as;

/// How much of an unknown command a note repeats.
const LONGEST_QUOTE: usize = 40;

/// This lasts for all executions of a command, and each has a [`Recorder`](super::Recorder).
pub(crate) struct Recording {
    pub(super) options: TimelineOptions,
    pub(super) control: Option<Control>,
    /// `None` without `-I`.
    stream: Option<Stream>,
    periods: Vec<Period>,
    /// For how long the executions have run, and for how much of that the counting was on.
    elapsed: Duration,
    counted: Duration,
    /// The first command of `--control` that was not understood.
    ignored: Option<String>,
    /// What a command's software events leave out for lack of privilege.
    pub(crate) shortfall: Option<&'static str>,
}

impl Recording {
    pub(crate) fn new(options: &TimelineOptions, target: Target) -> Result<Self, Error> {
        let open = || options.control.as_ref().map(Control::open).transpose();
        Ok(Self {
            control: act_as(target.user.as_ref(), open)?,
            stream: options.interval.map(|_| Stream::new(target)),
            options: options.clone(),
            periods: Vec::new(),
            elapsed: Duration::ZERO,
            counted: Duration::ZERO,
            ignored: None,
            shortfall: None,
        })
    }

    /// Says which events were asked for by name, so that the table shows them.
    pub(crate) fn name_events(&mut self, names: Vec<String>) {
        if let Some(stream) = &mut self.stream {
            stream.named_events = names;
        }
    }

    pub(super) fn begin(&mut self, names: Names) {
        if let Some(stream) = &mut self.stream {
            stream.names = names;
        }
    }

    pub(super) fn take(&mut self, interval: &Interval) {
        interval.period().append_to(&mut self.periods);
        self.stream.iter_mut().for_each(|stream| stream.write(interval));
    }

    pub(super) fn ignore(&mut self, command: &str) {
        self.ignored
            .get_or_insert_with(|| printable(&String::from_iter(command.chars().take(LONGEST_QUOTE))));
    }

    pub(super) fn end(&mut self, elapsed: Duration, counted: Duration) {
        self.elapsed += elapsed;
        self.counted += counted;
    }

    /// Leaves the executions so far out of the times, since they were warm-ups.
    pub(crate) fn forget_times(&mut self) {
        (self.elapsed, self.counted) = (Duration::ZERO, Duration::ZERO);
    }

    pub(super) fn has_lost_its_output(&self) -> bool {
        self.stream.as_ref().is_some_and(Stream::has_failed)
    }

    /// Gives `report` its timeline and notes.
    pub(crate) fn complete(&mut self, report: &mut Report) {
        let [counted, elapsed] =
            [self.counted, self.elapsed].map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX));
        report.is_gated = counted < elapsed;
        if report.is_gated {
            let has_regions = report.regions.iter().any(|region| !region.parents.is_empty());
            let regions = if has_regions { "; the named regions were counted throughout" } else { "" };
            report.notes.push(format!(
                "the counting was on for {} of {}{regions}",
                duration(counted),
                duration(elapsed)
            ));
        }
        report.notes.extend(self.shortfall.map(String::from));
        if let Some(command) = &self.ignored {
            report.notes.push(format!("--control ignored `{command}`; it knows enable, disable and ping"));
        }
        report.regions.iter_mut().filter(|_| self.options.are_given()).for_each(suit_cure);
        if !report.regions[0].is_invalid() {
            report.timeline = std::mem::take(&mut self.periods);
        }
    }

    /// Ends the stream of intervals. `Ok(true)` says that the stream has taken the place of `report`, and has its
    /// totals.
    pub(crate) fn close(self, report: &Report) -> Result<bool, Error> {
        let end = self.elapsed.as_nanos().try_into().unwrap_or(u64::MAX);
        self.stream
            .map_or(Ok(false), |stream| stream.close(&Interval { start: 0, end, report: report.clone() }))
    }
}
