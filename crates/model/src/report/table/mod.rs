//! The tables for people. `Display` gives every detail, and `overview` the few lines that the command prints.

mod explained;
mod overview;
mod statistics;

use std::fmt;

use indexmap::IndexMap;

pub use self::explained::TREE_LEGEND;
pub use self::overview::{LiveTable, Style, View};
pub use self::statistics::Grid;
use super::derived::Metric;
use super::model::{Energy, Region, Report, Scope};
use super::text::{columns, duration, percent, plural, printable, quantity};
use super::topdown::TopDown;
use super::tree::Node;
use crate::event::Absent;
use crate::names::{TIME, TSC};
use crate::reason::Code;

/// Lines that stand together. Empty lines separate paragraphs.
type Paragraph = Vec<String>;

/// With the two spaces after it, a label takes at least 29 columns.
const LABEL_WIDTH: usize = 27;
const BAR_WIDTH: u8 = 60;
/// How many events the tree shows beside the time. Each region's own table has them all.
const EVENTS_IN_TREE: usize = 2;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = match &self.regions[..] {
            [] => vec![vec!["No region was measured.".into(), format!("{}.", self.setting(None))]],
            _ if self.metric_tree.is_some() => self.explained(),
            [region] => {
                let is_anonymous =
                    region.calls == 1 && ["region", "total"].contains(&region.title().as_str());
                let heading = Vec::from_iter((!is_anonymous).then(|| region.heading()));
                [vec![heading], self.figures(region), vec![self.footer(region)]].concat()
            }
            _ => self.many_regions(),
        };
        let prefixed =
            |prefix: &str, lines: &[String]| lines.iter().map(|line| format!("{prefix}{line}")).collect();
        let paragraphs = [
            vec![prefixed("Command: ", self.command.as_slice())],
            body,
            vec![prefixed("Note: ", &self.notes)],
        ];
        let text = |lines: &Paragraph| Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n");
        let paragraphs = paragraphs.iter().flatten().filter(|lines| !lines.is_empty());
        f.write_str(&Vec::from_iter(paragraphs.map(text)).join("\n\n"))
    }
}

impl Report {
    fn footer(&self, region: &Region) -> Paragraph {
        let mut footer = self.absent_lines(region);
        footer.insert(0, format!("{}, {}", self.setting(region.cpu), self.verdict_line(region)));
        time_line(region).into_iter().for_each(|line| footer.insert(0, line));
        footer
    }

    fn many_regions(&self) -> Vec<Paragraph> {
        let nodes = self.tree();
        let mut everywhere = self.absent(&self.regions[0]);
        for region in &self.regions[1..] {
            let absent = self.absent(region);
            everywhere.retain(|entry| absent.contains(entry));
        }
        let mut paragraphs = vec![tree(&nodes, self.has_shares())];
        for Node { region, .. } in nodes {
            let place = region.cpu.map_or("Verdict:".into(), |cpu| format!("CPU {cpu},"));
            let mut absent = self.absent(region);
            absent.retain(|entry| !everywhere.contains(entry));
            let mut footer: Paragraph = time_line(region).into_iter().collect();
            footer.push(format!("{place} {}", self.verdict_line(region)));
            footer.extend(mark_lines(region));
            footer.extend(absent_lines(&absent));
            paragraphs.push(vec![region.heading()]);
            let body = self.figures(region).into_iter().chain([footer]);
            paragraphs.extend(body.map(|lines| lines.iter().map(|line| format!("  {line}")).collect()));
        }
        paragraphs.push([vec![self.setting(None)], absent_lines(&everywhere)].concat());
        paragraphs
    }

    fn figures(&self, region: &Region) -> Vec<Paragraph> {
        let mut paragraphs: Vec<_> = match region.calls {
            1 => self.one_call(region).into(),
            _ => {
                let grids = [region.per_call(), region.across(), region.across_threads()];
                grids.map(Grid::lines).into_iter().chain([labelled(self.derived_rows(region))]).collect()
            }
        };
        paragraphs.push(self.topdown(region));
        paragraphs
    }

    /// The counts and the derived figures, in the same columns.
    fn one_call(&self, region: &Region) -> [Paragraph; 2] {
        let mut rows = count_rows(region);
        let counts = rows.len();
        rows.append(&mut self.derived_rows(region));
        let mut lines = labelled(rows);
        let derived = lines.split_off(counts);
        [lines, derived]
    }

    fn topdown(&self, region: &Region) -> Paragraph {
        let topdown = TopDown::of(&self.metrics(region));
        topdown
            .map_or_else(Vec::new, |topdown| vec![topdown.bar(BAR_WIDTH), topdown.legend(), topdown.sentence])
    }

    /// The label and text of each energy domain of `region`, and of each metric that is not in the top-down tree.
    pub fn derived_rows(&self, region: &Region) -> Vec<(String, String)> {
        let is_node = |name| self.metric_tree.as_ref().is_some_and(|tree| tree.nodes.contains_key(name));
        let metrics = self.metrics(region).into_iter().filter(|metric| !is_node(&metric.formula.name));
        metrics.map(|metric| metric_row(&metric)).chain(region.energy.iter().map(energy_row)).collect()
    }

    /// What `region` lacks and which of its counts are in doubt, one line for each reason.
    pub fn absent_lines(&self, region: &Region) -> Vec<String> {
        [mark_lines(region), absent_lines(&self.absent(region))].concat()
    }

