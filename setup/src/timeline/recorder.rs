//! [`Recorder`]: reading the counters whenever the clock or another program calls for it.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use rawpmc_linux::source::{Sample, SampleSum, SharedCounters, SharedTotals, Source};
use rawpmc_model::Code;
use rawpmc_model::report::{Report, TIME, TSC, Value, Verdict};
use rawpmc_read::sys::tsc;

use super::control::{Command, Control};
use super::grid::next_due;
use super::interval::{Interval, Layout, Names};
use super::recording::Recording;
use super::shared::SharedSpans;

/// A reading that takes this much longer than twice the quickest was held up.
const HOLD_UP: Duration = Duration::from_micros(500);
const MOST_READINGS: usize = 3;

/// Gives what each part has counted since the last call.
type Read<'r> = &'r mut dyn FnMut() -> Vec<Sample>;

/// One measurement, from its start to its end.
pub(crate) struct Recorder<'a> {
    recording: &'a mut Recording,
    layout: Layout,
    shared: SharedSpans<'a>,
    /// The TSC at the start, and at the latest reading.
    began: u64,
    last_read: u64,
    quickest_reading: Duration,
    is_on: bool,
    /// When the counting is to begin, until it has.
    delay: Option<Duration>,
    /// For how many ticks the counting has been on.
    ticks: u64,
    /// Where the present interval began: the time since the start, and `ticks`.
    interval_start: (Duration, u64),
    intervals: u64,
    /// The present interval of each part.
    interval: Vec<SampleSum>,
    /// The earlier intervals: of all parts together, and then of each.
    totals: Vec<SampleSum>,
}

/// All that was counted while the counting was on.
pub(crate) struct Recorded {
    pub(crate) layout: Layout,
    /// The total, and then its parts.
    pub(crate) samples: Vec<Sample>,
    pub(crate) shared: SharedTotals,
    pub(crate) ticks: u64,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(recording: &'a mut Recording, layout: Layout, shared: &'a mut SharedCounters) -> Self {
        // Measuring the TSC's frequency may sleep, which must not happen in an interval.
        tsc::hertz();
        let shared = SharedSpans::new(shared);
        let events = layout.columns.iter().map(|column| column.event.name.clone());
        let counts = events.chain(layout.durations.names()).chain(shared.counts()).collect();
        let metrics = layout.report.formulas.iter().map(|formula| formula.name.clone()).collect();
        recording.begin(Names { counts, metrics, domains: shared.domains() });
        let zeros = |count| vec![SampleSum::new(layout.columns.len()); count];
        Self {
            interval: zeros(layout.parts.len().max(1)),
            totals: zeros(1 + layout.parts.len()),
            delay: recording.options.delay(),
            began: 0,
            last_read: 0,
            quickest_reading: Duration::MAX,
            is_on: false,
            ticks: 0,
            interval_start: (Duration::ZERO, 0),
            intervals: 0,
            recording,
            layout,
            shared,
        }
    }

    /// Starts the clock. The caller has just taken the first reading of its counters.
    pub(crate) fn start(&mut self) {
        self.shared.read();
        self.began = tsc::now();
        self.last_read = self.began;
        self.end_delay();
    }

