//! Derived metrics: figures that are computed from counts.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::expr::Expr;
use crate::names::{declared, find_named};

/// The per cents that a node of the top-down tree can have. The margins allow for counters that start a moment apart.
const POSSIBLE_SHARES: RangeInclusive<f64> = -1.0..=101.0;
/// By how many points a share may exceed the one that it is a part of, and level 1 may miss 100 %.
pub(crate) const SHARE_TOLERANCE: f64 = 10.0;

/// What limits a metric that is a node of the top-down tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// The metric that it cannot exceed.
    pub part_of: Option<String>,
}

impl Share {
    /// That of a node at `level` below `parent`. Only down to level 2 is a node in the unit of its parent.
    pub fn of_node(level: u8, parent: Option<&String>) -> Self {
        Self { part_of: parent.filter(|_| level == 2).cloned() }
    }
}

/// Which way a figure is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    /// As for a rate of work.
    Higher,
    /// As for a time or a count of misses.
    Lower,
}

/// A figure computed from counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Formula {
    /// The key in results: `ipc`, `frontend-bound`.
    pub name: String,
    /// The name for people.
    pub label: String,
    /// What follows the figure: `%`, `GHz` or nothing.
    pub unit: String,
    /// Arithmetic over event names and `time`, in nanoseconds.
    pub expression: Expr,
    /// Which way it is better, if its table says. Serde skips it because the record of a set-up has a
    /// fixed list of fields. The record and JSON each store it separately.
    #[serde(skip)]
    pub better: Option<Better>,
    /// Its limits, if it is a node of the top-down tree. It is stored as `better` is.
    #[serde(skip)]
    pub share: Option<Share>,
}

impl Formula {
    /// The one of `formulas` that `name` stands for.
    pub fn find<'a>(formulas: &'a [Self], name: &str) -> Option<&'a Self> {
        find_named(formulas, name, |&formula| (&formula.name, &formula.label))
    }

    /// The declared work that it needs, if any: `declared-elements`.
    pub fn declared_work(&self) -> Option<&str> {
        self.expression.names().find(|name| name.starts_with(&declared("")))
    }

    /// Its value. `None` if a count is missing or a divisor is zero.
    pub fn evaluate(&self, count: &dyn Fn(&str) -> Option<f64>) -> Option<f64> {
        self.expression.eval(count)
    }

    /// As [`evaluate`](Self::evaluate), and also `None` for a share that is impossible beside `formulas`.
    pub fn possible_value(&self, formulas: &[Self], count: &dyn Fn(&str) -> Option<f64>) -> Option<f64> {
        let value_of = |name: &str| Self::find(formulas, name)?.evaluate(count);
        self.evaluate(count).filter(|&value| self.why_impossible(value, value_of).is_none())
    }

    /// Why `value` cannot be its share. `value_of` gives the other metrics of the same counts.
    pub(crate) fn why_impossible(
        &self,
        value: f64,
        value_of: impl Fn(&str) -> Option<f64>,
    ) -> Option<String> {
        let fault = match self.share.as_ref()?.part_of.as_deref().and_then(value_of) {
            _ if !POSSIBLE_SHARES.contains(&value) => "no share can be",
            Some(whole) if value > whole + SHARE_TOLERANCE => "is more than the node above it",
            _ => return None,
        };
        Some(format!("its formula gives {value:.0} %, which {fault}, so it does not suit these counts"))
    }
}
