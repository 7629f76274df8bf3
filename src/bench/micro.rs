//! [`benchmark`]: what one iteration of a closure counts.

use std::collections::BTreeSet;
use std::fmt;
use std::num::NonZeroU64;

use rawpmc_linux::options::Options;
use rawpmc_model::report::combine::{Combine, Part, add_new, combine};
use rawpmc_model::report::text::{columns, figure, percent, plural, printable, quantity};
use rawpmc_model::report::{Backend, Region, Report, TIME, TSC, Value, Verdict, absent_lines};
use rawpmc_model::{Code, Error, Formula, Result, Ring};

use super::passes;
use super::sampling::{Sampler, Samples, sample, warm_up};
use crate::builder::Builder;
use crate::metrics::{Metrics, empty_region};
use crate::regions::other_threads;

const PASSES_DISAGREE: &str =
    "the passes differ in instructions by over 1 %, so they did not do the same work";
const PASSES_DIFFER: &str = "a metric is put together from passes whose cycles differ by more than 3 %";
const OTHER_THREADS: &str =
    "only this thread is counted, and other threads worked meanwhile; try: rows, or a process-wide region";

/// Measures one iteration of `work` with the default events. [`Builder::benchmark`] takes others.
///
/// ```
/// let text = "1234567";
/// let parsing = rawpmc::benchmark(|| std::hint::black_box(text).parse::<u64>())?;
/// println!("{parsing}");
/// # Ok::<(), rawpmc::Error>(())
/// ```
///
/// # Errors
///
/// As [`Builder::benchmark`].
pub fn benchmark<T>(work: impl FnMut() -> T) -> Result<Benchmark> {
    Metrics::builder().benchmark(work)
}

impl Builder {
    /// Warms `work` up, repeats it, drops the samples that were disturbed, and gives the median
    /// counts of one iteration, less those of the loop. On `perf` it makes as many passes as the events
    /// need, so `work` should do the same each time. Its result is kept from the optimiser.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open), if energy was asked for, and if no sample is valid.
    pub fn benchmark<T>(self, mut work: impl FnMut() -> T) -> Result<Benchmark> {
        Benchmark::run(
            &self.options.with_environment()?,
            &mut |metrics, iterations| sample(metrics, iterations, &mut work),
            &mut |metrics, iterations| sample(metrics, iterations, &mut || ()),
        )
    }
}

/// The figures of one iteration. `Display` gives them as a table.
#[derive(Clone, Debug)]
pub struct Benchmark {
    /// The back end, notes and formulas of all passes. Its regions are the median sample of each pass.
    report: Report,
    /// One median sample with the events of all passes.
    joined: Region,
    /// How many iterations make a sample.
    iterations: u64,
    /// How many elements an iteration works on, if that was given.
    elements: Option<NonZeroU64>,
    kept: usize,
    dropped: usize,
}

impl Benchmark {
    /// The median count of an event in one iteration; `time` is in nanoseconds. `name` is as it was
    /// given, in any letter case.
    pub fn get(&self, name: &str) -> Option<f64> {
        Some(self.each(self.joined.value(name)?.median))
    }

    /// Says that an iteration works on this many elements, which adds a column to the table. 0 takes it away.
    #[must_use]
    pub fn with_elements(self, elements: u64) -> Self {
        Self { elements: NonZeroU64::new(elements), ..self }
    }

    /// As [`get`](Self::get), for one of the elements of [`with_elements`](Self::with_elements).
    pub fn per_element(&self, name: &str) -> Option<f64> {
        Some(self.get(name)? / self.elements?.get() as f64)
    }

    /// The result to save, for `rawpmc report` and `rawpmc compare`. Its one region is called `name`, and has a call
    /// for each iteration of the median sample.
    pub fn report(&self, name: &str) -> crate::report::Report {
        let mut report = self.report_by_iteration();
        report.regions[0].name = name.into();
        crate::report::Report(report)
    }

    /// A derived metric of the group being counted, as [`Metrics::metric`] gives it.
    pub fn metric(&self, name: &str) -> Option<f64> {
        Some(self.report.metric_per(&self.joined, name, self.iterations as f64)?.value)
    }

    /// The worst verdict among the samples that were kept. Passes that disagree make it
    /// [`Unchecked`](Verdict::Unchecked).
    pub fn verdict(&self) -> Verdict {
        self.joined.verdicts.worst()
    }

