//! The tables of a region that ran more than once.

use super::{Paragraph, marked};
use crate::report::text::{amount, columns, percent};
use crate::report::{Across, Percentiles, Region, Value};

/// Below this many calls the 99th percentile is the maximum.
const CALLS_FOR_P99: u64 = 100;

type Cell = fn(&Value) -> Option<String>;

const PER_CALL: [(&str, Cell); 7] = [
    ("Total", |v| Some(amount(&v.name, v.total))),
    ("Median", |v| (v.count > 0).then(|| percentile(v, v.median))),
    ("Spread", |v| v.spread().map(|spread| format!("{}±{}", mark(v), percent(spread)))),
    ("Min", |v| v.has_range().then(|| amount(&v.name, v.min))),
    ("P99", |v| (v.has_range() && v.count >= CALLS_FOR_P99).then(|| percentile(v, v.p99))),
    ("Max", |v| v.has_range().then(|| amount(&v.name, v.max))),
    ("Outliers", |v| v.outliers().map(|outliers| outliers.to_string())),
];

type AcrossCell = fn(&Value, &Across) -> Option<String>;

/// The columns that follow the number of results or threads.
const ACROSS: [(&str, AcrossCell); 6] = [
    ("Mean", |v, across| Some(amount(&v.name, v.total.checked_div(across.results)?))),
    ("Min", |v, across| Some(amount(&v.name, across.min))),
    ("In", |_, across| Some(across.min_in.clone())),
    ("Max", |v, across| Some(amount(&v.name, across.max))),
    ("In", |_, across| Some(across.max_in.clone())),
    ("Max/Mean", |v, across| Some(format!("{:.2}", across.imbalance(v.total)?))),
];

fn mark(value: &Value) -> &'static str {
    if value.percentiles == Percentiles::Merged { "~" } else { "" }
}

fn percentile(value: &Value, count: u64) -> String {
    format!("{}{}", mark(value), amount(&value.name, count))
}

/// A table's cells, before they are aligned or marked up.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    /// The headings, then a row for each value; or nothing at all.
    pub rows: Vec<Vec<String>>,
    /// What the reader must know about the figures.
    pub footnotes: Vec<String>,
}

impl Grid {
    /// Leaves out the columns that no value fills.
    fn new<C: Fn(&Value) -> Option<String>>(title: &str, cells: &[(&str, C)], region: &Region) -> Self {
        let filled = |(_, cell): &&(&str, C)| region.values.iter().any(|value| cell(value).is_some());
        let cells: Vec<_> = cells.iter().filter(filled).collect();
        if cells.is_empty() {
            return Self::default();
        }
        let headings = [title].into_iter().chain(cells.iter().map(|(heading, _)| *heading));
        let mut rows = vec![headings.map(String::from).collect()];
        for value in &region.values {
            let figures = cells.iter().map(|(_, cell)| cell(value).unwrap_or_else(|| "-".into()));
            rows.push([marked(value.shown_name(), value.estimated)].into_iter().chain(figures).collect());
        }
        Self { rows, footnotes: Vec::new() }
    }

    pub(super) fn lines(self) -> Paragraph {
        let mut lines = columns(&self.rows, &[0]);
        lines.extend(self.footnotes);
        lines
    }
}

impl Region {
    /// The total of each value and, with more calls than one, its statistics.
    pub fn per_call(&self) -> Grid {
        let mut grid =
            Grid::new("Performance Event", if self.calls > 1 { &PER_CALL } else { &PER_CALL[..1] }, self);
        let any = |percentiles| self.values.iter().any(|value| value.percentiles == percentiles);
        if any(Percentiles::Merged) {
            grid.footnotes
                .push("~ estimated from each result's own percentiles, as samples were not kept".into());
        }
        if any(Percentiles::Binned) {
            grid.footnotes.push("Medians and percentiles are within 0.1 %.".into());
        }
        let counts = self.values.iter().map(|value| value.count);
        if let Some(fewest) = counts.filter(|count| (1..self.calls).contains(count)).min() {
            grid.footnotes.push(format!("Statistics describe {fewest} of the {} calls.", self.calls));
        }
        grid
    }

    /// How the totals differ between the results that were merged.
    pub fn across(&self) -> Grid {
        self.spread("Total of Each Result", "Results", |value| value.across.as_ref())
    }

    /// How the totals differ between the threads that it adds up.
    pub fn across_threads(&self) -> Grid {
        self.spread("Total of Each Thread", "Threads", |value| value.across_threads.as_deref())
    }

    fn spread(&self, title: &str, parts: &str, of: fn(&Value) -> Option<&Across>) -> Grid {
        let number: AcrossCell = |_, across| Some(across.results.to_string());
        let column =
            |(heading, cell): (_, AcrossCell)| (heading, move |value: &Value| cell(value, of(value)?));
        Grid::new(title, &Vec::from_iter([(parts, number)].into_iter().chain(ACROSS).map(column)), self)
    }
}
