//! The overview: one table of regions by figures, and then only what affects those figures.
//!
//! `rows` chooses the regions, and `choice` the columns from all `figures`. `remarks` words what the reader must know, and
//! `style` suits it all to a terminal or to a script.

mod choice;
mod figures;
mod live;
mod remarks;
mod rows;
mod style;

use self::figures::{AT_LEAST, Cell, Figure};
pub use self::live::LiveTable;
use self::rows::Row;
pub use self::style::Style;
use self::style::{Line, Tone};
use super::{BAR_WIDTH, LABEL_WIDTH, marked};
use crate::error::{Error, Result};
use crate::names::TOTAL;
use crate::report::value::counted_shares;
use crate::report::{Report, Scope, TopDown};
use crate::text::{columns, plural, printable};

/// What an overview shows, and how.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// The names of the figures, in order. If it is empty, they are those that the result was measured for.
    pub columns: Vec<String>,
    /// The names or titles of the regions. If it is empty, all are shown.
    pub regions: Vec<String>,
    /// Where it is printed.
    pub style: Style,
    /// A sentence that tells how to see more.
    pub hint: &'static str,
}

impl View {
    /// Refuses a column or a region that `report` does not have.
    pub fn check(&self, report: &Report) -> Result<()> {
        let refuse = |what: &str, name: &str, known: Vec<String>| {
            let cause = format!("the result has no {what} `{}`", printable(name));
            Err(Error::invalid(cause).with_cure(format!("one of {}", printable(&listed(&known, 40)))))
        };
        let is_region = |name: &&String| report.regions.iter().any(|region| region.is_called(name));
        if let Some(name) = self.regions.iter().find(|name| !is_region(name)) {
            let sums = report.regions.iter().filter(|region| region.thread().is_none());
            return refuse("region", name, sums.map(|region| format!("`{}`", region.title())).collect());
        }
        let all = figures::all(report);
        match self.columns.iter().find(|name| figures::find(&all, name).is_none()) {
            Some(name) => refuse("figure", name, all.into_iter().map(|figure| figure.name).collect()),
            None => Ok(()),
        }
    }
}

impl Report {
    /// The results in few lines, with a final newline. Columns and regions that it does not have are left out.
    pub fn overview(&self, view: &View) -> String {
        let rows = rows::chosen(self, &view.regions);
        if rows.is_empty() {
            return format!("{self}\n");
        }
        let figures = choice::figures(self, &rows, &view.columns);
        let (style, remarks) = (view.style, remarks::of(self, &rows, &figures, !view.columns.is_empty()));
        let body = match &rows[..] {
            [row] => self.list(row, &figures, view),
            _ => table(&rows, &figures, &remarks.doubted, style),
        };
        let command = self.command.iter().map(|command| style.shortened(&format!("Command: {command}")));
        let sentences =
            |texts: Vec<String>, tone| texts.into_iter().flat_map(move |it| style.wrap(&it, tone));
        let mut footer = Vec::from_iter(sentences(remarks.doubts, Tone::Warning));
        footer.extend(sentences(remarks.others, Tone::Plain));
        footer.extend(sentences(vec![self.legend(&rows, &figures, view)], Tone::Faint));
        let paragraphs = command.map(|text| vec![Line::new(text, Tone::Plain)]).chain(body).chain([footer]);
        let text = |lines: Vec<Line>| String::from_iter(lines.iter().map(|line| style.paint(line) + "\n"));
        Vec::from_iter(paragraphs.filter(|lines| !lines.is_empty()).map(text)).join("\n")
    }

