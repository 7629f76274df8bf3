//! A result as one web page that needs no script and no other file.

mod axis;
mod charts;
mod history;
mod lines;
mod sweep;
mod timeline;
mod variants;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use rawpmc_model::report::text::{amount, percent, printable};
use rawpmc_model::report::{Explanation, Grid, Machine, Node, Region, Report, TIME, TREE_LEGEND, TopDown};

pub(crate) use self::history::history_page;
pub(crate) use self::variants::comparison_page;
use crate::compare::{Comparison, HEADINGS};
use crate::results::Loaded;

/// Of more regions than this, only the first starts unfolded.
const UNFOLDED_REGIONS: usize = 12;

/// The page for `result`, with what changed if there is a `comparison`.
pub(crate) fn page(result: &Loaded, comparison: Option<&Comparison>) -> String {
    let report = &result.report;
    let title = printable(report.command.as_ref().unwrap_or(&result.name));
    let body = html! {
        p.quiet { (printable(&setting(report))) }
        (remarks("notice", &report.notes))
        (sweep::plots(report))
        (timeline::section(report))
        (regions(report))
        @if let Some(comparison) = comparison { (changes(comparison)) }
    };
    document(&title, &body)
}

/// A whole page, with `body` under its title.
pub(crate) fn document(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "rawpmc: " (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { h1 { (title) } (body) }
        }
    };
    page.into_string() + "\n"
}

/// The tree of regions, and then the figures of each.
pub(crate) fn regions(report: &Report) -> Markup {
    let nodes = report.tree();
    html! {
        h2 { "Regions" }
        (tree(report, &nodes))
        @for (index, node) in nodes.iter().enumerate() {
            details id={ "region-" (index) } open[index == 0 || nodes.len() <= UNFOLDED_REGIONS] {
                (region(report, node.region))
            }
        }
    }
}

fn setting(report: &Report) -> String {
    let Machine { host, processor, model, kernel, hypervisor, .. } =
        report.machine.clone().unwrap_or_default();
    let parts = [
        report.revision.in_words(),
        Some(format!("Back end {}", report.backend)),
        Some(format!("ring {}", report.ring)),
        host,
        processor,
        model,
        kernel.map(|release| format!("Linux {release}")),
        hypervisor.filter(|&is| is).map(|_| "virtual machine".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

pub(crate) fn remarks<'a>(class: &str, lines: impl IntoIterator<Item = &'a String>) -> Markup {
    html! { @for line in lines { p class=(class) { (printable(line)) } } }
}

/// As in the table, a verdict is mentioned only if it affects a figure.
fn tree(report: &Report, nodes: &[Node<'_>]) -> Markup {
    let cost = report.cost();
    let verdicts = |node: &Node<'_>| report.doubt(node.region).map(|_| node.region.verdict_counts());
    let has_verdicts = nodes.iter().any(|node| verdicts(node).is_some());
    let heading = if cost == TIME { "Time" } else { "Instructions" };
    html! {
        table {
            tr {
                th { "Region" } th { "Calls" } th { (heading) }
                @if report.has_shares() { th { "Share" } th {} }
                @if has_verdicts { th.words { "Verdicts" } }
            }
            @for (index, node) in nodes.iter().enumerate() {
                tr {
                    td style={ "padding-left:" (node.depth) ".5em" } {
                        a href={ "#region-" (index) } { (printable(&node.name())) }
                    }
                    td { (node.region.calls) }
                    td { (node.region.value(cost).map_or("absent".into(), |value| amount(cost, value.total))) }
                    @if report.has_shares() {
                        td { (node.share.map_or("absent".into(), percent)) }
                        td { @if let Some(share) = node.share { (charts::share(share)) } }
                    }
                    @if has_verdicts { td.words { (verdicts(node).unwrap_or_default()) } }
                }
            }
        }
    }
}

fn region(report: &Report, region: &Region) -> Markup {
    let per_call = region.per_call();
    let chart = |row: usize| region.values.get(row).map(charts::distribution);
    let (cpu, verdicts) = (
        region.cpu.map(|cpu| format!("CPU {cpu}")),
        report.doubt(region).map(|_| report.verdict_line(region)),
    );
    let footer = Vec::from_iter(cpu.into_iter().chain(verdicts));
    html! {
        summary { (printable(&report.heading(region))) }
        @if let Some(explanation) = report.explanation(region) { (explained(&explanation)) }
        @if let Some(topdown) = TopDown::of(&report.metrics(region)) { (charts::topdown(&topdown)) }
        (grid(&per_call, chart))
        (grid(&region.across(), |_| None))
        (grid(&region.across_threads(), |_| None))
        dl {
            @for (label, text) in report.derived_rows(region) {
                div { dt { (printable(&label)) } dd { (printable(&text)) } }
            }
        }
        @if !footer.is_empty() { p.quiet { (printable(&footer.join(", "))) } }
        (remarks("quiet", &report.absent_lines(region)))
    }
}

fn explained(explanation: &Explanation<'_>) -> Markup {
    html! {
        table {
            tr { th { "Top-Down Node" } th { "Share" } th {} th.words { "Means" } }
            @for it in &explanation.shares {
                tr style=[it.is_on_path.then_some("font-weight:600")] {
                    td style={ "padding-left:" (it.node.level - 1) ".5em" } { (it.sign()) " " (printable(it.name)) }
                    td { (it.text()) }
                    td { @if let Some(share) = it.share { (charts::share(share.value.max(0.0) / 100.0)) } }
                    td.words { @if it.is_flagged == Some(true) { (printable(&it.node.meaning)) } }
                }
            }
        }
        @for line in explanation.findings() { p { (printable(line.trim_start())) } }
        (remarks("quiet", explanation.marks().iter().chain(&TREE_LEGEND.map(String::from))))
    }
}

/// `chart` draws what follows each row.
pub(crate) fn grid(grid: &Grid, chart: impl Fn(usize) -> Option<Markup>) -> Markup {
    html! {
        @if let Some((headings, rows)) = grid.rows.split_first() {
            table {
                tr { @for heading in headings { th { (heading) } } }
                @for (index, row) in rows.iter().enumerate() {
                    tr {
                        @for cell in row { td { (printable(cell)) } }
                        @if let Some(chart) = chart(index) { td { (chart) } }
                    }
                }
            }
        }
        (remarks("quiet", &grid.footnotes))
    }
}

fn changes(comparison: &Comparison) -> Markup {
    html! {
        h2 { (printable(&comparison.heading())) }
        (remarks("notice", comparison.all_warnings()))
        @for region in &comparison.regions {
            @let reach = charts::reach(region.rows.iter().map(|row| row.change));
            @let rows = region.rows.iter().map(|row| row.cells().to_vec());
            @let rows = [HEADINGS.map(String::from).to_vec()].into_iter().chain(rows).collect();
            h3 { (printable(&region.heading())) }
            @if let Some(causes) = &region.causes {
                p { (printable(&causes.sentence)) }
                (grid(&Grid { rows: causes.rows(), footnotes: Vec::new() }, |_| None))
            }
            (grid(&Grid { rows, footnotes: region.remarks() }, |row| {
                Some(charts::change(region.rows[row].change, region.rows[row].better, reach))
            }))
        }
        p.quiet { (comparison.legend()) }
    }
}
