//! Energy and the uncore, over the times for which the counting is on.

use rawpmc_linux::source::{SharedCounters, SharedReading, SharedTotals, Source};
use rawpmc_model::names::UNCORE_TIME;
use rawpmc_model::report::Region;
use rawpmc_model::{Absent, Code};

/// The shared counters, with their totals for the whole measurement and for the present interval.
pub(super) struct SharedSpans<'a> {
    counters: &'a mut SharedCounters,
    latest: SharedReading,
    whole: Span,
    interval: Span,
    /// What RAPL cannot resolve in one interval is part of the domain's next figure, so each has a span of its own.
    domains: Vec<(String, Span)>,
}

/// Some stretches of time, of which the last may not have ended. Each is one call, however often it is read.
#[derive(Clone)]
struct Span {
    ended: SharedTotals,
    open_since: Option<SharedReading>,
}

impl Span {
    fn totals(&self, latest: &SharedReading) -> SharedTotals {
        let mut totals = self.ended.clone();
        self.open_since.iter().for_each(|start| totals.add(start, latest));
        totals
    }

    fn restart(&mut self, latest: &SharedReading) {
        self.ended.clear();
        self.open_since.iter_mut().for_each(|start| start.clone_from(latest));
    }
}

impl<'a> SharedSpans<'a> {
    pub(super) fn new(counters: &'a mut SharedCounters) -> Self {
        let span = Span { ended: counters.totals(), open_since: None };
        let all = counters.energy.iter().flat_map(|sensors| sensors.availability());
        let domains =
            all.filter(|(_, source)| source.is_ok()).map(|(name, _)| (name.into(), span.clone())).collect();
        Self { latest: counters.empty_snapshot(), whole: span.clone(), interval: span, domains, counters }
    }

    pub(super) fn counters(&self) -> &SharedCounters {
        self.counters
    }

    /// The names of the uncore's values.
    pub(super) fn counts(&self) -> Vec<String> {
        let figures = self.counters.uncore.iter().flat_map(|uncore| &uncore.plan().figures);
        let mut names = Vec::from_iter(figures.map(|figure| figure.name.clone()));
        names.extend((!names.is_empty()).then(|| UNCORE_TIME.into()));
        names
    }

    pub(super) fn domains(&self) -> Vec<String> {
        self.domains.iter().map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn read(&mut self) {
        self.counters.take_snapshot(&mut self.latest);
    }

    /// Switches the counting on or off at the latest reading.
    pub(super) fn switch(&mut self, is_on: bool) {
        let domains = self.domains.iter_mut().map(|(_, span)| span);
        for span in [&mut self.whole, &mut self.interval].into_iter().chain(domains) {
            *span = Span { ended: span.totals(&self.latest), open_since: is_on.then(|| self.latest.clone()) };
        }
    }

    /// Gives `region` the figures of the interval, which ends at the latest reading.
    pub(super) fn end_interval(&mut self, region: &mut Region) {
        SharedTotals { energy: None, ..self.interval.totals(&self.latest) }.add_to(region);
        self.interval.restart(&self.latest);
        for (domain, span) in &mut self.domains {
            let (energy, absent) =
                span.totals(&self.latest).energy.map(|it| it.figures()).unwrap_or_default();
            let absent: Option<Absent> = absent.into_iter().find(|absent| absent.name == *domain);
            if absent.as_ref().is_none_or(|absent| absent.reason.code != Code::BelowResolution) {
                span.restart(&self.latest);
            }
            region.energy.extend(energy.into_iter().find(|energy| energy.domain == *domain));
            region.unavailable.extend(absent);
        }
    }

    pub(super) fn whole(&self) -> SharedTotals {
        self.whole.totals(&self.latest)
    }
}
