//! One long region, polled often enough to see every wrap, and sampled for those who want a series.

use std::time::Duration;

use rawpmc_linux::energy::{Reading, Sensors};
use rawpmc_linux::source::{Source, region_of_one_call};
use rawpmc_model::Ring;
use rawpmc_model::names::TOTAL;
use rawpmc_model::report::{Backend, Energy, Report, TIME, Value};

use crate::timeline::next_due;

/// What each domain drew since its last figure.
pub(crate) struct Period<'a> {
    /// The time since the timeline began.
    pub elapsed: Duration,
    pub length: Duration,
    pub domains: &'a [String],
    /// One for each of `domains`.
    pub energy: Vec<Figure>,
}

pub(crate) enum Figure {
    Known(Energy),
    /// Too little for RAPL to resolve. It will be part of the domain's next figure.
    Deferred,
    Absent,
}

impl Figure {
    pub fn known(&self) -> Option<&Energy> {
        if let Self::Known(energy) = self { Some(energy) } else { None }
    }
}

/// Takes a series of samples.
pub(crate) trait Sink {
    fn take(&mut self, sample: &Period) -> anyhow::Result<()>;

    fn finish(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}

struct Series {
    period: Duration,
    last_time: Duration,
    /// For each domain, the reading at which its next figure begins.
    last: Vec<Reading>,
    sink: Box<dyn Sink>,
}

impl Series {
    fn due(&self) -> Duration {
        next_due(self.last_time, self.period)
    }
}

/// A reading that was held up would put energy in the wrong sample, so it is taken again.
fn read_promptly(sensors: &mut Sensors, slot: &mut Reading) {
    sensors.read(slot);
    let mut again = Reading::default();
    for _ in 0..5 {
        if slot.span() < Duration::from_micros(500) {
            return;
        }
        sensors.read(&mut again);
        if again.span() < slot.span() {
            std::mem::swap(slot, &mut again);
        }
    }
}

pub(crate) struct Timeline {
    sensors: Sensors,
    domains: Vec<String>,
    began: Duration,
    first: Reading,
    series: Vec<Series>,
    /// The first failure of a sink. That sink is dropped, and the measurement is not.
    failure: Option<anyhow::Error>,
}

impl Timeline {
    pub fn begin(mut sensors: Sensors) -> Self {
        let present = sensors.availability().into_iter().filter(|(_, source)| source.is_ok());
        let domains = present.map(|(name, _)| name.to_owned()).collect();
        let mut first = sensors.slot();
        read_promptly(&mut sensors, &mut first);
        Self { began: sensors.now(), sensors, domains, first, series: Vec::new(), failure: None }
    }

    /// Gives `sink` a sample once in each `period`.
    pub fn every(&mut self, period: Duration, sink: impl Sink + 'static) {
        let last = vec![self.first.clone(); self.domains.len()];
        self.series.push(Series { period, last_time: Duration::ZERO, last, sink: Box::new(sink) });
    }

    /// Samples until `limit`, or until `wait` returns false. `wait` is given the longest time to wait, and
    /// whether a sink has failed.
    pub fn run(
        &mut self,
        limit: Option<Duration>,
        mut wait: impl FnMut(Duration, bool) -> anyhow::Result<bool>,
    ) -> anyhow::Result<Report> {
        let limit = limit.unwrap_or(Duration::MAX);
        let mut latest = self.sensors.slot();
        loop {
            let next = self.series.iter().map(Series::due).fold(limit, Duration::min);
            let pause = next.saturating_sub(self.elapsed()).min(self.sensors.poll_interval());
            let goes_on = wait(pause, self.failure.is_some())?;
            read_promptly(&mut self.sensors, &mut latest);
            let elapsed = self.elapsed();
            let is_over = !goes_on || elapsed >= limit;
            self.sample(&latest, elapsed, is_over);
            if is_over {
                return Ok(self.report(&latest, elapsed));
            }
        }
    }

    /// Fails if a sink did.
    pub fn finish(self) -> anyhow::Result<()> {
        self.failure.map_or(Ok(()), Err)
    }

    fn elapsed(&self) -> Duration {
        self.sensors.now() - self.began
    }

    fn sample(&mut self, latest: &Reading, elapsed: Duration, is_last: bool) {
        self.series.retain_mut(|series| {
            if !is_last && elapsed < series.due() {
                return true;
            }
            let figure = |(domain, last): (&String, &mut Reading)| {
                let totals = self.sensors.totals_between(last, latest);
                if totals.below_resolution(domain).is_some() {
                    return Figure::Deferred;
                }
                last.clone_from(latest);
                totals.get(domain).map_or(Figure::Absent, Figure::Known)
            };
            let energy = self.domains.iter().zip(&mut series.last).map(figure).collect();
            let length = elapsed - series.last_time;
            series.last_time = elapsed;
            let taken = series.sink.take(&Period { elapsed, length, domains: &self.domains, energy });
            let taken = taken.and_then(|()| if is_last { series.sink.finish() } else { Ok(()) });
            taken.map_err(|error| self.failure.get_or_insert(error)).is_ok()
        });
    }

    fn report(&self, last: &Reading, elapsed: Duration) -> Report {
        let nanoseconds = u64::try_from(elapsed.as_nanos()).unwrap_or(u64::MAX);
        let mut region = region_of_one_call(TOTAL, &[], &[], &self.sensors.between(&self.first, last));
        region.values.push(Value::single(TIME, "Time", nanoseconds, nanoseconds));
        let mut report = Report::new(Backend::Clock, Ring::All);
        report.regions.push(region);
        let available = self.sensors.availability().into_iter();
        let mut sources: Vec<_> = available.filter_map(|(_, source)| Some(source.ok()?.name())).collect();
        sources.sort_unstable();
        sources.dedup();
        report.notes.push(format!(
            "energy was read through {}; domains overlap, so do not add them",
            sources.join(" and ")
        ));
        if self.domains.iter().any(|domain| domain == "core") {
            report.notes.push("core is the machine's first core alone".into());
        }
        report
    }
}

#[cfg(test)]
mod tests;
