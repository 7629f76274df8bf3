//! A comparison for people: as a table, and as Markdown for a pull request.

use rawpmc_model::report::text::{columns, printable};

use super::change::Finding;
use super::comparison::{Comparison, RegionChange};
use super::gate::GateResult;
use super::markdown::{escape, escape_line};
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
    let mut lines = Vec::new();
    for region in &comparison.regions {
        let mut rows = vec![HEADINGS.map(String::from).to_vec()];
        rows.extend(region.rows.iter().map(|row| row.cells().to_vec()));
        let body = columns(&rows, &[0, 5]).into_iter().chain(region.remarks());
        lines.extend([String::new(), region.heading()]);
        if let Some(causes) = &region.causes {
            let table = columns(&causes.rows(), &[0]);
            lines.extend([&causes.sentence].into_iter().chain(&table).map(|line| format!("  {line}")));
            lines.push(String::new());
        }
        lines.extend(body.map(|line| format!("  {line}")));
    }
    lines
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

pub(super) fn markdown(comparisons: &[Comparison], gate_results: &[GateResult]) -> String {
    let gates_of = |at| if at == 0 { gate_results } else { &[] };
    Vec::from_iter(comparisons.iter().enumerate().map(|(at, it)| markdown_of(it, gates_of(at)))).join("\n")
}

fn markdown_of(comparison: &Comparison, gate_results: &[GateResult]) -> String {
    let mut blocks = vec![format!("### {}\n", escape(&comparison.heading()))];
    let result =
        |result: &GateResult| format!("- **{}:** {}\n", result.outcome.words(), escape(&result.message));
    blocks.push(gate_results.iter().map(result).collect());
    blocks
        .push(comparison.all_warnings().map(|text| format!("> - **Warning:** {}\n", escape(text))).collect());
    for region in &comparison.regions {
        blocks.push(format!("#### {}\n", escape(&region.heading())));
        blocks.extend(region.causes.iter().map(|causes| escape_line(&causes.sentence) + "\n"));
        blocks.push(markdown_table(region));
        blocks.push(region.remarks().iter().map(|remark| format!("- {}\n", escape_line(remark))).collect());
    }
    blocks.push(comparison.legend() + "\n");
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn markdown_table(region: &RegionChange) -> String {
    let mut table = format!("| {} |\n|:--|--:|--:|--:|--:|:--|\n", HEADINGS.join(" | "));
    for row in &region.rows {
        let mut cells = row.cells().map(|cell| escape(&cell));
        if matches!(row.change.finding(), Finding::Higher | Finding::Lower) {
            cells[3] = format!("**{}**", cells[3]);
        }
        table += &format!("| {} |\n", cells.join(" | "));
    }
    table
}