    /// The title and the calls of `region`. Disturbed calls are mentioned only if they affect its figures.
    pub fn heading(&self, region: &Region) -> String {
        if self.doubt(region).is_some() { region.heading() } else { region.title_and_calls() }
    }

    fn setting(&self, cpu: Option<usize>) -> String {
        let cpu = cpu.map(|cpu| format!(", CPU {cpu}")).unwrap_or_default();
        format!("Back end {}{cpu}, ring {}", self.backend, self.ring)
    }
}

impl Region {
    fn title_and_calls(&self) -> String {
        let scope = if self.scope == Scope::Process { ", all threads of the process" } else { "" };
        format!("{}: {}{scope}", self.title(), plural(self.calls, "call"))
    }

    /// Its title, its calls and how many of them were disturbed.
    fn heading(&self) -> String {
        let mut heading = self.title_and_calls();
        if self.calls > 1 && self.disturbed() > 0 {
            heading += &format!(", {} disturbed", self.disturbed());
        }
        heading
    }
}

/// `label`, with a mark if the value is estimated. The mark is not after the count, so that a row still
/// ends in a number.
fn marked(label: &str, estimated: bool) -> String {
    if estimated { format!("{label} (estimated)") } else { label.into() }
}

/// Aligns rows of a label and a figure.
fn labelled(rows: Vec<(String, String)>) -> Paragraph {
    let rows =
        rows.into_iter().map(|(label, text)| vec![format!("{:LABEL_WIDTH$}", printable(&label)), text]);
    columns(&Vec::from_iter(rows), &[0, 1])
}

fn count_rows(region: &Region) -> Vec<(String, String)> {
    let heading = region.events().next().map(|_| ("Performance Event".into(), "Count".into()));
    let rows =
        region.events().map(|value| (marked(value.shown_name(), value.estimated), value.total.to_string()));
    heading.into_iter().chain(rows).collect()
}

fn metric_row(metric: &Metric<'_>) -> (String, String) {
    (marked(&metric.formula.label, metric.estimated), quantity(metric.value, &metric.formula.unit))
}

fn energy_row(energy: &Energy) -> (String, String) {
    let mut text = format!("{}, {}", quantity(energy.joules, "J"), quantity(energy.watts, "W"));
    if let Some(idle) = energy.idle_watts {
        text += &format!(", idle {}", quantity(idle, "W"));
    }
    text += &format!(" ({})", energy.scope());
    if let Some(mark) = energy.mark() {
        text += &format!("; {mark}");
    }
    (format!("Energy: {}", energy.domain), text)
}

/// The time of a region's only call. With more calls, the time is a row of the statistics.
fn time_line(region: &Region) -> Option<String> {
    let time = region.value(TIME).filter(|_| region.calls == 1)?;
    let ticks = region.value(TSC).map(|tsc| format!(" ({} TSC ticks)", tsc.total));
    Some(format!("Time: {}{}", duration(time.total), ticks.unwrap_or_default()))
}

/// One line for each mark on the counts of the uncore.
fn mark_lines(region: &Region) -> Vec<String> {
    let mut names: IndexMap<_, Vec<&str>> = IndexMap::new();
    for value in &region.values {
        value.marks().iter().for_each(|mark| names.entry(mark).or_default().push(&value.name));
    }
    names
        .iter()
        .map(|(mark, names)| format!("Doubtful, with their metrics: {}: {mark}", names.join(", ")))
        .collect()
}

/// One line for each reason in `absent`, in the order of first appearance.
pub fn absent_lines(absent: &[Absent]) -> Vec<String> {
    let mut names: IndexMap<_, Vec<&str>> = IndexMap::new();
    absent.iter().for_each(|absent| names.entry(&absent.reason).or_default().push(&absent.name));
    names.iter().map(|(reason, names)| format!("Absent: {}: {reason}", names.join(", "))).collect()
}

fn tree(nodes: &[Node<'_>], has_shares: bool) -> Paragraph {
    let mut first_events =
        nodes.iter().map(|node| node.region.events().take(EVENTS_IN_TREE).collect::<Vec<_>>());
    let events = first_events.find(|events| !events.is_empty()).unwrap_or_default();
    let mut headings = ["Region", "Calls", "Time"].map(String::from).to_vec();
    headings.extend(has_shares.then(|| "Share".into()));
    headings.extend(events.iter().map(|event| event.shown_name().to_owned()));
    headings.push("Verdicts".into());
    let last = headings.len() - 1;

    let mut rows = vec![headings];
    for node in nodes {
        let region = node.region;
        let or_absent = |cell: Option<String>| cell.unwrap_or_else(|| "absent".into());
        let mut row = vec![
            "  ".repeat(node.depth) + &node.name(),
            region.calls.to_string(),
            or_absent(region.value(TIME).map(|time| duration(time.total))),
        ];
        row.extend(has_shares.then(|| or_absent(node.share.map(percent))));
        let total = |name| region.value(name).map(|value| marked(&value.total.to_string(), value.estimated));
        row.extend(events.iter().map(|event| or_absent(total(&event.name))));
        let lacks_threads = region.reasons.iter().any(|reason| reason.code == Code::OtherThreads);
        row.push(region.verdict_counts() + if lacks_threads { "; other threads worked too" } else { "" });
        rows.push(row);
    }
    columns(&rows, &[0, last])
}
