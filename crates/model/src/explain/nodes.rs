//! The top-down tree of one kind of core, with a threshold and our own words for each node.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use indexmap::IndexSet;

use crate::error::{Error, Result};
use crate::event::{Absent, Request};
use crate::events::{MetricSet, Table, VendorMetric};
use crate::expr::{Expr, as_operand};
use crate::formula::Better;
use crate::processor::Processor;
use crate::report::{MetricTree, Report, TreeNode};

/// No vendor's tree is deeper.
pub const DEEPEST_LEVEL: u8 = 6;

/// What each node means, and what to try.
static WORDS: LazyLock<HashMap<String, [String; 2]>> =
    LazyLock::new(|| toml::from_str(include_str!("advice.toml")).expect("the file is well formed"));

/// The name that a node has whatever the vendor and the generation.
fn key(name: &str) -> String {
    let name = name.to_ascii_lowercase().replace("_by_", "_").replace("_from_", "_");
    name.trim_start_matches("tma_").into()
}

/// What a large share of the node `name` means, as a sentence.
pub fn meaning(name: &str) -> Option<&'static str> {
    Some(&WORDS.get(&key(name))?[0])
}

/// The tree of one kind of core, and how its events are to be counted.
pub(super) struct Nodes {
    pub(super) table: Arc<Table>,
    pub(super) set: MetricSet,
    /// The ring, tables and constants of every pass. It names no event.
    pub(super) base: Request,
}

impl Nodes {
    /// Takes the ring, tables and constants of `request`. It is an error if level 1 cannot be counted.
    pub fn of(processor: &Processor, request: &Request) -> Result<Self> {
        let table = Table::shared(Some(processor), &request.tables)?;
        let set = table.metric_set(&request.constants)?;
        if let Some((name, reason)) =
            set.roots()?.iter().find_map(|root| Some((&root.name, root.absent.clone()?)))
        {
            return Err(Error::from(reason).in_context(format_args!("level 1 of the tree lacks {name}")));
        }
        let (ring, tables, constants) = (request.ring, request.tables.clone(), request.constants);
        Ok(Self { table, set, base: Request { ring, tables, constants, ..Request::default() } })
    }

    /// The nodes from level 1 down to `level`.
    pub(super) fn down_to(&self, level: u8) -> impl Iterator<Item = &VendorMetric> {
        self.set.iter().filter(move |node| node.level.is_some_and(|own| own <= level))
    }

    /// The metrics that the threshold of `node` names, without the nodes below `level`.
    pub(super) fn threshold_needs(&self, node: &VendorMetric, level: u8) -> Vec<&VendorMetric> {
        let threshold = self.threshold(node);
        let named = threshold.names().filter_map(|name| self.set.get(name));
        named.filter(|metric| metric.level.is_none_or(|own| own <= level)).collect()
    }

    /// The vendor's threshold. AMD gives none, so its nodes get the limits that Intel has for the same causes.
    fn threshold(&self, node: &VendorMetric) -> Expr {
        let over = |node: &VendorMetric| {
            let limit = match &key(&node.name)[..] {
                "retiring" => 0.7,
                "retiring_fastpath" => 0.6,
                "backend_bound" | "backend_bound_memory" | "frontend_bound_bandwidth" | "smt_contention" => {
                    0.2
                }
                "frontend_bound" | "bad_speculation" => 0.15,
                _ => 0.1,
            };
            format!("({} > {limit})", as_operand(&node.name))
        };
        node.threshold.clone().unwrap_or_else(|| {
            let microcode =
                self.set.children(&node.name).into_iter().filter(|it| key(&it.name) == "retiring_microcode");
            Vec::from_iter([node].into_iter().chain(microcode).map(over)).join(" | ").into()
        })
    }

    /// `node` and the nodes above it, up to level 1.
    fn lineage<'a>(&'a self, node: &'a VendorMetric) -> impl Iterator<Item = &'a VendorMetric> {
        let parent = |node: &&VendorMetric| self.set.get(node.parent.as_ref()?);
        std::iter::successors(Some(node), parent).take(node.level.unwrap_or(0).into())
    }

    fn tree_node(&self, node: &VendorMetric, level: u8) -> TreeNode {
        // An imported node that has no words here keeps the vendor's, and takes the advice of a node above it.
        let words = self.lineage(node).find_map(|node| WORDS.get(&key(&node.name)));
        TreeNode {
            parent: self.lineage(node).nth(1).map(|parent| parent.name.clone()),
            level,
            has_children: self.set.children(&node.name).iter().any(|child| child.absent.is_none()),
            threshold: self.threshold(node),
            meaning: meaning(&node.name).unwrap_or(&node.description).into(),
            advice: words.map_or("See the vendor's tuning guide.", |[_, advice]| advice).into(),
            assumptions: node.assumptions.clone(),
        }
    }

    /// Gives `report` the formulas and the tree of the metrics `names`. A metric for which `is_counted` holds is
    /// taken for an event, and is not written out.
    pub(super) fn describe(
        &self,
        names: &IndexSet<String>,
        is_counted: &dyn Fn(&str) -> bool,
        shows_all: bool,
        report: &mut Report,
    ) -> Result<()> {
        let mut tree = MetricTree { shows_all, ..MetricTree::default() };
        report.formulas.clear();
        for metric in self.set.iter().filter(|metric| names.contains(&metric.name)) {
            tree.nodes.extend(metric.level.map(|level| (metric.name.clone(), self.tree_node(metric, level))));
            if let Some(reason) = &metric.absent {
                let absent = Absent::new(&metric.name, reason.clone());
                report.regions.iter_mut().for_each(|region| region.unavailable.push(absent.clone()));
                continue;
            }
            let mut formula = self.set.formula(&metric.name, is_counted)?;
            if self.lineage(metric).last().is_some_and(|root| key(&root.name) != "retiring") {
                formula.better = Some(Better::Lower);
            }
            report.formulas.push(formula);
        }
        report.metric_tree = Some(tree);
        Ok(())
    }
}
