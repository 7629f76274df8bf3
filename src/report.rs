//! [`Report`]: results, as a program prints, saves and reads them.

use std::fmt;
#[cfg(feature = "report")]
use std::path::{Path, PathBuf};

#[cfg(feature = "report")]
use rawpmc_linux::{machine::measured_here, save::save};
#[cfg(feature = "report")]
use rawpmc_model::Error;
use rawpmc_model::report::{self as model, Percentiles, Verdict};
use rawpmc_model::{Absent, Reason};

/// Results, ready to print or save. `Display` gives the table for people, with no final newline.
#[derive(Clone, Debug, PartialEq)]
pub struct Report(pub(crate) model::Report);

impl Report {
    /// Its regions, each before those inside it. The sums of all threads come before each thread's parts.
    pub fn regions(&self) -> impl ExactSizeIterator<Item = RegionReport<'_>> {
        self.0.regions.iter().map(|region| RegionReport { report: &self.0, region })
    }

    /// The region with this title.
    ///
    /// A title is a region's name after those of the regions around it: `solve > sort`. That is the sum of
    /// all threads. Where there are several, `solve > sort [worker]` is one thread's part.
    pub fn region(&self, title: &str) -> Option<RegionReport<'_>> {
        self.regions().find(|region| region.title() == title)
    }

    /// What a reader should know of the results, such as errata or why a better back end was not used.
    pub fn notes(&self) -> &[String] {
        &self.0.notes
    }

    /// How often a region ran, whatever the verdicts. `title` is as for [`region`](Self::region).
    pub fn calls(&self, title: &str) -> Option<u64> {
        Some(self.region(title)?.calls())
    }

    /// An event's sum over the calls of a region that gave a count. `title` is as for
    /// [`calls`](Self::calls), and `event` as for [`Metrics::get`](crate::Metrics::get).
    pub fn total(&self, title: &str, event: &str) -> Option<u64> {
        Some(self.region(title)?.value(event)?.total)
    }

    /// An event's count in the median call of a region. The arguments are those of [`total`](Self::total).
    pub fn median(&self, title: &str, event: &str) -> Option<u64> {
        self.region(title)?.value(event)?.median
    }
}

#[cfg(feature = "report")]
impl Report {
    /// The results as a JSON document, which `rawpmc report` and `rawpmc compare` read.
    pub fn to_json(&self) -> String {
        measured_here(&self.0).to_json()
    }

    /// The results as CSV, with a row for each value of each region.
    pub fn to_csv(&self) -> String {
        measured_here(&self.0).to_csv()
    }

    /// Saves the results: as JSON if `path` ends in `.json`, as CSV for `.csv`, and else as the table.
    ///
    /// In `path`, `%h` stands for the host, `%p` for the process, `%r` for the MPI or Slurm rank (0
    /// without one) and `%%` for `%`. `-` is standard output. Returns the path written.
    ///
    /// # Errors
    ///
    /// Where the shell's `>` would fail, and for `.html`, which only the command makes. An existing
    /// file is then as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<PathBuf, Error> {
        save(&self.0, path.as_ref())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The results of one region in a [`Report`].
#[derive(Clone, Copy, Debug)]
pub struct RegionReport<'a> {
    report: &'a model::Report,
    region: &'a model::Region,
}

impl<'a> RegionReport<'a> {
    /// The title by which [`Report::region`] finds it.
    pub fn title(&self) -> String {
        self.region.title()
    }

    /// The thread's name, if this is one thread's part of a region.
    pub fn thread(&self) -> Option<&'a str> {
        self.region.thread()
    }

    /// Whether it counts all threads of the process, as a `process_region` does.
    pub fn is_process_wide(&self) -> bool {
        self.region.scope == model::Scope::Process
    }

    /// In a sum of several threads, the largest total of `event` on one thread, over the mean of the threads.
    /// It is 1 if they shared the work evenly.
    pub fn imbalance(&self, event: &str) -> Option<f64> {
        self.region.value(event)?.imbalance()
    }

    /// How often it ran, whatever the verdicts.
    pub fn calls(&self) -> u64 {
        self.region.calls
    }

    /// How many calls had `verdict`.
    pub fn calls_with(&self, verdict: Verdict) -> u64 {
        self.region.calls_with(verdict)
    }

    /// Why calls were not clean, and whether other threads worked while one thread was counted.
    pub fn reasons(&self) -> &'a [Reason] {
        &self.region.reasons
    }

    /// Its events in the order that they were asked for, then `time` in nanoseconds and `tsc` in ticks.
    pub fn values(&self) -> impl Iterator<Item = Statistics<'a>> + use<'a> {
        self.region.values.iter().map(Statistics::of)
    }

    /// One of its values. `event` is as for [`Metrics::get`](crate::Metrics::get).
    pub fn value(&self, event: &str) -> Option<Statistics<'a>> {
        self.region.value(event).map(Statistics::of)
    }

    /// A derived metric, computed from the totals.
    pub fn metric(&self, name: &str) -> Option<f64> {
        Some(self.report.metric(self.region, name)?.value)
    }

    /// The energy of all calls in a domain such as `package`.
    pub fn joules(&self, domain: &str) -> Option<f64> {
        Some(self.region.domain(domain)?.joules)
    }

    /// The mean power of a domain during the calls.
    pub fn watts(&self, domain: &str) -> Option<f64> {
        Some(self.region.domain(domain)?.watts)
    }

    /// Why the energy of `domain` may be wrong. It is empty if nothing suggests that.
    pub fn energy_marks(&self, domain: &str) -> &'a [Reason] {
        self.region.domain(domain).map_or(&[], |energy| &energy.marks)
    }

    /// Why a count of the uncore, or a metric that is derived from one, may be wrong.
    pub fn uncore_marks(&self, name: &str) -> Vec<Reason> {
        self.report.uncore_marks(self.region, name)
    }

    /// Why an event, a metric or an energy domain that was asked for has no value.
    pub fn why_absent(&self, name: &str) -> Option<Reason> {
        Some(Absent::find(&self.report.absent(self.region), name)?.reason.clone())
    }
}

