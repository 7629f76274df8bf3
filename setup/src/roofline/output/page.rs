//! The roofline as a web page, above the rest of the command's result.

use maud::{Markup, PreEscaped, html};
use rawpmc_model::report::text::{figure, printable};

use super::chart::{Chart, Line, Marker, X_TITLE, Y_TITLE};
use crate::html::{document, grid, regions, remarks};
use crate::roofline::placement::Roofline;
use crate::roofline::roof::Roof;

/// The edges of the area within the axes, and the size of the whole drawing.
const LEFT: f64 = 64.0;
const RIGHT: f64 = 890.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 470.0;
const VIEW: &str = "0 0 900 520";

impl Roofline {
    pub(crate) fn to_html(&self) -> String {
        let command = self.report.as_ref().and_then(|report| report.command.as_ref());
        let title = printable(&command.map_or("Roofline".into(), |command| format!("Roofline of {command}")));
        let body = html! {
            style { (PreEscaped(include_str!("page.css"))) }
            (remarks("finding", &self.sentences()))
            (self.drawing(&Chart::new(self)))
            div.places { (grid(&self.regions_grid(), |_| None)) }
            (remarks("notice", &self.remarks()))
            h2 { (printable(&self.heading())) }
            div.ceilings { (grid(&self.ceilings_grid(), |_| None)) }
            @if let Some(report) = &self.report { (regions(report)) }
        };
        document(&title, &body)
    }

    fn drawing(&self, chart: &Chart<'_>) -> Markup {
        html! {
            svg.roofline role="img" viewBox=(VIEW) {
                title { "The roofs and the regions. The tables below have the same figures." }
                @for (x, label) in chart.x.ticks() {
                    @let x = place(chart, (x, 0.0)).0;
                    line.grid x1=(x) x2=(x) y1=(TOP) y2=(BOTTOM) {}
                    text x=(x) y=(BOTTOM + 18.0) text-anchor="middle" { (label) }
                }
                @for (y, label) in chart.y.ticks() {
                    @let y = place(chart, (0.0, y)).1;
                    line.grid x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
                    text x=(LEFT - 6.0) y=(y + 4.0) text-anchor="end" { (label) }
                }
                rect.grid x=(LEFT) y=(TOP) width=(RIGHT - LEFT) height=(BOTTOM - TOP) {}
                text x=(LEFT.midpoint(RIGHT)) y=(BOTTOM + 40.0) text-anchor="middle" { (X_TITLE) }
                text transform={ "translate(14 " (TOP.midpoint(BOTTOM)) ") rotate(-90)" } text-anchor="middle" { (Y_TITLE) }
                @for (index, line) in chart.lines.iter().enumerate() {
                    @let [(x1, y1), (x2, y2)] = line.ends.map(|end| place(chart, end));
                    path.(class(line.roof)) id={ "roof-" (index) } d={ "M" (x1) " " (y1) "L" (x2) " " (y2) } {}
                }
                @for (index, line) in chart.lines.iter().enumerate() { (self.label(line, index)) }
                @for it in &chart.markers { (marker(chart, it)) }
            }
        }
    }

    fn label(&self, line: &Line, index: usize) -> Markup {
        // Neighbouring levels may have almost the same bandwidth, so their labels are staggered.
        let (offset, anchor) = line.roof.level().map_or((99, "end"), |_| ([4, 40][index % 2], "start"));
        // A narrower width may be almost as fast as a peak, so its label hangs below its line.
        let shift = if matches!(line.roof, Roof::Arithmetic(..)) { 15 } else { -5 };
        html! {
            text.label.(class(line.roof)) dy=(shift) text-anchor=(anchor) {
                textPath href={ "#roof-" (index) } startOffset={ (offset) "%" } {
                    (line.roof) " " (self.rate(line.roof, line.rate))
                }
            }
        }
    }
}

fn class(roof: Roof) -> String {
    match roof {
        Roof::Peak(_) => "peak".into(),
        Roof::Arithmetic(..) => "narrower".into(),
        Roof::Bandwidth(level) | Roof::Loads(level) => level.prefix(),
    }
}

fn marker(chart: &Chart<'_>, marker: &Marker<'_>) -> Markup {
    let (x, y) = place(chart, marker.at);
    let [intensity, gflops] = [marker.at.0, marker.at.1].map(|power| figure(10_f64.powf(power)));
    html! {
        g.region.(marker.level.prefix()).above[marker.is_above] {
            title { (printable(marker.name)) ": " (gflops) " GFLOP/s, " (intensity) " FLOP per byte of " (marker.level) }
            circle cx=(x) cy=(y) r=(if marker.is_busiest { 6 } else { 4 }) {}
            text x=(x + 9.0) y=(y + 14.0) { (marker.label) }
        }
    }
}

/// A place of the chart in the drawing's units, to a tenth.
fn place(chart: &Chart<'_>, (x, y): (f64, f64)) -> (f64, f64) {
    let between = |from: f64, to: f64, share: f64| (10.0 * (from + share * (to - from))).round() / 10.0;
    (between(LEFT, RIGHT, chart.x.share(x)), between(BOTTOM, TOP, chart.y.share(y)))
}
