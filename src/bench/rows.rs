//! [`Rows`]: a table with one row for each block of a benchmark.

use std::borrow::BorrowMut;
use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::io::{self, Write};

use rawpmc_linux::counters;
use rawpmc_linux::counters::{Target, Targets};
use rawpmc_linux::options::Options;
use rawpmc_model::report::combine::add_new;
use rawpmc_model::report::text::{figure, printable};
use rawpmc_model::report::{Region, Report, TIME, Verdict};
use rawpmc_model::{Code, Result};

use crate::counters::Counters;

const EVENTS: [&str; 5] = ["cycles", "instructions", "l1d-misses", "llc-misses", "branch-misses"];
const CPU_TIME: &str = "task-clock";
/// Columns are at least this wide, since later rows must fit under the first one's heading.
const WIDTH: usize = 10;

/// A heading and the text under it.
type Cell = (String, String);

/// Prints one row for each block of a benchmark: its parameters, its time, its counts per operation,
/// and IPC, CPUs used and GHz. Threads started after the counters were opened are included.
///
/// ```
/// let mut rows = rawpmc::Rows::new()?;
/// for size in [1_000, 100_000] {
///     let data: Vec<u64> = (0..size).collect();
///     let _row = rows.row(size, &[("name", &"sum"), ("size", &size)]);
///     std::hint::black_box(data.iter().sum::<u64>());
/// }
/// # Ok::<(), rawpmc::Error>(())
/// ```
pub struct Rows<'a> {
    counters: Box<dyn BorrowMut<Counters> + 'a>,
    output: Box<dyn Write + 'a>,
    /// The names in the last heading, each with its width.
    columns: Vec<(String, usize)>,
    /// The remarks that have been printed, so that none is repeated.
    remarks: BTreeSet<String>,
}

impl<'a> Rows<'a> {
    /// Counts cycles, instructions, cache and branch misses, as far as the machine can, for this thread
    /// and all that it starts from now on.
    ///
    /// # Errors
    ///
    /// If the environment asks for events or a back end that this machine cannot provide.
    pub fn new() -> Result<Self> {
        Self::open(Options::with_tables().with_environment()?, Target::ThreadAndChildren.into())
    }

    /// Counts the events of `options`, or else the default ones. The caller has applied the environment to them.
    pub(crate) fn open(mut options: Options, targets: Targets) -> Result<Self> {
        if !options.names_events() {
            (options.events, options.lenient) = (EVENTS.map(String::from).into(), true);
        }
        options.events.push(CPU_TIME.into());
        Ok(Self::with(Counters(counters::Counters::open(&options, targets)?)))
    }

    /// Uses `counters`, owned or borrowed, which may have been opened before a pool's threads were
    /// started. IPC, CPUs and GHz need `instructions`, `cycles` and `task-clock`.
    pub fn with(counters: impl BorrowMut<Counters> + 'a) -> Self {
        Self {
            counters: Box::new(counters),
            output: Box::new(io::stdout()),
            columns: Vec::new(),
            remarks: BTreeSet::new(),
        }
    }

    /// Prints to `output` in place of standard output.
    #[must_use]
    pub fn to(self, output: impl Write + 'a) -> Self {
        Self { output: Box::new(output), ..self }
    }

    /// Begins a block of `scale` operations. Its row is printed when the guard is dropped, under a new
    /// heading only if the columns have changed.
    pub fn row(&mut self, scale: u64, parameters: &[(&str, &dyn Display)]) -> Row<'_, 'a> {
        let parameters =
            parameters.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        self.counters().start();
        Row { rows: self, scale, parameters }
    }

    /// Prints the row of the block that the counters last measured.
    pub(crate) fn print_block(&mut self, scale: u64, mut cells: Vec<Cell>) -> io::Result<()> {
        let report = self.counters().report("row");
        cells.extend(figures(self.counters(), &report, scale));
        self.print(&report, &cells)
    }

    pub(crate) fn counters(&mut self) -> &mut counters::Counters {
        &mut (*self.counters).borrow_mut().0
    }

    fn print(&mut self, report: &Report, cells: &[Cell]) -> io::Result<()> {
        let mut text = String::new();
        for remark in remarks(report).into_iter().filter(|remark| self.remarks.insert(remark.clone())) {
            text += &format!("# {}\n", printable(&remark));
        }
        let cells: Vec<Cell> =
            cells.iter().map(|(name, value)| (printable(name), printable(value))).collect();
        if !self.columns.iter().map(|column| &column.0).eq(cells.iter().map(|cell| &cell.0)) {
            let width = |(name, value): &Cell| name.chars().count().max(value.chars().count()).max(WIDTH);
            self.columns = cells.iter().map(|cell| (cell.0.clone(), width(cell))).collect();
            text += &self.line(cells.iter().map(|cell| &cell.0));
        }
        text += &self.line(cells.iter().map(|cell| &cell.1));
        self.output.write_all(text.as_bytes())?;
        self.output.flush()
    }

    fn line<'c>(&self, cells: impl Iterator<Item = &'c String>) -> String {
        let padded = cells.zip(&self.columns).map(|(cell, &(_, width))| format!("{cell:>width$}"));
        padded.collect::<Vec<_>>().join("  ") + "\n"
    }
}