    /// How many sets of events were counted one after another.
    pub fn passes(&self) -> u64 {
        self.report.regions.len() as u64
    }

    pub(crate) fn run(options: &Options, work: Sampler<'_>, nothing: Sampler<'_>) -> Result<Self> {
        let mut benchmark = Self::new(options)?;
        let (passes, formulas) = passes::split(options)?;
        passes.into_iter().try_for_each(|pass| benchmark.measure(pass, work, nothing))?;
        benchmark.add_formulas(formulas);
        Ok(benchmark)
    }

    /// Adds those of `formulas` that no pass had, and so take their counts from several.
    fn add_formulas(&mut self, mut formulas: Vec<Formula>) {
        formulas.retain(|formula| Formula::find(&self.report.formulas, &formula.name).is_none());
        self.report.formulas.extend(formulas);
        if self.report.metrics(&self.joined).iter().any(|metric| metric.passes_differ) {
            self.joined.downgrade(Verdict::Unchecked, &Code::PassesDisagree.because(PASSES_DIFFER));
            self.report.notes.push(PASSES_DIFFER.into());
        }
    }

    /// A benchmark with no pass yet.
    pub(super) fn new(options: &Options) -> Result<Self> {
        if options.energy == Some(true) {
            return Err(Error::invalid("a benchmark's samples are too short for RAPL")
                .with_cure("a named region or a `Metrics` around 10 ms of iterations"));
        }
        if !options.plan_uncore()?.1.is_empty() {
            return Err(Error::unavailable("a benchmark's samples are too short for the uncore")
                .with_cure("a named region or a `Metrics` around 10 ms of iterations"));
        }
        let report = Report::new(Backend::Clock, Ring::default());
        Ok(Self { report, joined: Region::default(), iterations: 1, elements: None, kept: 0, dropped: 0 })
    }

    /// Makes one more pass. The first one decides how many iterations make a sample.
    pub(super) fn measure(&mut self, pass: Options, work: Sampler<'_>, nothing: Sampler<'_>) -> Result<()> {
        let metrics = &mut Metrics::open(&Options { energy: Some(false), ..pass }, &empty_region)?;
        let (samples, others_worked) = other_threads::work_during(|| {
            self.iterations = warm_up(metrics, work, self.iterations, self.passes() == 0);
            Samples::take(metrics, work, self.iterations)
        });
        add_new(&mut self.report.notes, others_worked.then(|| OTHER_THREADS.into()));
        let overhead = Samples::take(metrics, nothing, self.iterations)?;
        self.add_pass(metrics.empty_report(), &samples?, &overhead)
    }

    /// The median sample, with the events of all passes so far. There is none before the first pass.
    pub(super) fn median_sample(&self) -> &[Region] {
        if self.passes() == 0 { &[] } else { std::slice::from_ref(&self.joined) }
    }

    /// A report whose one region is the median sample, with a call for each of its iterations.
    pub(super) fn report_by_iteration(&self) -> Report {
        let verdicts = [(self.verdict(), self.iterations)].into();
        let mut region =
            Region { name: "benchmark".into(), calls: self.iterations, verdicts, ..self.joined.clone() };
        for value in &mut region.values {
            // The iterations were not counted one by one, so only their mean is known.
            value.summarise(0, |_| 0);
        }
        Report { regions: vec![region], is_benchmark: true, ..self.report.clone() }
    }

    fn add_pass(&mut self, pass: Report, samples: &Samples, overhead: &Samples) -> Result<()> {
        self.kept += samples.kept.len();
        self.dropped += samples.dropped;
        (self.report.backend, self.report.ring) = (pass.backend, pass.ring);
        let Report { formulas, notes, regions, .. } = &mut self.report;
        regions.push(samples.median_less(overhead));
        let parts = Vec::from_iter(regions.iter().map(|region| Part::new("a pass", region)));
        self.joined = combine(&parts, Combine::Passes(parts.len()))?;
        self.joined.values.sort_by_key(|value| [TIME, TSC].iter().position(|name| *name == value.name));

        let disturbances = samples.kept.iter().flat_map(|sample| &sample.reasons);
        let disagree = self.joined.reasons.iter().any(|reason| reason.code == Code::PassesDisagree);
        add_new(formulas, pass.formulas);
        add_new(notes, pass.notes);
        add_new(notes, disturbances.map(|reason| format!("too few samples were clean: {reason}")));
        add_new(notes, disagree.then(|| PASSES_DISAGREE.into()));
        Ok(())
    }

