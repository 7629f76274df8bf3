//! The roofline for a terminal. The roofs are drawn in Braille patterns, which have eight dots to a character.

use std::fmt;

use rawpmc_model::report::Grid;
use rawpmc_model::report::text::{columns, printable};

use super::chart::{Chart, X_TITLE, Y_TITLE};
use crate::roofline::placement::Roofline;
use crate::roofline::roof::Roof;

/// The size of the chart in characters, without the labels of its axes.
const COLUMNS: usize = 70;
const ROWS: usize = 20;
/// The width of the labels on the left.
const GUTTER: usize = 8;
/// The bit of each dot in a pattern, by row and column.
const DOTS: [[u32; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];
const NO_DOTS: u32 = 0x2800;

impl fmt::Display for Roofline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = |grid: Grid, left| [columns(&grid.rows, left), grid.footnotes].concat();
        let paragraphs = [
            vec![self.heading()],
            table(self.ceilings_grid(), &[0, 2]),
            draw(&Chart::new(self)),
            table(self.regions_grid(), &[0, 1, 4, 7, 8]),
            self.sentences(),
            self.remarks().iter().map(|remark| format!("note: {remark}")).collect(),
        ];
        let lines = |lines: &Vec<String>| lines.iter().map(|line| printable(line) + "\n").collect::<String>();
        f.write_str(&Vec::from_iter(paragraphs.iter().filter(|it| !it.is_empty()).map(lines)).join("\n"))
    }
}

#[derive(Clone, Copy)]
enum Cell {
    Dots(u32),
    Text(char),
}

struct Canvas<'a> {
    chart: &'a Chart<'a>,
    cells: [[Cell; COLUMNS]; ROWS],
}

/// Which of `count` equal steps `share` falls into.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is clamped")]
fn step(share: f64, count: usize) -> usize {
    ((share * count as f64) as usize).min(count - 1)
}

impl Canvas<'_> {
    /// The row and the column of the dot at a place of the chart.
    fn dot(&self, (x, y): (f64, f64)) -> (usize, usize) {
        (step(1.0 - self.chart.y.share(y), 4 * ROWS), step(self.chart.x.share(x), 2 * COLUMNS))
    }

    fn cell(&self, at: (f64, f64)) -> (usize, usize) {
        let (row, column) = self.dot(at);
        (row / 4, column / 2)
    }

    /// Sets one dot in each `spacing` columns of dots.
    fn line(&mut self, [from, to]: [(f64, f64); 2], spacing: usize) {
        let (first, last) = (self.dot(from), self.dot(to));
        let samples = first.0.abs_diff(last.0).max(first.1.abs_diff(last.1)).max(1);
        for along in (0..=samples).map(|sample| sample as f64 / samples as f64) {
            let (row, column) =
                self.dot((from.0 + along * (to.0 - from.0), from.1 + along * (to.1 - from.1)));
            if let Cell::Dots(dots) = &mut self.cells[row / 4][column / 2]
                && column % spacing == 0
            {
                *dots |= DOTS[row % 4][column % 2];
            }
        }
    }

    /// Writes `text` at the first of `places` where it covers no other text. It is left out if there is none.
    fn write(&mut self, text: &str, places: impl IntoIterator<Item = (usize, usize)>) {
        let length = text.chars().count();
        let is_free = |&(row, column): &(usize, usize)| {
            let cells = self.cells.get(row).and_then(|row| row.get(column..column + length));
            cells.is_some_and(|cells| cells.iter().all(|cell| matches!(cell, Cell::Dots(_))))
        };
        if let Some((row, column)) = places.into_iter().find(is_free) {
            self.cells[row][column..]
                .iter_mut()
                .zip(text.chars())
                .for_each(|(cell, it)| *cell = Cell::Text(it));
        }
    }
}

fn draw(chart: &Chart<'_>) -> Vec<String> {
    let mut canvas = Canvas { chart, cells: [[Cell::Dots(0); COLUMNS]; ROWS] };
    for line in &chart.lines {
        canvas.line(line.ends, if matches!(line.roof, Roof::Arithmetic(..)) { 4 } else { 1 });
    }
    // Regions in one place stand side by side.
    for marker in chart.markers.iter().filter(|marker| marker.is_busiest) {
        let (row, column) = canvas.cell(marker.at);
        canvas.write(&marker.label, (column..COLUMNS).chain((0..column).rev()).map(|column| (row, column)));
    }
    for line in &chart.lines {
        let (label, [from, to]) = (format!(" {} ", line.roof), line.ends);
        let along =
            |share: f64| canvas.cell((from.0 + share * (to.0 - from.0), from.1 + share * (to.1 - from.1)));
        let places = match line.roof {
            Roof::Bandwidth(_) => [0.15, 0.3, 0.45, 0.6]
                .map(along)
                .map(|(row, column)| (row, column.saturating_sub(label.len() / 2))),
            _ => [1.0, 0.8, 0.6, 0.4]
                .map(along)
                .map(|(row, column)| (row, (column + 1).saturating_sub(label.len()))),
        };
        canvas.write(&label, places);
    }

    let glyph = |cell: &Cell| match *cell {
        Cell::Dots(0) => ' ',
        Cell::Dots(dots) => char::from_u32(NO_DOTS + dots).unwrap_or(' '),
        Cell::Text(letter) => letter,
    };
    let mut lines = vec![format!("{Y_TITLE:>GUTTER$}")];
    for (row, cells) in canvas.cells.iter().enumerate() {
        let tick = chart.y.ticks().find(|(y, _)| canvas.cell((0.0, *y)).0 == row);
        let (label, edge) = tick.map_or((String::new(), '│'), |(_, label)| (label, '┤'));
        lines
            .push(format!("{label:>GUTTER$}{edge}{}", String::from_iter(cells.iter().map(glyph)).trim_end()));
    }
    let (mut edge, mut labels) = (['─'; COLUMNS], String::new());
    for (x, label) in chart.x.ticks() {
        let column = canvas.cell((x, 0.0)).1;
        edge[column] = '┬';
        labels = format!("{labels:width$}{label} ", width = GUTTER + 1 + column - label.len() / 2);
    }
    lines.push(format!("{:GUTTER$}└{}", "", String::from_iter(edge)));
    lines.extend([labels.trim_end().into(), format!("{X_TITLE:>width$}", width = GUTTER + 1 + COLUMNS)]);
    lines
}
