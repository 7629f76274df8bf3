//! The tables of a region that ran more than once.

use super::{Paragraph, marked};
use crate::report::text::{amount, columns, percent};
use crate::report::{Percentiles, Region, Value};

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

const ACROSS: [(&str, Cell); 7] = [
    ("Results", |v| Some(v.across.as_ref()?.results.to_string())),
    ("Mean", |v| Some(amount(&v.name, v.total.checked_div(v.across.as_ref()?.results)?))),
    ("Min", |v| Some(amount(&v.name, v.across.as_ref()?.min))),
    ("In", |v| Some(v.across.as_ref()?.min_in.clone())),
    ("Max", |v| Some(amount(&v.name, v.across.as_ref()?.max))),
    ("In", |v| Some(v.across.as_ref()?.max_in.clone())),
    ("Max/Mean", |v| {
        let across = v.across.as_ref().filter(|_| v.total > 0)?;
        Some(format!("{:.2}", across.max as f64 * across.results as f64 / v.total as f64))
    }),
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
    fn new(title: &str, cells: &[(&str, Cell)], region: &Region) -> Self {
        let filled = |(_, cell): &&(&str, Cell)| region.values.iter().any(|value| cell(value).is_some());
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
        Grid::new("Total of Each Result", &ACROSS, self)
    }
}