    /// This can be read when it is time to [`update`](Self::update).
    pub(crate) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.recording.control.as_ref().and_then(Control::descriptor)
    }

    /// How long it is until [`update`](Self::update) has something to do. `longest_gap` is that of the counters.
    pub(crate) fn time_left(&self, longest_gap: Option<Duration>) -> Duration {
        let gaps = longest_gap.into_iter().chain(self.shared.counters().longest_gap());
        let before_wrap = gaps.map(|gap| self.elapsed() + gap);
        let next =
            [self.interval_end(), self.delay, self.deadline()].into_iter().flatten().chain(before_wrap).min();
        next.map_or(Duration::MAX, |next| next.saturating_sub(self.time_at(tsc::now())))
    }

    /// Does what is due, and what another program has asked for.
    pub(crate) fn update(&mut self, longest_gap: Option<Duration>, read: Read<'_>) {
        for command in self.recording.control.as_mut().map_or_else(Vec::new, Control::receive) {
            match command {
                Command::Enable | Command::Disable if self.is_on != (command == Command::Enable) => {
                    self.step(read);
                    self.switch(!self.is_on);
                }
                Command::Unknown(word) => self.recording.ignore(&word),
                _ => {}
            }
            self.recording.control.iter().for_each(Control::acknowledge);
        }
        if self.time_left(longest_gap).is_zero() {
            self.step(read);
            if self.interval_end().is_some_and(|end| end <= self.elapsed()) {
                self.end_interval();
            }
            self.end_delay();
        }
    }

    /// Whether the time or the intervals that were asked for are over, or nobody takes the intervals any more.
    pub(crate) fn is_over(&self) -> bool {
        self.has_reached_limit() || self.recording.has_lost_its_output()
    }

    pub(crate) fn finish(mut self, read: Read<'_>) -> Recorded {
        if !self.has_reached_limit() {
            self.step(read);
        }
        self.end_interval();
        self.recording.end(self.elapsed(), Duration::from_nanos(tsc::nanoseconds(self.ticks)));
        let mut samples = Vec::from_iter(self.totals.iter().map(SampleSum::sample));
        for sample in samples.iter_mut().filter(|_| self.ticks == 0) {
            let reason = Code::NotMeasured.because("the counting was never on");
            let reason = reason.with_cure("a shorter -D, or `enable` through --control");
            sample.disturbances.push((Verdict::Unchecked, reason.clone()));
            sample.withheld = Some(reason);
        }
        Recorded { layout: self.layout, samples, shared: self.shared.whole(), ticks: self.ticks }
    }

    fn has_reached_limit(&self) -> bool {
        self.deadline().is_some_and(|end| end <= self.elapsed())
            || self.recording.options.interval_count.is_some_and(|count| count <= self.intervals)
    }

    fn time_at(&self, ticks: u64) -> Duration {
        Duration::from_nanos(tsc::nanoseconds(ticks.saturating_sub(self.began)))
    }

    /// The time from the start to the latest reading.
    fn elapsed(&self) -> Duration {
        self.time_at(self.last_read)
    }

    fn interval_end(&self) -> Option<Duration> {
        self.recording.options.interval.map(|period| next_due(self.interval_start.0, period))
    }

    /// As with perf, `--timeout` runs from the end of the delay.
    fn deadline(&self) -> Option<Duration> {
        let options = &self.recording.options;
        options.timeout.map(|timeout| timeout + options.delay().unwrap_or_default())
    }

    fn end_delay(&mut self) {
        let elapsed = self.elapsed();
        if self.delay.take_if(|delay| *delay <= elapsed).is_some() && !self.is_on {
            self.switch(true);
        }
    }

    fn switch(&mut self, is_on: bool) {
        self.is_on = is_on;
        self.shared.switch(is_on);
    }

    /// Reads all counters and the clock. A reading that was held up would put the counts and their time in
    /// different intervals, so another one follows it.
    fn step(&mut self, read: Read<'_>) {
        for _ in 0..MOST_READINGS {
            let before = self.time_at(tsc::now());
            let samples = read();
            self.shared.read();
            let now = tsc::now().max(self.last_read);
            if self.is_on {
                self.interval.iter_mut().zip(&samples).for_each(|(sum, sample)| sum.add(sample));
                self.ticks += now - self.last_read;
            }
            self.last_read = now;
            let taken = self.elapsed().saturating_sub(before);
            self.quickest_reading = self.quickest_reading.min(taken);
            if taken <= 2 * self.quickest_reading + HOLD_UP {
                return;
            }
        }
    }

    /// Ends the interval at the latest reading. One in which the counting was never on has no figures.
    fn end_interval(&mut self) {
        let now = (self.elapsed(), self.ticks);
        let (start, ticks_before) = std::mem::replace(&mut self.interval_start, now);
        if self.ticks == ticks_before {
            return;
        }
        let zero = SampleSum::new(self.layout.columns.len());
        let parts = self.interval.iter_mut().map(|sum| std::mem::replace(sum, zero.clone()).sample());
        let mut samples = Vec::from_iter(parts);
        let mut all = zero;
        samples.iter().for_each(|part| all.add(part));
        samples.insert(0, all.sample());
        self.totals.iter_mut().zip(&samples).for_each(|(total, sample)| total.add(sample));
        self.intervals += 1;
        if self.recording.options.interval.is_some() {
            let [start, end] = [start, now.0].map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX));
            let report = self.interval_report(&samples, ticks_before);
            self.recording.take(&Interval { start, end, report });
        }
    }

    fn interval_report(&mut self, samples: &[Sample], ticks_before: u64) -> Report {
        let mut regions = self.layout.regions(samples);
        self.shared.end_interval(&mut regions[0]);
        // Rounding each interval on its own would keep their times from adding up.
        let time = tsc::nanoseconds(self.ticks) - tsc::nanoseconds(ticks_before);
        let ticks = self.ticks - ticks_before;
        let times =
            [Value::single(TIME, "Time (ns)", time, time), Value::single(TSC, "TSC Ticks", ticks, ticks)];
        for region in &mut regions {
            self.layout.durations.add_to(region, time);
            region.values.extend(times.clone());
        }
        Report { regions, notes: Vec::new(), ..self.layout.report.clone() }
    }
}
