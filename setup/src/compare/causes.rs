//! Why the cycles of a region changed, from the top-down trees of two results of `explain`.
//!
//! Cycles are instructions times cycles per instruction. So their change has one part from the number of
//! instructions, and one for each node of level 1 from its cycles per instruction. Those parts add up to the change.

use rawpmc_model::names::INSTRUCTIONS;
use rawpmc_model::report::{CYCLES, MetricTree, Verdict};
use serde::Serialize;

use super::change::{Change, Finding};
use super::side::Side;

/// A change of fewer per cent than this is not explained, and a part of fewer points is not named.
const LEAST_CHANGE: f64 = 1.0;
/// Deeper nodes are estimates that overlap, so they do not divide a change up.
const DEEPEST_LEVEL: u8 = 3;

/// The parts of the change in the cycles of the mean call. A point is one per cent of the old cycles.
#[derive(Debug, Serialize)]
pub(crate) struct Causes {
    region: String,
    cycles_percent: f64,
    instructions_points: f64,
    /// Level 1, with the nodes of `path` each after its parent.
    nodes: Vec<Cause>,
    /// The names from level 1 down to the node that accounts for most of the change in cycles per instruction.
    path: Vec<String>,
    pub(crate) sentence: String,
}

#[derive(Clone, Debug, Serialize)]
struct Cause {
    name: String,
    level: u8,
    points: f64,
    /// Whether one result did not measure the node. The true change is then at least about this large.
    is_bound: bool,
    estimated: bool,
}

/// One side's tree, and its cycles for the work of the new side, in points.
struct Weighted<'a> {
    side: &'a Side<'a>,
    tree: &'a MetricTree,
    cycles: f64,
}

impl Weighted<'_> {
    /// The least and the most points that `name` takes, and whether that is an estimate. `explain` leaves out the
    /// nodes under a small one, so such a node takes anything up to what the nearest one above it does.
    fn points(&self, name: &str, above: &[Cause]) -> Option<(f64, f64, bool)> {
        let measured = |name: &str| {
            let report = &self.side.result.report;
            let metric = report.metric(self.side.region, name)?;
            let is_unchecked = self.side.region.calls_with(Verdict::Unchecked) > 0;
            Some((metric.value / 100.0 * self.cycles, report.is_in_doubt(&metric) || is_unchecked))
        };
        if self.tree.nodes.contains_key(name) {
            return measured(name).map(|(points, estimated)| (points, points, estimated));
        }
        above
            .iter()
            .rev()
            .find_map(|cause| measured(&cause.name))
            .map(|(most, estimated)| (0.0, most, estimated))
    }
}