    /// One region, with a line for each figure. The counts come last, and each ends its line.
    fn list(&self, row: &Row<'_>, figures: &[Figure<'_>], view: &View) -> Vec<Vec<Line>> {
        let (region, mut paragraphs) = (row.region, Vec::new());
        let is_anonymous = row.calls() == 1 && ["region", TOTAL].contains(&&*region.title());
        if !is_anonymous {
            let scope = if region.scope == Scope::Process { ", all threads of the process" } else { "" };
            let heading = format!("{}: {}{scope}", region.title(), plural(row.calls(), "call"));
            paragraphs.push(vec![Line::new(printable(&heading), Tone::Strong)]);
        }
        let line = |figure: &Figure<'_>| {
            let Cell { text, estimated, spread } = figure.cell(row, view.style, false)?;
            Some(vec![format!("{:LABEL_WIDTH$}", marked(&figure.label, estimated)), spread, text])
        };
        let is_last = |figure: &&Figure<'_>| figure.is_count() && view.columns.is_empty();
        let (counts, others): (Vec<_>, Vec<_>) = figures.iter().partition(is_last);
        let [others, counts] = [others, counts].map(|it| Vec::from_iter(it.into_iter().filter_map(line)));
        let spread = if counts.iter().any(|cells| !cells[1].is_empty()) { "Spread" } else { "" };
        let heading =
            counts.first().map(|_| ["Performance Event", spread, "Count"].map(String::from).to_vec());
        let first_count = others.len();
        let all = Vec::from_iter(others.into_iter().chain(heading).chain(counts));
        let tone = |at| if at == first_count { Tone::Strong } else { Tone::Plain };
        let lines = columns(&all, &[0]).into_iter().enumerate();
        let mut others = Vec::from_iter(lines.map(|(at, text)| Line::new(text, tone(at))));
        let counts = others.split_off(first_count);
        paragraphs.push(others);
        if let Some(topdown) = TopDown::of(&self.metrics(region)).filter(|_| view.columns.is_empty()) {
            let lines = [topdown.bar(BAR_WIDTH), topdown.legend()].map(|text| Line::new(text, Tone::Plain));
            paragraphs.push([lines.into(), view.style.wrap(&topdown.sentence, Tone::Strong)].concat());
        }
        paragraphs.push(counts);
        paragraphs
    }

    /// How the figures were measured, and how to read them.
    fn legend(&self, rows: &[Row<'_>], figures: &[Figure<'_>], view: &View) -> String {
        let cpu = rows[0].region.cpu.filter(|_| rows.iter().all(|row| row.region.cpu == rows[0].region.cpu));
        let mut sentences = vec![format!("{}.", self.setting(cpu))];
        if rows[0].is_per_run() {
            let has_means = figures.iter().any(Figure::is_a_mean_of_runs);
            let means = if has_means { ", and metrics and energy are means" } else { "" };
            sentences.push(format!("Counts and times are medians of {} runs{means}.", self.runs));
        } else if self.runs > 1 {
            sentences.push(format!("The figures add up {} runs.", self.runs));
        }
        let cells = |row| figures.iter().filter_map(move |figure| figure.cell(row, view.style, true));
        if rows.len() > 1 && rows.iter().flat_map(cells).any(|cell| cell.estimated) {
            sentences.push("~ marks an estimate.".into());
        }
        if rows.iter().flat_map(cells).any(|cell| cell.text.starts_with(AT_LEAST)) {
            sentences
                .push(format!("{AT_LEAST} marks a rate whose time includes some with no cycles counted."));
        }
        let shares = counted_shares(rows.iter().flat_map(|row| &row.region.values));
        sentences
            .extend(shares.map(|shares| format!("The estimates were counted for {shares} of the time.")));
        sentences.extend((!view.hint.is_empty()).then(|| view.hint.into()));
        sentences.join(" ")
    }
}

/// Several regions, with a column for each figure. Columns that do not fit the width go on in a further block.
fn table(rows: &[Row<'_>], figures: &[Figure<'_>], doubted: &[bool], style: Style) -> Vec<Vec<Line>> {
    let name = |(row, &is_doubted): (&Row<'_>, _)| row.name.clone() + if is_doubted { " *" } else { "" };
    let names =
        Column { heading: ["".into(), "Region".into()], cells: rows.iter().zip(doubted).map(name).collect() };
    let column = |figure: &Figure<'_>| {
        let text = |cell: Cell| if cell.estimated { format!("~{}", cell.text) } else { cell.text };
        let cells = rows.iter().map(|row| figure.cell(row, style, true).map_or("-".into(), text));
        Column { heading: ["".into(), figure.heading.clone()], cells: cells.collect() }
    };
    let mut all = Vec::from_iter(figures.iter().map(column));
    let room = style.width.saturating_sub(names.width());
    let width = |block: &[Column]| block.iter().map(|column| 2 + column.width()).sum::<usize>();
    if width(&all) > room {
        all.iter_mut().for_each(Column::fold_heading);
    }
    let (mut blocks, mut rest) = (Vec::new(), &all[..]);
    while blocks.is_empty() || !rest.is_empty() {
        let count = (2..=rest.len()).take_while(|&count| width(&rest[..count]) <= room).last();
        let block;
        (block, rest) = rest.split_at(count.unwrap_or(1).min(rest.len()));
        let across =
            |at: usize| Vec::from_iter([&names].into_iter().chain(block).map(|it| it.line(at).into()));
        let tone = |at: usize| match at.checked_sub(2) {
            None => Tone::Strong,
            Some(row) if doubted[row] => Tone::Warning,
            Some(_) => Tone::Plain,
        };
        let lines = columns(&Vec::from_iter((0..2 + rows.len()).map(across)), &[0]).into_iter().enumerate();
        blocks.push(
            lines.filter(|(_, text)| !text.is_empty()).map(|(at, it)| Line::new(it, tone(at))).collect(),
        );
    }
    blocks
}

struct Column {
    /// Its two lines, of which the first may be empty.
    heading: [String; 2],
    cells: Vec<String>,
}

impl Column {
    fn line(&self, at: usize) -> &str {
        self.heading.get(at).unwrap_or_else(|| &self.cells[at - self.heading.len()])
    }

    fn width(&self) -> usize {
        self.heading.iter().chain(&self.cells).map(|text| printable(text).chars().count()).max().unwrap_or(0)
    }

    /// Breaks the heading near its middle, if the column is then narrower.
    fn fold_heading(&mut self) {
        let (before, whole) = (self.width(), self.heading[1].clone());
        let breaks = whole.match_indices(['-', '_', '.', ' ', ',']).map(|(at, _)| at + 1);
        let Some(at) = breaks.min_by_key(|at| (2 * at).abs_diff(whole.len())) else { return };
        self.heading = [whole[..at].trim_end().into(), whole[at..].into()];
        if self.width() == before {
            self.heading = [String::new(), whole];
        }
    }
}

/// `a, b and c`. Of more than `most` items, the last are only counted.
fn listed(items: &[String], most: usize) -> String {
    match items {
        [] => "none".into(),
        [only] => only.clone(),
        _ if items.len() > most => {
            format!("{} and {} more", items[..most - 1].join(", "), items.len() + 1 - most)
        }
        [first @ .., last] => format!("{} and {last}", first.join(", ")),
    }
}