    /// One iteration's share of a sample's `count`.
    fn each(&self, count: u64) -> f64 {
        count as f64 / self.iterations as f64
    }

    fn row(&self, value: &Value) -> Vec<String> {
        let label = if value.name == TIME { "Time (ns)" } else { value.shown_name() };
        let mut row = vec![
            format!("{label}{}", if value.estimated { " (estimated)" } else { "" }),
            figure(self.each(value.median)),
            value.spread().map_or("-".into(), |spread| format!("±{}", percent(spread))),
            figure(self.each(value.min)),
        ];
        row.extend(self.elements.map(|elements| figure(self.each(value.median) / elements.get() as f64)));
        row
    }
}

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![["Per Iteration", "Median", "Spread", "Min"].map(String::from).to_vec()];
        rows[0].extend(self.elements.map(|_| "Per Element".into()));
        rows.extend(self.joined.values.iter().map(|value| self.row(value)));
        rows.extend(self.report.formulas.iter().filter_map(|formula| {
            let metric = self.report.metric_per(&self.joined, &formula.name, self.iterations as f64)?;
            let mark = if metric.estimated { " (estimated)" } else { "" };
            Some(vec![format!("{}{mark}", formula.label), quantity(metric.value, &formula.unit)])
        }));
        let (Self { report, kept, dropped, .. }, passes) = (self, self.passes());
        write!(f, "{}\n\n", columns(&rows, &[0]).join("\n"))?;
        let (iterations, suffix) =
            (plural(self.iterations, "iteration"), if passes == 1 { "" } else { "es" });
        writeln!(
            f,
            "{kept} samples of {iterations} in {passes} pass{suffix}; {dropped} more were disturbed"
        )?;
        write!(f, "Back end {}, ring {}, {}", report.backend, report.ring, self.verdict())?;
        let mut absent =
            BTreeSet::from_iter(report.regions.iter().flat_map(|pass| absent_lines(&pass.unavailable)));
        let mut metrics = report.absent(&self.joined);
        metrics.retain(|absent| Formula::find(&report.formulas, &absent.name).is_some());
        absent.extend(absent_lines(&metrics));
        absent.iter().try_for_each(|line| write!(f, "\n{}", printable(line)))?;
        report.notes.iter().try_for_each(|note| write!(f, "\nNote: {}", printable(note)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(counts: &[(&str, u64)]) -> Samples {
        let values = counts.iter().map(|&(name, count)| Value::single(name, name, count, count)).collect();
        Samples { kept: vec![Region { values, ..Region::single("", Verdict::Clean, None) }], dropped: 0 }
    }

    #[test]
    fn a_metric_takes_all_its_counts_from_one_pass() {
        let formula =
            Formula { name: "stalled".into(), expression: "stalls / cycles".into(), ..Formula::default() };
        let setting = Report { formulas: vec![formula], ..Report::new(Backend::Perf, Ring::User) };
        let mut benchmark = Benchmark::new(&Options::default()).unwrap();
        benchmark.add_pass(setting.clone(), &samples(&[("cycles", 400)]), &samples(&[])).unwrap();
        benchmark.add_pass(setting, &samples(&[("cycles", 1000), ("stalls", 500)]), &samples(&[])).unwrap();
        assert_eq!(benchmark.metric("stalled"), Some(0.5));
    }

    #[test]
    fn a_metric_from_passes_that_differ_makes_the_benchmark_unchecked() {
        let mut benchmark = Benchmark::new(&Options::default()).unwrap();
        for counts in [[("cycles", 400), ("idle", 100)], [("cycles", 1000), ("stalls", 500)]] {
            benchmark
                .add_pass(Report::new(Backend::Perf, Ring::User), &samples(&counts), &samples(&[]))
                .unwrap();
        }
        let expression = "(idle + stalls) / cycles".into();
        benchmark.add_formulas(vec![Formula { name: "lost".into(), expression, ..Formula::default() }]);
        assert_eq!((benchmark.metric("lost"), benchmark.verdict()), (Some(0.75), Verdict::Unchecked));
    }
}