impl fmt::Debug for Rows<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("columns", &self.columns).finish_non_exhaustive()
    }
}

/// A block that is being measured. Dropping it prints its row.
#[derive(Debug)]
#[must_use = "the block ends when this is dropped"]
pub struct Row<'r, 'a> {
    rows: &'r mut Rows<'a>,
    scale: u64,
    parameters: Vec<Cell>,
}

impl Row<'_, '_> {
    /// For a block that learns only as it runs how many operations it has.
    pub fn set_scale(&mut self, scale: u64) {
        self.scale = scale;
    }
}

impl Drop for Row<'_, '_> {
    fn drop(&mut self) {
        self.rows.counters().stop();
        // A block that was cut short has not done its operations.
        if std::thread::panicking() {
            return;
        }
        if let Err(cause) = self.rows.print_block(self.scale, std::mem::take(&mut self.parameters))
            && cause.kind() != io::ErrorKind::BrokenPipe
        {
            let _ = writeln!(io::stderr(), "rawpmc: error: cannot print a benchmark's row: {cause}");
        }
    }
}

/// A figure, and whether it is in doubt.
type Amount = Option<(f64, bool)>;

/// The cells of one row. A figure that it lacks is a dash, so that the columns stay the same.
fn figures(counters: &counters::Counters, report: &Report, scale: u64) -> Vec<Cell> {
    let region = &report.regions[0];
    let is_marked = |name: &str| !report.uncore_marks(region, name).is_empty();
    let count = |name: &str| {
        let is_flawed = counters.is_flawed() && name != TIME || is_marked(name);
        region.value(name).map(|value| (value.total as f64, value.estimated || is_flawed))
    };
    let each = |amount| ratio(amount, Some((scale as f64, false)));
    let mut figures = vec![("seconds".into(), ratio(count(TIME), Some((1e9, false))))];
    let events = counters.names().filter(|&name| name != CPU_TIME);
    figures.extend(events.map(|name| (name.into(), each(count(name)))));
    // A domain that cannot be read has no column. One for which this block is too short keeps its own.
    let is_too_short = |name: &str| {
        let is_short = region.why_absent(name).is_some_and(|reason| reason.code == Code::BelowResolution);
        is_short && counters.energy_caveat(name).is_some()
    };
    for domain in region.names().filter(|&name| region.domain(name).is_some() || is_too_short(name)) {
        let joules = region.domain(domain).map(|energy| (energy.joules, !energy.marks.is_empty()));
        figures.push((format!("{domain}-joules"), each(joules)));
    }
    figures.extend([
        ("IPC".into(), ratio(count("instructions"), count("cycles"))),
        ("CPUs".into(), ratio(count(CPU_TIME), count(TIME))),
        ("GHz".into(), ratio(count("cycles"), count(CPU_TIME))),
    ]);
    for formula in report.formulas.iter().filter(|formula| !formula.name.eq_ignore_ascii_case("ipc")) {
        // A sum, such as `flop`, is for one operation, as the events beside it are.
        let metric = report.formula_per(region, formula, scale as f64).filter(|_| scale > 0);
        let is_doubtful = counters.is_flawed() || is_marked(&formula.name);
        figures.push((formula.name.clone(), metric.map(|it| (it.value, it.estimated || is_doubtful))));
    }
    let text = |amount: Amount| match amount {
        Some((value, is_doubtful)) => format!("{}{}", if is_doubtful { "~" } else { "" }, figure(value)),
        None => "-".into(),
    };
    let cells = figures.into_iter().map(|(name, amount)| (name, text(amount)));
    [("scale".into(), scale.to_string())].into_iter().chain(cells).collect()
}

fn ratio(dividend: Amount, divisor: Amount) -> Amount {
    let (dividend, divisor) = dividend.zip(divisor.filter(|divisor| divisor.0 > 0.0))?;
    Some((dividend.0 / divisor.0, dividend.1 || divisor.1))
}

/// What the reader must know about the figures.
fn remarks(report: &Report) -> Vec<String> {
    let region: &Region = &report.regions[0];
    let mut remarks =
        vec![format!("Back end {}, ring {}; counts are per operation", report.backend, report.ring)];
    remarks.extend(report.absent_lines(region));
    let unasked: Vec<_> =
        ["instructions", "cycles", CPU_TIME].into_iter().filter(|name| !region.lists(name)).collect();
    if !unasked.is_empty() {
        remarks.push(format!("For all of IPC, CPUs and GHz, also count {}", unasked.join(", ")));
    }
    let effect =
        if region.verdicts.worst() == Verdict::Invalid { "A row has no counts" } else { "~ marks a doubt" };
    remarks.extend(region.reasons.iter().map(|reason| format!("{effect}: {reason}")));
    let marks = region.energy.iter().filter_map(|energy| energy.mark());
    remarks.extend(marks.map(|mark| format!("~ marks energy in doubt: {mark}")));
    let marks = region.values.iter().flat_map(|value| value.marks());
    add_new(&mut remarks, marks.map(|mark| format!("~ marks counts of the uncore in doubt: {mark}")));
    remarks.extend(report.notes.iter().map(|note| format!("Note: {note}")));
    remarks
}
