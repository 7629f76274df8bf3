//! Line charts of each region's figures, over a sweep's parameter or over commits.

use indexmap::IndexMap;
use maud::{Markup, PreEscaped, html};
use rawpmc_model::report::text::printable;

use super::axis::Axis;
use crate::figures::Figure;

/// The edges of the area within the axes, and the size of the whole drawing.
const LEFT: f64 = 72.0;
const RIGHT: f64 = 312.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 142.0;
const VIEW: &str = "0 0 340 184";
/// About how wide a character of a label is.
const CHARACTER: f64 = 6.5;
const LONGEST_LABEL: usize = 12;
/// The style sheet has this many colours, which further lines use again with dashes.
const COLOURS: usize = 7;
const UNFOLDED_REGIONS: usize = 4;

/// A chart for each figure of each region.
pub(super) struct Charts {
    pub(super) x_title: String,
    /// The label of each place on the x axis, and its value.
    pub(super) places: Vec<(String, f64)>,
    /// Whether the values of the places are sizes, whose figures are drawn to scale. Otherwise they are a sequence,
    /// in which small changes matter, so the y axis need not begin at 0.
    pub(super) is_to_scale: bool,
    /// By region, and then by the name of the figure.
    pub(super) regions: IndexMap<String, IndexMap<String, Lines>>,
}

/// The dots of each line, each with the index of its place.
type Lines = IndexMap<String, Vec<(usize, Figure)>>;

impl Charts {
    pub(super) fn add(&mut self, region: &str, line: &str, place: usize, figures: Vec<Figure>) {
        for figure in figures {
            let lines =
                self.regions.entry(region.into()).or_default().entry(figure.name.clone()).or_default();
            let dots = lines.entry(line.into()).or_default();
            let at = dots.partition_point(|&(other, _)| self.places[other].1 <= self.places[place].1);
            dots.insert(at, (place, figure));
        }
    }

    pub(super) fn markup(&self) -> Markup {
        let all = self.regions.values().flat_map(IndexMap::values).flat_map(IndexMap::keys);
        let names = Vec::from_iter(indexmap::IndexSet::<_>::from_iter(all));
        html! {
            style { (PreEscaped(include_str!("lines.css"))) }
            p.quiet {
                "Each dot is one call: the median of a count or a time, with a bar between its quartiles, and the \
                 mean of all else. A hollow dot is an estimate, or comes from calls that are in doubt."
            }
            @for (index, (region, figures)) in self.regions.iter().enumerate() {
                details open[index < UNFOLDED_REGIONS] {
                    summary { (printable(region)) }
                    @if names.len() > 1 {
                        p.legend {
                            @for (at, name) in names.iter().enumerate() {
                                span class=(line_class(at)) { i {} (printable(name)) } " "
                            }
                        }
                    }
                    div.charts { @for lines in figures.values() { (self.chart(lines, &names)) } }
                }
            }
        }
    }

    /// `names` are those of all lines of the page, which keep their colours from chart to chart.
    fn chart(&self, lines: &Lines, names: &[&String]) -> Markup {
        let figures = || lines.values().flatten().map(|(_, figure)| figure);
        let Some(Figure { label, unit, .. }) = figures().next() else { return html! {} };
        let x_axis = Axis::spanning(self.places.iter().map(|place| place.1), self.is_to_scale);
        let ends = figures().flat_map(|it| it.quartiles.map_or([it.value; 2], Into::into));
        let y_axis = Axis::spanning(ends, x_axis.is_logarithmic);
        let y_axis = if self.is_to_scale { y_axis.with_zero() } else { y_axis };
        let x = |place: usize| rounded(LEFT + (RIGHT - LEFT) * x_axis.share(self.places[place].1));
        let y = |value: f64| rounded(BOTTOM - (BOTTOM - TOP) * y_axis.share(value));
        let scale = |axis: &Axis| if axis.is_logarithmic { ", logarithmic" } else { "" };
        let shown_unit = if unit.is_empty() || unit == "ns" { String::new() } else { format!(" ({unit})") };
        html! {
            figure {
                figcaption { (printable(label)) (printable(&shown_unit)) span.quiet { (scale(&y_axis)) } }
                svg.lines role="img" viewBox=(VIEW) {
                    @for (value, text) in y_axis.ticks(unit) {
                        line.grid x1=(LEFT - 8.0) x2=(RIGHT + 8.0) y1=(y(value)) y2=(y(value)) {}
                        text x=(LEFT - 12.0) y=(y(value) + 4.0) text-anchor="end" { (text) }
                    }
                    @for (at, text) in self.x_labels(x) { text x=(at) y=(BOTTOM + 20.0) text-anchor="middle" { (text) } }
                    text x=(LEFT.midpoint(RIGHT)) y=(BOTTOM + 37.0) text-anchor="middle" {
                        (printable(&self.x_title)) (scale(&x_axis))
                    }
                    @for (name, dots) in lines {
                        g class=(line_class(names.iter().position(|it| *it == name).unwrap_or(0))) {
                            polyline points={ @for (place, it) in dots { (x(*place)) "," (y(it.value)) " " } } {}
                            @for (place, it) in dots {
                                @if let Some((low, high)) = it.quartiles.filter(|(low, high)| low < high) {
                                    line x1=(x(*place)) x2=(x(*place)) y1=(y(low)) y2=(y(high)) {}
                                }
                                circle.doubtful[it.is_doubtful] cx=(x(*place)) cy=(y(it.value)) r="3" {
                                    title { (printable(&format!("{}: {}", self.places[*place].0, it.text()))) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }

    /// As many labels as do not overlap, each with its position.
    fn x_labels(&self, x: impl Fn(usize) -> f64) -> Vec<(f64, String)> {
        let shortened = |text: String| match text.char_indices().nth(LONGEST_LABEL) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        };
        let labels =
            self.places.iter().enumerate().map(|(at, place)| (x(at), shortened(printable(&place.0))));
        let (mut labels, mut free_from) = (Vec::from_iter(labels), f64::MIN);
        labels.sort_by(|one, other| one.0.total_cmp(&other.0));
        labels.retain(|(at, text)| {
            let reach = (text.chars().count() + 1) as f64 * CHARACTER / 2.0;
            let fits = at - reach >= free_from;
            if fits {
                free_from = at + reach;
            }
            fits
        });
        labels
    }
}

fn line_class(index: usize) -> String {
    format!("line-{}{}", index % COLOURS, if index < COLOURS { "" } else { " dashed" })
}

fn rounded(position: f64) -> f64 {
    (position * 10.0).round() / 10.0
}
