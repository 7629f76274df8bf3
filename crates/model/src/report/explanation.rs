//! Why one region is slow: its shares of the top-down tree, and the path to its bottleneck.

use indexmap::IndexSet;

use super::derived::Metric;
use super::metric_tree::{MetricTree, TreeNode};
use super::model::{Region, Report};
use crate::event::Absent;
use crate::formula::SHARE_TOLERANCE;

/// One node of the tree, in one region.
#[derive(Clone, Debug)]
pub struct NodeShare<'a> {
    /// The node's name.
    pub name: &'a str,
    /// Its place in the tree, and its words.
    pub node: &'a TreeNode,
    /// Its share in per cent, unless that is absent.
    pub share: Option<Metric<'a>>,
    /// Whether it and all nodes above it are over their thresholds. `None` if that needs a metric that is absent.
    pub is_flagged: Option<bool>,
    /// Whether it is the bottleneck, or above it.
    pub is_on_path: bool,
}

impl NodeShare<'_> {
    /// `>` on the path, `*` for another flagged node, and else a space.
    pub fn sign(&self) -> char {
        match self.is_flagged {
            _ if self.is_on_path => '>',
            Some(true) => '*',
            _ => ' ',
        }
    }

    /// Its share for people, with `~` before one that is in doubt.
    pub fn text(&self) -> String {
        let Some(share) = self.share else { return "absent".into() };
        let mark = if share.estimated || !self.node.assumptions.is_empty() { "~" } else { "" };
        format!("{mark}{:.1} %", (share.value * 10.0).round() / 10.0 + 0.0)
    }

    fn percent(&self) -> f64 {
        self.share.map_or(0.0, |share| share.value)
    }

    fn is_flagged_child_of(&self, parent: Option<&str>) -> bool {
        self.is_flagged == Some(true) && self.node.parent.as_deref() == parent
    }
}

/// The top-down analysis of one region.
#[derive(Clone, Debug)]
pub struct Explanation<'a> {
    /// The nodes to show, each followed by those below it.
    pub shares: Vec<NodeShare<'a>>,
    /// Why the shares of level 1 cannot be trusted. No node is then flagged.
    fault: Option<String>,
    report: &'a Report,
    region: &'a Region,
}

impl Report {
    /// The top-down analysis of `region`, if this is a result of `explain`.
    pub fn explanation<'a>(&'a self, region: &'a Region) -> Option<Explanation<'a>> {
        let tree = self.metric_tree.as_ref()?;
        let sum: Option<f64> =
            tree.children(None).map(|(name, _)| Some(self.metric(region, name)?.value)).sum();
        let fault = match sum {
            None => Some("level 1 is not complete".into()),
            Some(sum) if (sum - 100.0).abs() > SHARE_TOLERANCE => {
                Some(format!("the shares of level 1 add up to {sum:.0} %, so the counts disagree"))
            }
            Some(_) => None,
        };
        let may_flag = fault.is_none();
        let mut explanation = Explanation { shares: Vec::new(), fault, report: self, region };
        explanation.add_children(tree, None, may_flag);
        explanation.mark_path();
        Some(explanation)
    }
}

impl<'a> Explanation<'a> {
    fn add_children(&mut self, tree: &'a MetricTree, parent: Option<&'a str>, may_flag: bool) {
        let (report, region) = (self.report, self.region);
        let fraction = |name: &str| {
            let metric = report.metric(region, name)?;
            Some(if metric.formula.unit == "%" { metric.value / 100.0 } else { metric.value })
        };
        for (name, node) in tree.children(parent) {
            let share = report.metric(region, name);
            let is_flagged =
                if may_flag && share.is_some() { node.threshold.holds(fraction) } else { Some(false) };
            self.shares.push(NodeShare { name, node, share, is_flagged, is_on_path: false });
            if is_flagged == Some(true) || tree.shows_all {
                self.add_children(tree, Some(name), is_flagged == Some(true));
            }
        }
    }

    /// Follows the largest flagged node from each level to the next.
    fn mark_path(&mut self) {
        let mut parent = None;
        while let Some(largest) = (self.shares.iter_mut().filter(|it| it.is_flagged_child_of(parent)))
            .max_by(|one, other| one.percent().total_cmp(&other.percent()))
        {
            largest.is_on_path = true;
            parent = Some(largest.name);
        }
    }

    /// Whether level 1 is complete, and adds up.
    pub fn is_sound(&self) -> bool {
        self.fault.is_none()
    }

    /// The names from level 1 down to the bottleneck. It is empty if no node is flagged.
    pub fn path(&self) -> Vec<&'a str> {
        self.shares.iter().filter(|it| it.is_on_path).map(|it| it.name).collect()
    }

    /// The nodes that are over their thresholds.
    pub fn flagged(&self) -> impl Iterator<Item = &NodeShare<'a>> {
        self.shares.iter().filter(|it| it.is_flagged == Some(true))
    }

    /// Names the bottleneck, or says why there is none.
    pub fn sentence(&self) -> String {
        match (&self.fault, self.shares.iter().rfind(|it| it.is_on_path)) {
            (Some(fault), _) => format!("No bottleneck can be named: {fault}."),
            (None, None) => "No bottleneck stands out: no share is over its threshold.".into(),
            (None, Some(end)) => {
                format!("The bottleneck is {} ({}). {}", end.name, end.text(), end.node.meaning)
            }
        }
    }

    /// For each flagged node with none below it, what it means and what to try. The bottleneck comes first.
    pub fn findings(&self) -> Vec<String> {
        let is_deepest =
            |it: &&NodeShare<'_>| !self.shares.iter().any(|child| child.is_flagged_child_of(Some(it.name)));
        let mut deepest = Vec::from_iter(self.flagged().filter(is_deepest));
        deepest.sort_by_key(|it| !it.is_on_path);
        let mut lines = vec![self.sentence()];
        for it in deepest {
            if !it.is_on_path {
                lines.push(format!(
                    "Also over its threshold is {} ({}). {}",
                    it.name,
                    it.text(),
                    it.node.meaning
                ));
            }
            lines.push(format!("  Try: {}", it.node.advice));
            if it.node.has_children
                && !self.shares.iter().any(|child| child.node.parent.as_deref() == Some(it.name))
            {
                let level = it.node.level.saturating_add(1);
                lines.push(format!(
                    "  The nodes below it were not measured; `--level {level}` measures them."
                ));
            }
        }
        lines
    }

    /// What each `~` in the tree stands for.
    pub fn marks(&self) -> Vec<String> {
        let mut causes = IndexSet::new();
        for (node, share) in self.shares.iter().filter_map(|it| Some((it.node, it.share?))) {
            if share.passes_differ {
                causes.insert("put together from passes whose cycles differ by more than 3 %".to_owned());
            } else if share.estimated {
                causes.insert("estimated, since the events took turns at the counters".to_owned());
            }
            causes.extend(
                node.assumptions.iter().map(|assumption| format!("rests on a default: {assumption}")),
            );
        }
        causes.into_iter().map(|cause| format!("~ {cause}")).collect()
    }

    /// The nodes that are shown with no share, each with the reason.
    pub fn absent(&self) -> Vec<Absent> {
        let mut absent = self.report.absent(self.region);
        absent.retain(|absent| self.shares.iter().any(|it| it.name == absent.name));
        absent
    }
}
