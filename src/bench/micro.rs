//! [`benchmark`]: what one iteration of a closure counts.

use std::collections::BTreeSet;
use std::fmt;

use rawpmc_linux::options::Options;
use rawpmc_model::error::{Error, Result};
use rawpmc_model::formula::Formula;
use rawpmc_model::names::find_named;
use rawpmc_model::report::text::{columns, figure, percent, plural, printable, quantity};
use rawpmc_model::report::{Report, TIME, TSC, Value, Verdict};

use super::passes;
use super::sampling::{Sampler, Samples, sample, warm_up};
use crate::builder::Builder;
use crate::metrics::{Metrics, empty_region};

/// Passes whose instructions differ by more than this share did not do the same work.
const AGREEMENT: f64 = 0.01;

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
    /// The back end, notes and formulas of all passes.
    setting: Report,
    figures: Vec<Figure>,
    /// The figures of each pass.
    by_pass: Vec<Vec<Figure>>,
    /// One line for each reason.
    absent: BTreeSet<String>,
    verdict: Verdict,
    passes: u64,
    iterations: u64,
    kept: usize,
    dropped: usize,
}

#[derive(Clone, Debug)]
struct Figure {
    /// Of whole samples.
    value: Value,
    /// What the loop alone counts in one.
    overhead: u64,
}

