//! A sweep's figures over one of its parameters, with a line for each combination of the others.

use indexmap::{IndexMap, IndexSet};
use maud::{Markup, html};
use rawpmc_model::names::TOTAL;
use rawpmc_model::report::{Point, Report};

use super::lines::Charts;
use crate::figures;

/// Nothing, unless `report` is that of a sweep.
pub(super) fn plots(report: &Report) -> Markup {
    let Some((parameter, values)) = x_parameter(&report.sweep) else { return html! {} };
    let numbers = numbers(&values).unwrap_or_else(|| (0..values.len()).map(|at| at as f64).collect());
    let places = values.iter().map(|&value| value.clone()).zip(numbers).collect();
    let mut charts =
        Charts { x_title: parameter.clone(), places, is_to_scale: true, regions: IndexMap::new() };
    for region in report.regions.iter().filter(|region| region.thread().is_none()) {
        let Some(Point { parameters, .. }) = report.point_of(region) else { continue };
        let Some(place) = parameters.get(parameter).and_then(|value| values.get_index_of(value)) else {
            continue;
        };
        let others = parameters.iter().filter(|(name, _)| *name != parameter);
        let line = Vec::from_iter(others.map(|(name, value)| format!("{name}={value}"))).join(", ");
        let path = region.parents.iter().chain([&region.name]).skip(1).map(String::as_str);
        let title = Vec::from_iter([TOTAL].into_iter().chain(path)).join(" > ");
        charts.add(&title, &line, place, figures::of(report, region));
    }
    html! { h2 { "Sweep" } (charts.markup()) }
}

/// The parameter with the most values, of those that are numbers if any are, and those values.
fn x_parameter(points: &[Point]) -> Option<(&String, IndexSet<&String>)> {
    let values =
        |name| (name, IndexSet::from_iter(points.iter().filter_map(|point| point.parameters.get(name))));
    let all = points.first()?.parameters.keys().rev().map(values);
    all.max_by_key(|(_, values)| (values.len() > 1, numbers(values).is_some(), values.len()))
}

fn numbers(values: &IndexSet<&String>) -> Option<Vec<f64>> {
    values.iter().map(|value| value.trim().parse().ok().filter(|number: &f64| number.is_finite())).collect()
}
