//! Where the roofs and points lie on the chart. Both coordinates are decimal logarithms: `x` of the operations
//! for each byte, and `y` of GFLOP/s.

use std::ops::RangeInclusive;

use crate::roofline::finding::{Position, main_precision};
use crate::roofline::placement::Roofline;
use crate::roofline::roof::{Level, Roof};

pub(super) const X_TITLE: &str = "FLOP per byte";
pub(super) const Y_TITLE: &str = "GFLOP/s";
/// The room that is left around the outermost corner or point, in decades.
const MARGIN: f64 = 0.15;
/// An axis reaches at most this many decades from the roofs' corners, or they would shrink to a dot.
const REACH: f64 = 5.0;
const SHORT_AXIS: f64 = 3.0;

pub(super) struct Chart<'a> {
    pub(super) x: Axis,
    pub(super) y: Axis,
    pub(super) lines: Vec<Line>,
    pub(super) markers: Vec<Marker<'a>>,
}

pub(super) struct Axis(RangeInclusive<f64>);

/// A roof, from its left end to its right.
pub(super) struct Line {
    pub(super) roof: Roof,
    pub(super) rate: f64,
    pub(super) ends: [(f64, f64); 2],
}

/// A region's place for the bytes of one level.
pub(super) struct Marker<'a> {
    pub(super) name: &'a str,
    /// The region's letter, with a question mark if it lies above a roof.
    pub(super) label: String,
    pub(super) level: Level,
    /// Whether no other level's roof is nearer to the region.
    pub(super) is_busiest: bool,
    pub(super) is_above: bool,
    pub(super) at: (f64, f64),
}

impl Axis {
    fn around(values: impl Iterator<Item = f64> + Clone) -> Self {
        Self(values.clone().fold(f64::MAX, f64::min) - MARGIN..=values.fold(f64::MIN, f64::max) + MARGIN)
    }

    /// How far along the axis `value` is, from 0 to 1.
    pub(super) fn share(&self, value: f64) -> f64 {
        (value - self.0.start()) / (self.0.end() - self.0.start())
    }

    /// Each power of ten with its label, and on a short axis also its double and its fivefold.
    pub(super) fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let digits = if self.0.end() - self.0.start() < SHORT_AXIS { &[1, 2, 5][..] } else { &[1] };
        let all = (-30..30)
            .flat_map(move |power: i32| digits.iter().map(move |digit| (power, format!("{digit}e{power}"))));
        all.filter_map(|(power, text)| {
            let value: f64 = text.parse().ok()?;
            self.0
                .contains(&value.log10())
                .then(|| (value.log10(), if power.abs() > 4 { text } else { value.to_string() }))
        })
    }
}

impl<'a> Chart<'a> {
    pub(super) fn new(roofline: &'a Roofline) -> Self {
        let roofs = roofs(roofline);
        let (slopes, flats): (Vec<_>, Vec<_>) =
            roofs.iter().partition(|(roof, _)| matches!(roof, Roof::Bandwidth(_)));
        let extremes = |roofs: &[&(Roof, f64)]| {
            roofs
                .iter()
                .fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it.1.log10()), high.max(it.1.log10())))
        };
        let ((narrowest, widest), (lowest, peak)) = (extremes(&slopes), extremes(&flats));
        // The chart always shows a stretch of each slope, and has room for a label right of the last corner.
        let frame = [(lowest - widest - 0.5, lowest - 1.0), (peak - narrowest + 1.0, peak)];
        let mut markers = markers(roofline);
        markers.retain(|it| (it.at.0 - peak + narrowest).abs() < REACH && (it.at.1 - peak).abs() < REACH);
        let shown = frame.into_iter().chain(markers.iter().map(|marker| marker.at));
        let (x, y) = (Axis::around(shown.clone().map(|at| at.0)), Axis::around(shown.map(|at| at.1)));
        let line = |&(roof, rate): &(Roof, f64)| {
            let height = rate.log10();
            let left = x.0.start().max(y.0.start() - height);
            let ends = match roof {
                Roof::Bandwidth(_) => [(left, left + height), (peak - height, peak)],
                _ => [(height - widest, height), (*x.0.end(), height)],
            };
            Line { roof, rate, ends }
        };
        Self { lines: roofs.iter().map(line).collect(), x, y, markers }
    }
}

/// All bandwidths, the peak of each precision in use, and the narrower widths of the first such precision.
fn roofs(roofline: &Roofline) -> Vec<(Roof, f64)> {
    let rates = &roofline.ceilings.rates;
    let in_use = roofline.findings().map(|(_, finding)| main_precision(&finding.point));
    let mut peaks = Vec::from_iter(roofline.precision.into_iter().chain(in_use).map(Roof::Peak));
    peaks.retain(|peak| rates.contains_key(peak));
    if peaks.is_empty() {
        peaks.extend(rates.keys().find(|roof| matches!(roof, Roof::Peak(_))));
    }
    let is_shown = |&(roof, rate): &(Roof, f64)| match roof {
        Roof::Peak(_) => peaks.contains(&roof),
        Roof::Arithmetic(precision, _) => peaks[0] == Roof::Peak(precision) && rate < rates[&peaks[0]],
        Roof::Bandwidth(_) => true,
        Roof::Loads(_) => false,
    };
    rates.iter().map(|(&roof, &rate)| (roof, rate)).filter(is_shown).collect()
}

/// A region with no flops or no bytes has none, since a logarithmic axis has no 0.
fn markers(roofline: &Roofline) -> Vec<Marker<'_>> {
    let mut markers = Vec::new();
    for (placed, finding) in roofline.findings() {
        let Some(letter) = placed.letter else { continue };
        let is_above = finding.position() == Position::Above;
        for &level in finding.levels.keys() {
            let Some(intensity) = finding.point.intensity(level).filter(|&it| it > 0.0) else { continue };
            markers.push(Marker {
                name: &placed.name,
                label: format!("{letter}{}", if is_above { "?" } else { "" }),
                level,
                is_busiest: level == finding.busiest_level(),
                is_above,
                at: (intensity.log10(), finding.point.gflops().log10()),
            });
        }
    }
    markers
}
