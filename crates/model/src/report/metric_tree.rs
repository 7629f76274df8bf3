//! The part of a vendor's top-down tree that a result has measured.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::expr::Expr;

/// The nodes that `rawpmc explain` measured. Each one's share is the formula of the same name, in per cent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MetricTree {
    /// Whether every node is shown. Otherwise a node is shown only if its parent is over its threshold.
    pub shows_all: bool,
    /// The nodes by name.
    pub nodes: IndexMap<String, TreeNode>,
}

/// One cause of lost time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TreeNode {
    /// The node that it is a part of. Level 1 has none.
    pub parent: Option<String>,
    /// Its level, from 1.
    pub level: u8,
    /// Whether the vendor's tree goes on below it.
    pub has_children: bool,
    /// When it deserves attention. A share in it is a fraction of 1, as in the vendors' files.
    pub threshold: Expr,
    /// What a large share means, as a sentence.
    pub meaning: String,
    /// What to try then, as a sentence.
    pub advice: String,
    /// The defaults that its formula rests on, as clauses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub assumptions: Vec<String>,
}

impl MetricTree {
    /// The nodes right below `parent`, or for `None` those of level 1.
    pub fn children<'a>(&'a self, parent: Option<&'a str>) -> impl Iterator<Item = (&'a str, &'a TreeNode)> {
        let above = parent.and_then(|parent| self.nodes.get(parent)).map_or(0, |parent| parent.level);
        // The test of the level bounds the depth of a tree that a script wrote.
        let is_child = move |node: &TreeNode| node.parent.as_deref() == parent && node.level > above;
        self.nodes.iter().filter(move |(_, node)| is_child(node)).map(|(name, node)| (&name[..], node))
    }
}
