//! Which regions an overview shows, and what one run of each counted.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::names::TOTAL;
use crate::report::combine::known_runs;
use crate::report::{Node, Region, Report, Run, Scope, Value, Verdict};

pub(super) struct Row<'a> {
    pub region: &'a Region,
    /// Its name, indented under its parent's.
    pub name: String,
    /// Its share of the time, as in [`Node`].
    pub share: Option<f64>,
    /// `None` if the row has the region's totals. Otherwise it stands for one run, and these are all the runs.
    /// They may be unknown if each made one call.
    runs: Option<Vec<Run>>,
}

/// The regions that are called one of `names`. With no names it is all but the threads' parts of a sum.
pub(super) fn chosen<'a>(report: &'a Report, names: &[String]) -> Vec<Row<'a>> {
    let sums = report.regions.iter().filter(|region| region.scope == Scope::SumOfThreads);
    let sums = BTreeSet::from_iter(sums.map(|region| (&region.parents, &region.name)));
    let is_shown = |Node { region, .. }: &Node<'_>| match names {
        // A whole command has parts only if the user asked for them.
        [] if region.name == TOTAL && region.parents.is_empty() => true,
        [] => region.thread().is_none() || !sums.contains(&(&region.parents, &region.name)),
        _ => names.iter().any(|name| region.is_called(name)),
    };
    let mut rows = shown(report, report.tree(), is_shown);
    let lacks_runs =
        |row: &Row<'_>| row.runs.as_ref().is_some_and(Vec::is_empty) && row.region.calls != report.runs;
    if rows.iter().any(lacks_runs) {
        rows.iter_mut().for_each(|row| row.runs = None);
    } else if report.runs > 1 {
        // The shares must agree with the times beside them, which are medians.
        let median = |region: &Region| {
            Some(over_runs(&known_runs(report, region), region.value(report.cost())?).median as f64)
        };
        rows = shown(report, report.tree_weighed_by(median), is_shown);
    }
    rows
}

fn shown<'a>(report: &Report, nodes: Vec<Node<'a>>, is_shown: impl Fn(&Node<'_>) -> bool) -> Vec<Row<'a>> {
    let (mut rows, mut above) = (Vec::new(), Vec::new());
    for node in nodes {
        above.truncate(node.depth);
        let is_shown = is_shown(&node);
        let is_under_parents = above.iter().all(|&is_shown| is_shown);
        above.push(is_shown);
        if is_shown {
            let name =
                if is_under_parents { "  ".repeat(node.depth) + &node.name() } else { node.region.title() };
            let runs = (report.runs > 1).then(|| known_runs(report, node.region));
            rows.push(Row { region: node.region, name, share: node.share, runs });
        }
    }
    rows
}

/// The statistics of `value` over `runs`. If those do not have it, each call is taken for a run.
fn over_runs<'v>(runs: &[Run], value: &'v Value) -> Cow<'v, Value> {
    let totals = Vec::from_iter(runs.iter().filter_map(|run| run.total(&value.name)));
    if totals.is_empty() { Cow::Borrowed(value) } else { Cow::Owned(Value::from_samples("", "", &totals)) }
}

impl Row<'_> {
    /// Whether it stands for one of several runs.
    pub fn is_per_run(&self) -> bool {
        self.runs.is_some()
    }

    pub fn calls(&self) -> u64 {
        match self.runs.as_deref() {
            None => self.region.calls,
            Some([]) => 1,
            Some(runs) => {
                Value::from_samples("", "", &Vec::from_iter(runs.iter().map(|run| run.calls))).median
            }
        }
    }

    /// The statistics of `value` over the runs. The median is the figure to show.
    pub fn over_runs<'v>(&self, value: &'v Value) -> Cow<'v, Value> {
        match &self.runs {
            None => Cow::Owned(Value::from_samples("", "", &[value.total])),
            Some(runs) => over_runs(runs, value),
        }
    }

    /// The median of the runs' imbalances.
    pub fn median_imbalance(&self) -> Option<f64> {
        let mut all = Vec::from_iter(self.runs.iter().flatten().filter_map(|run| run.imbalance));
        all.sort_by(f64::total_cmp);
        Some(all.get(all.len() / 2)?.midpoint(all[(all.len() - 1) / 2]))
    }

    /// The energy of `domain`.
    pub fn joules(&self, domain: &str) -> Option<f64> {
        let energy = self.region.domain(domain)?;
        Some(
            if self.is_per_run() { self.region.joules_of_runs(energy) } else { energy.joules }
                / self.divisor(),
        )
    }

    /// How many runs the region's totals add up, if the row stands for one.
    pub fn divisor(&self) -> f64 {
        let valid = match self.runs.as_deref() {
            None => 1,
            Some([]) => self.region.calls.saturating_sub(self.region.calls_with(Verdict::Invalid)),
            Some(runs) => runs.iter().filter(|run| !run.totals.is_empty()).count() as u64,
        };
        valid.max(1) as f64
    }
}
