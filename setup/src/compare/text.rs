//! A comparison as a table for people.

use rawpmc_model::report::text::{columns, printable};

use super::comparison::Comparison;
use super::gate::GateResult;
use super::variants::{self, VariantTable};
use super::words::HEADINGS;

pub(super) fn table(comparisons: &[Comparison], gate_results: &[GateResult]) -> String {
    let mut lines = vec![variants::heading(comparisons)];
    lines.extend(variants::warnings(comparisons).iter().map(|warning| format!("warning: {warning}")));
    lines.extend(if let [only] = comparisons { side_by_side(only) } else { one_below_another(comparisons) });
    lines.extend([String::new(), variants::legend(comparisons)]);
    lines.extend(gate_results.iter().map(|result| format!("{}: {}", result.outcome.words(), result.message)));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn side_by_side(comparison: &Comparison) -> Vec<String> {
    let (mut lines, common) = (Vec::new(), common_remarks(comparison));
    for region in &comparison.regions {
        let mut rows = vec![HEADINGS.map(String::from).to_vec()];
        rows.extend(region.rows.iter().map(|row| row.cells().to_vec()));
        let own = region.remarks().into_iter().filter(|remark| !common.contains(remark));
        let body = columns(&rows, &[0, 5]).into_iter().chain(own);
        lines.extend([String::new(), region.heading()]);
        if let Some(causes) = &region.causes {
            let table = columns(&causes.rows(), &[0]);
            lines.extend([&causes.sentence].into_iter().chain(&table).map(|line| format!("  {line}")));
            lines.push(String::new());
        }
        lines.extend(body.map(|line| format!("  {line}")));
    }
    lines.extend(common.first().map(|_| String::new()).into_iter().chain(common));
    lines
}

/// What each of several regions would say, such as that there is no PMU, is said once.
fn common_remarks(comparison: &Comparison) -> Vec<String> {
    let [first, others @ ..] = &comparison.regions[..] else { return Vec::new() };
    let is_common =
        |remark: &String| !others.is_empty() && others.iter().all(|it| it.remarks().contains(remark));
    first.remarks().into_iter().filter(is_common).collect()
}

fn one_below_another(comparisons: &[Comparison]) -> Vec<String> {
    let mut lines = Vec::new();
    for VariantTable { heading, grid, .. } in variants::tables(comparisons) {
        lines.extend([String::new(), heading]);
        lines.extend(
            columns(&grid.rows, &[0, 1, 5]).iter().chain(&grid.footnotes).map(|line| format!("  {line}")),
        );
    }
    lines
}
