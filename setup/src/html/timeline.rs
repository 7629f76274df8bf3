//! The timeline: a small plot for each figure, all over the same times.

use indexmap::IndexSet;
use maud::{Markup, html};
use rawpmc_model::names::UNCORE_TIME;
use rawpmc_model::report::text::{duration, printable};
use rawpmc_model::report::{Period, Report, Style, TIME, TSC, Value};

/// The size of a plot in its own units. The page stretches it.
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;
/// These are the time itself, or have their plot as the CPUs used.
const CLOCKS: [&str; 4] = [TIME, TSC, UNCORE_TIME, "task-clock"];

/// One figure, with a level for each period that has it.
struct Series {
    label: String,
    unit: String,
    levels: Vec<Option<f64>>,
}

pub(super) fn section(report: &Report) -> Markup {
    let periods = plotted(&report.timeline);
    let Some(end) = periods.last().map(|last| last.end).filter(|&end| end > 0) else { return html! {} };
    let lengths = Vec::from_iter(periods.iter().map(length));
    html! {
        h2 { "Timeline" }
        p.quiet {
            "The figures are those of the total. Each step is the mean of about " (duration(Value::from_samples("", "", &lengths).median)) "."
            @if periods.iter().any(|period| period.doubtful) { " Shaded steps have estimates, or figures in doubt." }
        }
        div.timeline { @for series in all_series(report, &periods) { (plot(&series, &periods, end)) } }
    }
}

fn length(period: &Period) -> u64 {
    period.end.saturating_sub(period.start)
}

/// What is left between the last whole interval and the end may be next to nothing, and its rates would then set
/// the scale.
fn plotted(timeline: &[Period]) -> Vec<Period> {
    let mut periods = timeline.to_vec();
    if let [.., before, last] = &mut periods[..]
        && before.end == last.start
        && length(last) < length(before) / 2
    {
        before.absorb(last);
        periods.pop();
    }
    periods
}

/// Ratios and metrics, then power, then the rate of each count.
fn all_series(report: &Report, periods: &[Period]) -> Vec<Series> {
    let series = |label: String, unit: &str, level: &dyn Fn(&Period) -> Option<f64>| Series {
        label,
        unit: unit.into(),
        levels: periods.iter().map(|period| level(period).filter(|level| level.is_finite())).collect(),
    };
    let mut all = Vec::new();
    let formulas = report.plotted_formulas();
    for formula in &formulas {
        let evaluate = |period: &Period, parts: f64| {
            formula.possible_value(&formulas, &|name| Some(period.total(name)? as f64 / parts))
        };
        // A ratio is the same for a part of a period, and a sum such as of bytes is not.
        let is_sum = periods.iter().any(|it| evaluate(it, 1.0) != evaluate(it, 2.0));
        let name = if formula.label.is_empty() { &formula.name } else { &formula.label };
        let label = format!("{name}{}", if is_sum { " per second" } else { "" });
        all.push(series(label, &formula.unit, &|period| evaluate(period, seconds(period)?)));
    }
    for domain in IndexSet::<_>::from_iter(periods.iter().flat_map(|period| period.energy.keys())) {
        let watts = |period: &Period| period.energy.get(domain).map(|draw| draw.joules / draw.seconds);
        all.push(series(format!("Power: {domain}"), "W", &watts));
    }
    let values = report.regions.first().into_iter().flat_map(|total| &total.values);
    for value in values.filter(|value| !CLOCKS.contains(&&*value.name)) {
        let rate = |period: &Period| Some(period.total(&value.name)? as f64 / seconds(period)?);
        all.push(series(format!("{} per second", value.shown_name()), "", &rate));
    }
    all.retain(|series| series.levels.iter().any(Option::is_some));
    // A headline has several formulas, the best first.
    let mut labels = IndexSet::new();
    all.retain(|series| labels.insert(series.label.clone()));
    all
}

/// For how long the counting was on.
fn seconds(period: &Period) -> Option<f64> {
    Some(period.total(TIME)? as f64 / 1e9)
}

fn plot(series: &Series, periods: &[Period], end: u64) -> Markup {
    let levels = || series.levels.iter().flatten().copied();
    let (lowest, highest) = (levels().fold(f64::MAX, f64::min), levels().fold(f64::MIN, f64::max));
    let (bottom, top) = (lowest.min(0.0), highest.max(0.0));
    let x = |time: u64| time as f64 / end as f64 * WIDTH;
    let y = |level: f64| if top > bottom { (top - level) / (top - bottom) * HEIGHT } else { HEIGHT };
    let (mut line, mut area, mut shade) = (String::new(), String::new(), String::new());
    let steps = Vec::from_iter(
        periods.iter().zip(&series.levels).filter_map(|(period, &level)| Some((period, level?))),
    );
    for stretch in steps.chunk_by(|(before, _), (next, _)| before.end == next.start) {
        let start = format!("M{:.1} ", x(stretch[0].0.start));
        let path = String::from_iter(
            stretch.iter().map(|(it, level)| format!("V{:.1}H{:.1}", y(*level), x(it.end))),
        );
        line += &format!("{start}{:.1}{path}", y(stretch[0].1));
        area += &format!("{start}{zero:.1}{path}V{zero:.1}Z", zero = y(0.0));
    }
    let doubtful = Vec::from_iter(periods.iter().filter(|period| period.doubtful));
    for stretch in doubtful.chunk_by(|before, next| before.end == next.start) {
        shade +=
            &format!("M{:.1} 0V{HEIGHT}H{:.1}V0Z", x(stretch[0].start), x(stretch[stretch.len() - 1].end));
    }
    let text =
        |level| printable(&Style { is_terminal: true, ..Style::default() }.quantity(level, &series.unit));
    let range = format!("{} to {}", text(lowest), text(highest));
    html! {
        figure {
            figcaption { (printable(&series.label)) " " span.quiet { (range) } }
            div.levels { span { (text(top)) } span { @if bottom < 0.0 { (text(bottom)) } @else { "0" } } }
            svg role="img" viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" {
                title { (printable(&series.label)) ": " (range) }
                path.shade d=(shade) {}
                path.area d=(area) {}
                path.line d=(line) {}
            }
            div.times { span { "0" } span { (duration(end / 2)) } span { (duration(end)) } }
        }
    }
}
