//! The page of a comparison.

use maud::html;
use rawpmc_model::report::text::printable;

use super::{charts, document, grid, page, remarks};
use crate::compare::{Comparison, variants};
use crate::results::Loaded;

/// Two results give the page of the second, with its changes. More give a table of all variants for each region.
pub(crate) fn comparison_page(results: &[Loaded], comparisons: &[Comparison]) -> String {
    if let ([_, new], [only]) = (results, comparisons) {
        return page(new, Some(only));
    }
    let body = html! {
        (remarks("notice", &variants::warnings(comparisons)))
        @for table in variants::tables(comparisons) {
            @let reach = charts::reach(table.changes.iter().flatten().map(|row| row.change));
            h2 { (printable(&table.heading)) }
            (grid(&table.grid, |at| table.changes[at].map(|row| charts::change(row.change, row.better, reach))))
        }
        p.quiet { (variants::legend(comparisons)) }
    };
    document(&printable(&variants::heading(comparisons)), &body)
}