impl Benchmark {
    /// The median count of an event in one iteration; `time` is in nanoseconds. `name` is as it was
    /// given, in any letter case.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.median_among(&self.figures, name)
    }

    fn median_among(&self, figures: &[Figure], name: &str) -> Option<f64> {
        let figure = find_named(figures, name, |&figure| (&figure.value.name, &figure.value.label))?;
        Some(self.each(figure, figure.value.median))
    }

    /// A derived metric of the group being counted, as [`Metrics::metric`] gives it.
    pub fn metric(&self, name: &str) -> Option<f64> {
        let formula = Formula::find(&self.setting.formulas, name)?;
        // A ratio of counts from two passes would hold the difference between them.
        let has_all = |pass: &&Vec<Figure>| {
            formula.expression.names().all(|name| self.median_among(pass, name).is_some())
        };
        let pass = self.by_pass.iter().find(has_all)?;
        formula.evaluate(&|event| self.median_among(pass, event))
    }

    /// The worst verdict among the samples that were kept. Passes that disagree make it
    /// [`Unchecked`](Verdict::Unchecked).
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// How many sets of events were counted one after another.
    pub fn passes(&self) -> u64 {
        self.passes
    }

    fn run(options: &Options, work: Sampler<'_>, nothing: Sampler<'_>) -> Result<Self> {
        if options.energy == Some(true) {
            return Err(Error::invalid("a benchmark's samples are too short for RAPL")
                .with_cure("a named region or a `Metrics` around 10 ms of iterations"));
        }
        let mut benchmark: Option<Self> = None;
        for pass in passes::split(options)? {
            let metrics = &mut Metrics::open(&Options { energy: Some(false), ..pass }, &empty_region)?;
            let benchmark = benchmark.get_or_insert_with(|| Self::new(metrics.empty_report()));
            benchmark.iterations = warm_up(metrics, work, benchmark.iterations, benchmark.passes == 0);
            let samples = Samples::take(metrics, work, benchmark.iterations)?;
            let overhead = Samples::take(metrics, nothing, benchmark.iterations)?;
            benchmark.add_pass(metrics.empty_report(), &samples, &overhead);
        }
        let mut benchmark = benchmark.expect("there is at least one pass");
        benchmark
            .figures
            .sort_by_key(|figure| [TIME, TSC].iter().position(|name| *name == figure.value.name));
        Ok(benchmark)
    }

    fn new(setting: Report) -> Self {
        Self {
            setting,
            figures: Vec::new(),
            by_pass: Vec::new(),
            absent: BTreeSet::new(),
            verdict: Verdict::Clean,
            passes: 0,
            iterations: 1,
            kept: 0,
            dropped: 0,
        }
    }

    fn add_pass(&mut self, setting: Report, samples: &Samples, overhead: &Samples) {
        self.passes += 1;
        self.kept += samples.kept.len();
        self.dropped += samples.dropped;
        for formula in setting.formulas {
            if !self.setting.formulas.contains(&formula) {
                self.setting.formulas.push(formula);
            }
        }
        setting.notes.into_iter().for_each(|note| self.note(note));
        for sample in &samples.kept {
            self.verdict = self.verdict.max(sample.verdicts.worst());
            sample
                .reasons
                .iter()
                .for_each(|reason| self.note(format!("too few samples were clean: {reason}")));
        }
        let first = &samples.kept[0];
        self.absent.extend(Report::new(setting.backend, setting.ring).absent_lines(first));
        let mut figures = Vec::new();
        for value in &first.values {
            let mut summary = Value::from_samples(&value.name, &value.label, &samples.counts(&value.name));
            summary.estimated =
                samples.kept.iter().filter_map(|it| it.value(&value.name)).any(|it| it.estimated);
            let overhead = Value::from_samples("", "", &overhead.counts(&value.name)).median;
            figures.push(Figure { value: summary, overhead });
        }
        figures.iter().for_each(|figure| self.add_figure(figure.clone()));
        self.by_pass.push(figures);
    }

    /// An event of several passes has the first one's figure.
    fn add_figure(&mut self, figure: Figure) {
        let (name, each) = (&figure.value.name, self.each(&figure, figure.value.median));
        match self.get(name) {
            None => self.figures.push(figure),
            Some(first) if name == "instructions" && (each - first).abs() > first * AGREEMENT => {
                self.verdict = self.verdict.max(Verdict::Unchecked);
                self.note(
                    "the passes differ in instructions by over 1 %, so they did not do the same work".into(),
                );
            }
            Some(_) => {}
        }
    }

    fn note(&mut self, note: String) {
        if !self.setting.notes.contains(&note) {
            self.setting.notes.push(note);
        }
    }

    fn each(&self, figure: &Figure, count: u64) -> f64 {
        count.saturating_sub(figure.overhead) as f64 / self.iterations as f64
    }

    fn row(&self, of: &Figure) -> Vec<String> {
        let (value, each) = (&of.value, |count| self.each(of, count));
        let label = if value.name == TIME { "Time (ns)" } else { value.shown_name() };
        let spread = value.quartiles.filter(|_| each(value.median) > 0.0);
        let spread = spread.map(|(low, high)| (each(high) - each(low)) / 2.0 / each(value.median));
        vec![
            format!("{label}{}", if value.estimated { " (estimated)" } else { "" }),
            figure(each(value.median)),
            spread.map_or("-".into(), |spread| format!("±{}", percent(spread))),
            figure(each(value.min)),
        ]
    }
}

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![["Per Iteration", "Median", "Spread", "Min"].map(String::from).to_vec()];
        rows.extend(self.figures.iter().map(|figure| self.row(figure)));
        rows.extend(self.setting.formulas.iter().filter_map(|formula| {
            Some(vec![formula.label.clone(), quantity(self.metric(&formula.name)?, &formula.unit)])
        }));
        let Self { setting, kept, dropped, verdict, passes, .. } = self;
        write!(f, "{}\n\n", columns(&rows, &[0]).join("\n"))?;
        let (iterations, suffix) =
            (plural(self.iterations, "iteration"), if *passes == 1 { "" } else { "es" });
        writeln!(
            f,
            "{kept} samples of {iterations} in {passes} pass{suffix}; {dropped} more were disturbed"
        )?;
        write!(f, "Back end {}, ring {}, {verdict}", setting.backend, setting.ring)?;
        self.absent.iter().try_for_each(|line| write!(f, "\n{}", printable(line)))?;
        setting.notes.iter().try_for_each(|note| write!(f, "\nNote: {}", printable(note)))
    }
}

#[cfg(test)]
mod tests {
    use rawpmc_model::event::Ring;
    use rawpmc_model::report::{Backend, Region};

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
        let mut benchmark = Benchmark::new(setting.clone());
        benchmark.add_pass(setting.clone(), &samples(&[("cycles", 400)]), &samples(&[]));
        benchmark.add_pass(setting, &samples(&[("cycles", 1000), ("stalls", 500)]), &samples(&[]));
        assert_eq!(benchmark.metric("stalled"), Some(0.5));
    }
}