/// One event's counts over the calls of a region. A statistic is `None` if no call was fit for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics<'a> {
    /// The event, as it was asked for.
    pub name: &'a str,
    /// The sum over the calls that gave a count.
    pub total: u64,
    /// Whether the counts were scaled up from the part of the time in which the event had a counter.
    pub estimated: bool,
    /// How many calls the statistics below describe. Disturbed calls may be left out.
    pub calls: u64,
    /// The smallest count of one call.
    pub min: Option<u64>,
    /// The count of the median call.
    pub median: Option<u64>,
    /// The 99th percentile.
    pub p99: Option<u64>,
    /// The largest count of one call.
    pub max: Option<u64>,
    /// Whether the median and the percentile are exact. Otherwise they are from a histogram, within 0.1 %.
    pub is_exact: bool,
    /// The count of each call in order, if samples were kept.
    pub samples: &'a [u64],
    /// Whose work a count of the uncore includes: `whole machine` or `socket 1`. `None` for a count of threads.
    pub scope: Option<&'a str>,
    /// Why a count of the uncore may be wrong. It is empty if nothing suggests that.
    pub marks: &'a [Reason],
}

impl<'a> Statistics<'a> {
    fn of(value: &'a model::Value) -> Self {
        let &model::Value { total, estimated, count: calls, .. } = value;
        let [min, p99, max] =
            [value.min, value.p99, value.max].map(|count| value.has_range().then_some(count));
        let median = (calls > 0).then_some(value.median);
        let (name, samples, is_exact) =
            (&value.name, &value.samples, value.percentiles == Percentiles::Exact);
        let (scope, marks) = (value.sharing.as_ref().map(|sharing| &sharing.scope[..]), value.marks());
        Self { name, total, estimated, calls, min, median, p99, max, is_exact, samples, scope, marks }
    }
}

#[cfg(test)]
mod tests {
    use rawpmc_model::report::{Backend, Energy, Region, Value};
    use rawpmc_model::{Code, Formula, Ring};

    use super::*;

    fn sorting() -> Report {
        let marks = vec![Code::SharedMeter.because("shared")];
        let region = Region {
            name: "sort".into(),
            parents: vec!["solve".into()],
            calls: 3,
            values: vec![Value::from_samples("cycles", "Core Cycles", &[10, 90, 20])],
            energy: vec![Energy { domain: "package".into(), joules: 2.5, marks, ..Energy::default() }],
            ..Region::default()
        };
        let formulas = [("half", "cycles / 2"), ("ipc", "instructions / cycles")]
            .map(|(name, text)| Formula { name: name.into(), expression: text.into(), ..Formula::default() });
        let empty = model::Report::new(Backend::Perf, Ring::User);
        Report(model::Report { regions: vec![region], formulas: formulas.into(), ..empty })
    }

    #[test]
    fn a_report_gives_the_figures_of_a_region_by_its_title() {
        let (report, title) = (sorting(), "solve > sort");
        assert_eq!(
            [report.calls(title), report.total(title, "Cycles"), report.median(title, "cycles")],
            [3, 120, 20].map(Some)
        );
        assert_eq!([report.calls("sort"), report.total(title, "instructions")], [None, None]);
    }

    #[test]
    fn a_report_can_be_walked() {
        let report = sorting();
        let sort = report.regions().next().unwrap();
        let values = Vec::from_iter(sort.values().map(|value| (value.name, value.min, value.max)));
        assert_eq!((&sort.title()[..], values), ("solve > sort", vec![("cycles", Some(10), Some(90))]));
        assert_eq!([sort.metric("half"), sort.metric("ipc")], [Some(60.0), None]);
        assert_eq!(sort.why_absent("ipc").unwrap().code, Code::NoValue);
        assert_eq!(
            (sort.joules("package"), sort.energy_marks("package")[0].code),
            (Some(2.5), Code::SharedMeter)
        );
    }
}
