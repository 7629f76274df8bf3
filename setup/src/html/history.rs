//! The page of a history.

use indexmap::IndexMap;
use maud::html;
use rawpmc_model::report::text::printable;

use super::lines::Charts;
use super::{document, grid, remarks};
use crate::history::History;

pub(crate) fn history_page(history: &History) -> String {
    let places = history.steps().into_iter().enumerate().map(|(at, name)| (name, at as f64)).collect();
    let mut charts =
        Charts { x_title: "commit".into(), places, is_to_scale: false, regions: IndexMap::new() };
    for (title, entries) in history.regions() {
        entries.into_iter().for_each(|entry| charts.add(&title, &entry.series, entry.step, entry.figures));
    }
    let body = html! {
        p.quiet { "Back end " (history.results[0].report.backend.name()) }
        (remarks("notice", &history.warnings))
        (charts.markup())
        h2 { "Figures" }
        p.quiet { (history.legend()) }
        @for (index, (title, table)) in history.grids(&[]).iter().enumerate() {
            details open[index == 0] { summary { (printable(title)) } (grid(table, |_| None)) }
        }
    };
    document(&printable(&history.name), &body)
}
