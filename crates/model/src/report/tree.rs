//! The regions of a report as a tree, with each one's share of the time.

use std::collections::BTreeMap;

use super::model::{Backend, Region, Report};
use crate::names::{INSTRUCTIONS, TIME};

/// A region's place in the tree.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    /// The region.
    pub region: &'a Region,
    /// How many of the regions around it are in the report.
    pub depth: usize,
    /// Its [`cost`](Report::cost), as a share of that of all the outermost regions of its tree's thread, or of its point of a sweep.
    pub share: Option<f64>,
}

impl Node<'_> {
    /// What a row of the tree calls it: the whole title only where no parent stands above it.
    pub fn name(&self) -> String {
        match self.region.thread() {
            _ if self.depth == 0 => self.region.title(),
            Some(thread) => format!("{} [{thread}]", self.region.name),
            None => self.region.name.clone(),
        }
    }
}

impl Report {
    /// The value by which regions are weighed: the time, or the instructions of a simulation.
    pub fn cost(&self) -> &'static str {
        if self.backend == Backend::Simulated { INSTRUCTIONS } else { TIME }
    }

    /// Whether it has the whole that its regions are shares of.
    pub fn has_shares(&self) -> bool {
        !self.is_gated && !self.is_narrowed
    }

    /// Every region once, each followed by those inside it.
    pub fn tree(&self) -> Vec<Node<'_>> {
        self.tree_weighed_by(|region| Some(region.value(self.cost())?.total as f64))
    }

    /// That tree, with shares of another `cost` than the total.
    pub(super) fn tree_weighed_by(&self, cost: impl Fn(&Region) -> Option<f64>) -> Vec<Node<'_>> {
        let (roots, children) = self.links();
        let mut wholes = BTreeMap::new();
        for root in roots.iter().map(|&root| &self.regions[root]) {
            *wholes.entry(root.thread()).or_insert(0.0) += cost(root).unwrap_or(0.0);
        }
        let start = |&root: &usize| match &self.regions[root] {
            point if self.is_point(point) => (root, 0, cost(point).unwrap_or(0.0)),
            region => (root, 0, wholes[&region.thread()]),
        };
        let mut pending: Vec<(usize, usize, f64)> = roots.iter().rev().map(start).collect();
        let mut nodes = Vec::new();
        while let Some((index, depth, whole)) = pending.pop() {
            let region = &self.regions[index];
            let share = cost(region).filter(|_| whole > 0.0 && self.has_shares()).map(|cost| cost / whole);
            nodes.push(Node { region, depth, share });
            pending.extend(children[index].iter().rev().map(|&child| (child, depth + 1, whole)));
        }
        nodes
    }

    /// The outermost regions, and each region's children. A parent is on the child's thread or, like
    /// a whole command, on none.
    fn links(&self) -> (Vec<usize>, Vec<Vec<usize>>) {
        let mut places = BTreeMap::new();
        for (index, region) in self.regions.iter().enumerate() {
            places.entry((region.thread(), &region.parents[..], &region.name)).or_insert(index);
        }
        let mut roots = Vec::new();
        let mut children = vec![Vec::new(); self.regions.len()];
        for (index, region) in self.regions.iter().enumerate() {
            let parent = region.parents.split_last().and_then(|(name, above)| {
                let on = |thread| places.get(&(thread, above, name));
                on(region.thread()).or_else(|| on(None))
            });
            parent.map_or(&mut roots, |&parent| &mut children[parent]).push(index);
        }
        (roots, children)
    }
}