/// The change of each node that is right below the last of `above`.
fn causes_below([old, new]: &[Weighted<'_>; 2], above: &[Cause]) -> Vec<Cause> {
    let parent = above.last().map(|cause| &cause.name[..]);
    let only_new = new.tree.children(parent).filter(|(name, _)| !old.tree.nodes.contains_key(*name));
    let cause = |(name, level): (&str, u8)| {
        let (before, after) = (old.points(name, above)?, new.points(name, above)?);
        let (low, high) = (after.0 - before.1, after.1 - before.0);
        let (is_bound, estimated) = (low < high, before.2 || after.2);
        Some(Cause { name: name.into(), level, points: 0_f64.min(high).max(low), is_bound, estimated })
    };
    old.tree
        .children(parent)
        .chain(only_new)
        .map(|(name, node)| (name, node.level))
        .filter_map(cause)
        .collect()
}

impl Causes {
    /// `None` unless both sides have a tree whose level 1 holds, their rings are the same, and the cycles clearly changed.
    pub(super) fn between(old: &Side<'_>, new: &Side<'_>) -> Option<Self> {
        let tree =
            |side: &Side<'_>| side.result.report.explanation(side.region).is_some_and(|it| it.is_sound());
        let (before, after) = old
            .region
            .first_of(CYCLES)
            .zip(new.region.first_of(CYCLES))
            .filter(|_| tree(old) && tree(new) && old.result.report.ring == new.result.report.ring)?;
        let ratio = |before: u64, after: u64| {
            (after as f64 / new.counted_calls()) / (before as f64 / old.counted_calls())
        };
        let cycles = 100.0 * ratio(before.total, after.total);
        let work =
            100.0 * ratio(old.region.value(INSTRUCTIONS)?.total, new.region.value(INSTRUCTIONS)?.total);
        let change = Change::of_medians(before, after);
        let is_noise = change.interval.is_some() && change.finding() == Finding::NoClearChange;
        if !(cycles + work).is_finite() || (cycles - 100.0).abs() < LEAST_CHANGE || is_noise {
            return None;
        }
        let sides = [
            Weighted { side: old, tree: old.result.report.metric_tree.as_ref()?, cycles: work },
            Weighted { side: new, tree: new.result.report.metric_tree.as_ref()?, cycles },
        ];
        let mut nodes = causes_below(&sides, &[]);
        let path = main_path(&sides, (cycles - work).signum());
        if let Some(root) = path.first().and_then(|root| nodes.iter().position(|node| node.name == root.name))
        {
            nodes.splice(root..=root, path.iter().cloned());
        }
        let (cycles_percent, instructions_points) = (cycles - 100.0, work - 100.0);
        Some(Self {
            region: new.region.title(),
            cycles_percent,
            instructions_points,
            nodes,
            sentence: sentence(cycles_percent, instructions_points, path.last()),
            path: path.into_iter().map(|cause| cause.name).collect(),
        })
    }

    /// The headings, and a row for each part.
    pub(crate) fn rows(&self) -> Vec<Vec<String>> {
        let signed = |points: f64| format!("{:+.1}", (points * 10.0).round() / 10.0 + 0.0);
        let row = |it: &Cause| {
            let mark = if it.is_bound || it.estimated { "~" } else { "" };
            vec!["  ".repeat(usize::from(it.level) - 1) + &it.name, format!("{mark}{}", signed(it.points))]
        };
        let first = [
            vec!["Cause".into(), "Points".into()],
            vec!["instructions".into(), signed(self.instructions_points)],
        ];
        first.into_iter().chain(self.nodes.iter().map(row)).collect()
    }
}

/// Follows the node that changed most in `direction`, for as long as it accounts for half of its parent's change.
fn main_path(sides: &[Weighted<'_>; 2], direction: f64) -> Vec<Cause> {
    let mut path: Vec<Cause> = Vec::new();
    loop {
        let least = path.last().map_or(0.0, |parent| parent.points.abs() / 2.0).max(LEAST_CHANGE);
        let is_major = |it: &Cause| it.level <= DEEPEST_LEVEL && it.points * direction >= least;
        let major = causes_below(sides, &path).into_iter().filter(is_major);
        match major.max_by(|one, other| one.points.abs().total_cmp(&other.points.abs())) {
            Some(cause) if path.len() < DEEPEST_LEVEL.into() => path.push(cause),
            _ => return path,
        }
    }
}

fn sentence(cycles: f64, instructions: f64, main: Option<&Cause>) -> String {
    let mut parts = Vec::new();
    let mut add = |points: f64, amount: &str, cause: String| {
        let size = points.abs();
        parts.push(match points * cycles > 0.0 {
            true => format!("{amount}{size:.1} points of it {cause}"),
            false => format!("in spite of {amount}{size:.1} points {cause}"),
        });
    };
    if let Some(main) = main {
        let amount = match main {
            Cause { is_bound: true, .. } => "at least about ",
            Cause { estimated: true, .. } => "about ",
            _ => "",
        };
        add(main.points, amount, format!("in {}", main.name));
    }
    if instructions.abs() >= LEAST_CHANGE {
        add(
            instructions,
            "",
            format!("from {} instructions", if instructions < 0.0 { "fewer" } else { "more" }),
        );
    }
    let parts: String = parts.iter().zip([", ", ", and "]).flat_map(|(part, joint)| [joint, part]).collect();
    format!("Cycles {} {:.1} %{parts}.", if cycles < 0.0 { "fell" } else { "rose" }, cycles.abs())
}
