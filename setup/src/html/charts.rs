//! The page's small drawings. Each repeats figures that the page also gives as text.

use maud::{Markup, html};
use rawpmc_model::Better;
use rawpmc_model::report::text::{amount, percent};
use rawpmc_model::report::{TopDown, Value};

use crate::compare::{Change, Finding};

const HEIGHT: f64 = 20.0;
const BINS: usize = 32;

/// A drawing whose width is given in per cent, and whose height is [`HEIGHT`].
fn canvas(description: &str, shapes: &Markup) -> Markup {
    html! {
        svg role="img" viewBox={ "-1 0 102 " (HEIGHT) } preserveAspectRatio="none" {
            title { (description) }
            (shapes)
        }
    }
}

/// A rectangle from `left` to `right`, wide enough to be seen.
fn block(class: &str, (left, right): (f64, f64), top: f64, height: f64) -> Markup {
    let width = (right - left).max(0.8);
    let [x, y, width, height] =
        [(left + right - width) / 2.0, top, width, height].map(|at| format!("{at:.1}"));
    html! { rect class=(class) x=(x) y=(y) width=(width) height=(height) {} }
}

pub(super) fn share(share: f64) -> Markup {
    let bar = block("data", (0.0, share.min(1.0) * 100.0), 5.0, 10.0);
    canvas(&percent(share), &html! { (block("track", (0.0, 100.0), 5.0, 10.0)) (bar) })
}

/// A histogram where the samples were kept, and else a box of the quartiles with the range.
pub(super) fn distribution(value: &Value) -> Markup {
    let kept = value.samples.iter().min().zip(value.samples.iter().max());
    let (min, max) = kept.map_or((value.min, value.max), |(min, max)| (*min, *max));
    if !value.has_range() || min >= max {
        return html! {};
    }
    let at = |count: u64| (count.clamp(min, max) - min) as f64 / (max - min) as f64 * 100.0;
    let shapes = html! {
        @if kept.is_some() {
            (histogram(&value.samples, min, max))
        } @else {
            (block("axis", (0.0, 100.0), 9.5, 1.0))
            @if let Some((low, high)) = value.quartiles { (block("data", (at(low), at(high)), 4.0, 12.0)) }
        }
        (block("median", (at(value.median), at(value.median)), 0.0, HEIGHT))
    };
    let [min, median, max] = [min, value.median, max].map(|count| amount(&value.name, count));
    canvas(&format!("from {min} to {max}, median {median}"), &shapes)
}

fn histogram(samples: &[u64], min: u64, max: u64) -> Markup {
    let mut bins = [0_usize; BINS];
    for sample in samples {
        let bin = u128::from(sample - min) * BINS as u128 / u128::from(max - min);
        bins[usize::try_from(bin).unwrap_or(BINS).min(BINS - 1)] += 1;
    }
    let fullest = bins.into_iter().max().unwrap_or(1) as f64;
    let edge = |bin: usize| bin as f64 * 100.0 / BINS as f64;
    html! {
        (block("track", (0.0, 100.0), HEIGHT - 1.0, 1.0))
        @for (bin, calls) in bins.into_iter().enumerate().filter(|(_, calls)| *calls > 0) {
            @let height = (calls as f64 / fullest * HEIGHT).max(2.0);
            (block("data", (edge(bin), edge(bin + 1) - 0.4), HEIGHT - height, height))
        }
    }
}

pub(super) fn topdown(topdown: &TopDown) -> Markup {
    html! {
        p { (topdown.sentence) }
        div.slots {
            @for (category, share) in &topdown.shares {
                span class=(category.name) style=(format!("flex:{share:.2}")) {}
            }
        }
        p.legend {
            @for (category, share) in &topdown.shares {
                span { i class=(category.name) {} (category.label) " " (percent(share / 100.0)) }
            }
        }
    }
}

/// The largest finite change or end of an interval, in per cent: the scale of [`change`].
pub(super) fn reach(changes: impl Iterator<Item = Change>) -> f64 {
    let ends = changes.flat_map(|change| <[f64; 2]>::from(change.interval.unwrap_or((change.percent, 0.0))));
    ends.filter(|end| end.is_finite()).map(f64::abs).fold(1.0, f64::max)
}

/// The change and its interval on either side of a line that stands for no change.
pub(super) fn change(change: Change, better: Option<Better>, reach: f64) -> Markup {
    let at = |percent: f64| 50.0 + 50.0 * (percent / reach).clamp(-1.0, 1.0);
    let class = match (change.finding(), better) {
        (Finding::Higher, Some(Better::Lower)) | (Finding::Lower, Some(Better::Higher)) => "worse",
        (Finding::Higher | Finding::Lower, Some(_)) => "better",
        _ => "axis",
    };
    let shapes = html! {
        (block("track", (50.0, 50.0), 0.0, HEIGHT))
        @if let Some((low, high)) = change.interval { (block(class, (at(low), at(high)), 8.0, 4.0)) }
        (block(class, (at(change.percent) - 0.8, at(change.percent) + 0.8), 4.0, 12.0))
    };
    canvas(change.finding().words(), &shapes)
}
