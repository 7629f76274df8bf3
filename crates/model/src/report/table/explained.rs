//! The table of a result of `explain`: each region's top-down tree, in place of its counts.

use super::{Paragraph, absent_lines, energy_row, labelled};
use crate::expr::as_operand;
use crate::formula::Formula;
use crate::names::{INSTRUCTIONS, TIME};
use crate::report::derived::evaluate;
use crate::report::{CYCLES, Explanation, Region, Report};
use crate::text::{columns, duration, figure, plural};

/// A bar of this many characters stands for 100 %.
const BAR_WIDTH: u8 = 25;

/// How to read the tree.
pub const TREE_LEGEND: [&str; 2] = [
    "> marks the path to the bottleneck, and * the other nodes that are over their thresholds.",
    "Levels 1 and 2 are shares of the slots. Most deeper nodes are estimated shares of the cycles, and may overlap.",
];

impl Report {
    pub(super) fn explained(&self) -> Vec<Paragraph> {
        let mut overview =
            vec![["Region", "Calls", "Time", "Cycles", "IPC", "Bottleneck"].map(String::from).to_vec()];
        let mut paragraphs = Vec::new();
        for node in self.tree() {
            let (region, Some(explanation)) = (node.region, self.explanation(node.region)) else { continue };
            let bottleneck = explanation.path().last().copied().unwrap_or("-").to_owned();
            let name = "  ".repeat(node.depth) + &node.name();
            overview.push([vec![name, region.calls.to_string()], size(region), vec![bottleneck]].concat());

            let mut footer = explanation.marks();
            footer.extend(labelled(region.energy.iter().map(energy_row).collect()));
            footer.extend(self.doubt(region).map(|doubt| doubt.sentence("")));
            footer.extend(absent_lines(&explanation.absent()));
            paragraphs.push(vec![self.heading(region)]);
            let body = [shares(&explanation), explanation.findings(), footer];
            paragraphs.extend(body.map(|lines| lines.iter().map(|line| format!("  {line}")).collect()));
        }
        let executions = self.executions.map(|executions| format!(", {}", plural(executions, "execution")));
        paragraphs.insert(0, columns(&overview, &[0, 5]));
        let mut footer = TREE_LEGEND.map(String::from).to_vec();
        footer.push(self.setting(None) + &executions.unwrap_or_default());
        paragraphs.push(footer);
        paragraphs
    }
}

/// The time, cycles and instructions per cycle of `region`.
fn size(region: &Region) -> Vec<String> {
    let cycles = region.first_of(CYCLES);
    // As a formula, it takes both counts from one pass.
    let ipc = cycles.map(|cycles| format!("{INSTRUCTIONS} / {}", as_operand(&cycles.name)));
    let ipc = ipc.map(|text| Formula { expression: text.into(), ..Formula::default() });
    let marked = |is_estimate, text| if is_estimate { format!("~{text}") } else { text };
    let cells = [
        region.value(TIME).map(|time| duration(time.total)),
        cycles.map(|cycles| marked(cycles.estimated, cycles.total.to_string())),
        ipc.as_ref()
            .and_then(|ipc| evaluate(ipc, region, 1.0).ok())
            .map(|it| marked(it.estimated, figure(it.value))),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| "absent".into())).into()
}

fn shares(explanation: &Explanation<'_>) -> Paragraph {
    let rows = explanation.shares.iter().map(|it| {
        let percent = it.share.map_or(0.0, |share| share.value);
        let is_filled = |cell: &u8| (f64::from(*cell) + 0.5) * 100.0 / f64::from(BAR_WIDTH) <= percent;
        let name = format!("{} {}{}", it.sign(), "  ".repeat(usize::from(it.node.level) - 1), it.name);
        vec![name, it.text(), "#".repeat((0..BAR_WIDTH).filter(is_filled).count())]
    });
    columns(&Vec::from_iter(rows), &[0, 2])
}
