//! Comparing results with the first of them, and applying gates to the changes.

mod causes;
mod change;
mod checks;
mod classify;
mod comparison;
mod data;
mod doubts;
mod gate;
mod markdown;
mod metric_interval;
mod parts;
mod pull_request;
mod side;
mod text;
pub(crate) mod variants;
mod warnings;
mod words;

use std::path::PathBuf;
use std::process::ExitCode;

use rawpmc_linux::save::{extension, is_web_page};
use rawpmc_model::report::text::printable;
use rawpmc_model::{Error, Formula};

pub(crate) use self::change::{Change, Finding};
pub(crate) use self::comparison::Comparison;
use self::gate::{Gate, GateResult, Limits, Outcome};
pub(crate) use self::parts::parts_of;
pub(crate) use self::words::HEADINGS;
use crate::output::tell;
use crate::results::{self, Loaded};

const REGRESSION: u8 = 3;
const CANNOT_TELL: u8 = 4;

/// The form of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Aligned columns, for people.
    Table,
    /// For a pull request.
    #[value(alias = "md")]
    Markdown,
    /// Comma-separated values.
    Csv,
    /// One JSON document.
    Json,
}

/// What to compare, what counts as a failure, and where the answer goes.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "comparison")]
pub(crate) struct Options {
    /// Exit with status 3 if EVENT got worse by more than PERCENT in any region, and with 4 if that cannot be
    /// told. A rise is worse, except in a metric such as ipc. May be a list, or repeated
    #[arg(long, value_name = "EVENT=PERCENT")]
    fail_above: Vec<Limits>,

    /// The same if EVENT fell by more than PERCENT
    #[arg(long, value_name = "EVENT=PERCENT")]
    fail_below: Vec<Limits>,

    /// Let a gate pass more calls, if each is within the limit: for a harness that chooses their number
    #[arg(long)]
    per_call: bool,

    /// Compare only this region. May be repeated. With one result, compare these regions with each other
    #[arg(long, value_name = "NAME")]
    pub(crate) region: Vec<String>,

    /// Let a gate pass, with a warning, regions that only one result has
    #[arg(long)]
    ignore_unmatched: bool,

    /// The form of the output [default: by the extension of FILE, else table]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,

    /// Write to FILE instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
}

impl Options {
    pub(crate) fn has_gates(&self) -> bool {
        self.gates().next().is_some()
    }

    fn gates(&self) -> impl Iterator<Item = Gate<'_>> {
        let lists = [(&self.fail_above, false), (&self.fail_below, true)].into_iter();
        lists.flat_map(move |(lists, is_below)| {
            let limits = lists.iter().flat_map(|limits| &limits.0);
            limits.map(move |limit| Gate { limit, is_below, is_per_call: self.per_call })
        })
    }

    /// Each of `results` but the first, compared with the first.
    fn compare(&self, results: &[Loaded]) -> Result<Vec<Comparison>, Error> {
        let results = Vec::from_iter(results.iter().map(|result| self.with_gated_ratios(result)));
        results.iter().skip(1).map(|new| Comparison::new(&results[0], new, &self.region)).collect()
    }

    /// `result`, with a metric for each ratio that its table shows and a gate names, such as `ipc`.
    fn with_gated_ratios(&self, result: &Loaded) -> Loaded {
        let mut report = result.report.clone();
        for formula in result.report.headlines() {
            let has_value = report.regions.iter().any(|it| report.formula_per(it, &formula, 1.0).is_some());
            let is_gated = self.gates().any(|gate| gate.limit.name.eq_ignore_ascii_case(&formula.name));
            if is_gated && has_value && Formula::find(&report.formulas, &formula.name).is_none() {
                report.formulas.push(formula);
            }
        }
        Loaded { name: result.name.clone(), report }
    }

    fn judge(&self, comparisons: &[Comparison]) -> Vec<GateResult> {
        let mut all = Vec::new();
        for comparison in comparisons {
            let results = self.gates().flat_map(|gate| gate.judge(comparison, self.ignore_unmatched));
            all.extend(results.map(|result| match comparisons.len() {
                1 => result,
                _ => result.of_variant(&comparison.new_name),
            }));
        }
        all
    }

    fn format(&self) -> Format {
        self.format.unwrap_or_else(|| match self.output.as_deref().map(extension).as_deref() {
            Some("md") => Format::Markdown,
            Some("csv") => Format::Csv,
            Some("json") => Format::Json,
            _ => Format::Table,
        })
    }
}

/// Whether more runs could change the exit status.
pub(crate) fn needs_more_runs(results: &[Loaded], options: &Options) -> bool {
    let Ok(comparisons) = options.compare(results) else { return false };
    let gate_results = options.judge(&comparisons);
    let is_final = |result: &GateResult| result.outcome >= Outcome::Unjudged && !result.needs_more_runs;
    gate_results.iter().any(|result| result.needs_more_runs) && !gate_results.iter().any(is_final)
}

/// Prints the comparison of two or more `results`, applies the gates, and gives the exit status. `page` makes the web page.
pub(crate) fn conclude(
    results: &[Loaded],
    options: &Options,
    page: fn(&[Loaded], &[Comparison]) -> String,
) -> anyhow::Result<ExitCode> {
    let comparisons = options.compare(results)?;
    let gate_results = options.judge(&comparisons);
    let format = options.format();
    let named_html = options.output.as_deref().is_some_and(is_web_page);
    let text = match format {
        _ if named_html && options.format.is_none() => page(results, &comparisons),
        Format::Table => text::table(&comparisons, &gate_results),
        Format::Markdown => pull_request::markdown(&comparisons, &gate_results),
        Format::Csv => data::csv(&comparisons)?,
        Format::Json => data::json(&comparisons, &gate_results)?,
    };
    let delivered = results::deliver(options.output.as_deref(), &text);
    if options.output.is_some() || format != Format::Table {
        let doubts = gate_results.iter().filter(|result| result.outcome == Outcome::Doubtful);
        for warning in variants::warnings(&comparisons).iter().chain(doubts.map(|result| &result.message)) {
            tell(format_args!("warning: {}", printable(warning)));
        }
    }
    // A closed pipe is a quiet success, but must not turn a failed gate into one.
    match (failure_status(&gate_results), delivered) {
        (None, delivered) => delivered.map(|()| ExitCode::SUCCESS),
        (Some(_), Err(error)) if options.output.is_some() => Err(error),
        (Some(status), _) => Ok(status),
    }
}

/// Prints the worst result and gives its exit status, unless every gate passed.
fn failure_status(gate_results: &[GateResult]) -> Option<ExitCode> {
    let worst = gate_results.iter().rev().max_by_key(|result| result.outcome)?;
    let (heading, status) = match worst.outcome {
        Outcome::Passed | Outcome::Doubtful => return None,
        Outcome::Inconclusive => ("cannot tell", CANNOT_TELL.into()),
        Outcome::Unjudged => ("error", ExitCode::FAILURE),
        Outcome::Failed => ("regression", REGRESSION.into()),
    };
    let cure = if worst.cure.is_empty() { String::new() } else { format!("\n  try: {}", worst.cure) };
    tell(format_args!("{heading}: {}{cure}", printable(&worst.message)));
    Some(status)
}
