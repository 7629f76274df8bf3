//! The table of a timeline, which is printed an interval at a time.

use std::collections::BTreeSet;

use super::figures::{self, Figure, Kind};
use super::rows::{self, Row};
use super::style::{Line, Style, Tone};
use super::{View, choice};
use crate::names::{TIME, TSC};
use crate::report::value::counted_shares;
use crate::report::{Energy, Region, Report, Scope, Value};
use crate::text::printable;

/// On a terminal the headings come again after this many rows.
const ROWS_PER_HEADING: usize = 24;
/// The least width of a column on a terminal, and where counts are plain digits.
const WIDTHS: [usize; 2] = [9, 12];

/// A row for each interval and region. The columns are fixed before the first row.
#[derive(Debug)]
pub struct LiveTable {
    /// The name, the heading and the width of each figure.
    columns: Vec<(String, String, usize)>,
    /// The width of the names of threads or CPUs. It is 0 if there is only the total.
    part_width: usize,
    style: Style,
    /// `None` before the first headings.
    rows_since_heading: Option<usize>,
    /// The sentences that have been printed, since each is printed once.
    said: BTreeSet<String>,
}

impl LiveTable {
    /// A table for intervals like `first`, whose totals may have these `counts` and energy `domains`.
    pub fn new(first: &Report, counts: &[String], domains: &[String], view: &View) -> Self {
        let specimen = specimen(first, counts, domains);
        // A wrong name is refused at the end, and must not cost the intervals their figures.
        let all = figures::all(&specimen);
        let are_known = view.columns.iter().all(|name| figures::find(&all, name).is_some());
        let names = if are_known { &view.columns[..] } else { &[] };
        let mut chosen = choice::figures(&specimen, &rows::chosen(&specimen, &[]), names);
        if names.is_empty() {
            // The clock is the first column, and power says more of an interval than energy does.
            let is_left_out =
                |it: &Figure<'_>| matches!(it.kind, Kind::Calls | Kind::Joules | Kind::Watts(_));
            // Beside metrics, a row has room only for the counts that were named.
            let is_crowded_out = |it: &Figure<'_>| {
                it.is_count() && !first.formulas.is_empty() && !first.named_events.contains(&it.name)
            };
            chosen.retain(|it| !is_left_out(it) && !is_crowded_out(it) && it.name != TIME);
            chosen.extend(all.into_iter().filter(|it| matches!(it.kind, Kind::Watts(_))));
        }
        let least = WIDTHS[usize::from(!view.style.is_terminal)];
        let column = |Figure { name, heading, .. }| {
            let heading = printable(&heading);
            let width = heading.chars().count().max(least);
            (name, heading, width)
        };
        let parts = first.regions.iter().filter_map(Region::thread);
        Self {
            columns: chosen.into_iter().map(column).collect(),
            part_width: parts
                .map(|name| printable(name).chars().count().max("total".len()))
                .max()
                .unwrap_or(0),
            style: view.style,
            rows_since_heading: None,
            said: BTreeSet::new(),
        }
    }

    /// The rows of the interval that ended at `seconds`, each with its newline.
    pub fn lines(&mut self, seconds: f64, interval: &Report) -> String {
        let mut lines = Vec::new();
        if self.rows_since_heading.is_none_or(|rows| self.style.is_terminal && rows >= ROWS_PER_HEADING) {
            let headings = self.columns.iter().map(|(_, heading, _)| heading.clone());
            lines.push(Line::new(self.aligned("Seconds", "", headings), Tone::Strong));
            self.rows_since_heading = Some(0);
        }
        let (all, mut sentences) = (figures::all(interval), Vec::new());
        for row in rows::chosen(interval, &[]) {
            let doubt = interval.doubt(row.region);
            let figures = Vec::from_iter(self.columns.iter().map(|(name, ..)| figures::find(&all, name)));
            let marks = Vec::from_iter(figures.iter().flatten().flat_map(|figure| marks(row.region, figure)));
            let is_doubted = doubt.is_some() || !marks.is_empty();
            sentences.extend(doubt.map(|doubt| doubt.sentence(" of such a row")).into_iter().chain(marks));
            let time = format!("{}{seconds:.3}", if is_doubted { "* " } else { "" });
            let cells = figures.into_iter().map(|figure| self.cell(figure, &row));
            let mut text = self.aligned(&time, row.region.thread().unwrap_or(&row.region.name), cells);
            text.extend(counted_shares(&row.region.values).map(|shares| format!("  ({shares} counted)")));
            lines.push(Line::new(text, if is_doubted { Tone::Warning } else { Tone::Plain }));
            self.rows_since_heading = self.rows_since_heading.map(|rows| rows + 1);
        }
        for sentence in sentences.into_iter().filter(|sentence| self.said.insert(sentence.clone())) {
            lines.extend(self.style.wrap(&format!("* {sentence}"), Tone::Warning));
        }
        lines.iter().map(|line| self.style.paint(line) + "\n").collect()
    }

    fn cell(&self, figure: Option<&Figure<'_>>, row: &Row<'_>) -> String {
        match figure.and_then(|figure| figure.cell(row, self.style, true)) {
            Some(cell) if cell.estimated => format!("~{}", cell.text),
            Some(cell) => cell.text,
            None => "-".into(),
        }
    }

    fn aligned(&self, time: &str, part: &str, cells: impl Iterator<Item = String>) -> String {
        let mut line = format!("{time:>0$}", WIDTHS[0]);
        if self.part_width > 0 {
            line += &format!("  {:1$}", printable(part), self.part_width);
        }
        line.extend(cells.zip(&self.columns).map(|(cell, &(_, _, width))| format!("  {cell:>width$}")));
        line
    }
}

/// Why the energy or the counts of the uncore that `figure` rests on may be wrong.
fn marks(region: &Region, figure: &Figure<'_>) -> Vec<String> {
    let values = region.values.iter().map(|value| (&value.name, value.marks()));
    let all = values.chain(region.energy.iter().map(|energy| (&energy.domain, &energy.marks[..])));
    all.filter(|(name, _)| figure.rests_on(name))
        .flat_map(|(_, marks)| marks)
        .map(|mark| format!("Doubtful: {mark}"))
        .collect()
}

/// An interval that has every figure that a later one may have. The first may lack some, as the IPC of a process that
/// slept, so it cannot choose the columns.
fn specimen(first: &Report, counts: &[String], domains: &[String]) -> Report {
    let names = counts.iter().map(|name| &name[..]).chain([TIME, TSC]);
    // No two counts are equal, so that no difference in a formula is 0.
    let values = names.zip(1_u64..).map(|(name, number)| {
        let known = first.regions[0].value(name);
        let label = known.map_or(name, |value| &value.label);
        Value { ring: known.and_then(|value| value.ring), ..Value::single(name, label, number * number, 0) }
    });
    let energy = domains.iter().map(|domain| Energy { domain: domain.clone(), ..Energy::default() });
    let mut total = Region { values: values.collect(), energy: energy.collect(), ..first.regions[0].clone() };
    total.unavailable.retain(|absent| !counts.contains(&absent.name) && !domains.contains(&absent.name));
    // With a second region, the figures are chosen for a table and not for a list.
    let part = Region { scope: Scope::Thread(String::new()), ..total.clone() };
    Report { regions: vec![total, part], ..first.clone() }
}
