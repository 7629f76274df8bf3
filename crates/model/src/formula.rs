//! Derived metrics: figures that are computed from counts.

use serde::{Deserialize, Serialize};

use crate::expr::Expr;
use crate::names::{declared, find_named};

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
}
