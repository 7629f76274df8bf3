//! All of the vendor's metrics for one core, and the top-down tree that some of them form.

use super::expansion::Expansion;
use super::format::{MetricScope, VendorDefinition};
use super::metrics::sort_out;
use super::references::{scaled, write_out};
use super::table::Table;
use crate::constants::Constants;
use crate::error::{Error, Result};
use crate::event::Ring;
use crate::expr::Expr;
use crate::formula::Formula;
use crate::names::find_named;
use crate::reason::Reason;

/// One of the vendor's metrics, with its constants settled.
#[derive(Clone, Debug, Default)]
pub struct VendorMetric {
    /// Its name in perf.
    pub name: String,
    /// The node above it in the tree.
    pub parent: Option<String>,
    /// Its level, if it is a node of the tree.
    pub level: Option<u8>,
    /// The vendor's groups that it is in.
    pub groups: Vec<String>,
    /// The smallest part of the machine for which it holds.
    pub scope: MetricScope,
    /// What follows the figure.
    pub unit: String,
    /// The factor from its value to the figure that is shown: 100 for a share.
    pub scale: f64,
    /// The vendor's words, which only an imported table has.
    pub description: String,
    /// Its formula, which names other metrics of the set.
    pub expression: Expr,
    /// When it deserves attention, over values that are not scaled.
    pub threshold: Option<Expr>,
    /// The events that it needs, those of the metrics that it names included.
    pub events: Vec<String>,
    /// Why it cannot be had.
    pub absent: Option<Reason>,
    /// The defaults that it rests on, as clauses.
    pub assumptions: Vec<String>,
    /// What a selection has for it.
    formula: Formula,
}

/// The vendor's metrics for one core, in the order of their names.
#[derive(Clone, Debug)]
pub struct MetricSet {
    table: String,
    metrics: Vec<VendorMetric>,
}

impl Table {
    /// The vendor's metrics. It is an error if a formula is circular or too deep, or names nothing known.
    pub fn metric_set(&self, constants: &Constants) -> Result<MetricSet> {
        let metrics = self.vendor_metrics().iter().map(|(name, it)| self.vendor_metric(name, it, constants));
        Ok(MetricSet { table: self.name.clone(), metrics: metrics.collect::<Result<_>>()? })
    }

    fn vendor_metric(
        &self,
        name: &str,
        definition: &VendorDefinition,
        constants: &Constants,
    ) -> Result<VendorMetric> {
        let expansion = || Expansion::new(self, constants, Ring::default());
        let VendorDefinition { formula, threshold, level, parent, groups, .. } = definition.clone();
        let [expression, threshold] = [formula, threshold].map(|it| expansion().settle(&it?.0).ok());
        let metric = VendorMetric {
            name: name.into(),
            parent,
            level,
            groups,
            scope: definition.scope.unwrap_or_default(),
            unit: definition.unit.clone().unwrap_or_default(),
            scale: definition.scale.unwrap_or(1.0),
            description: definition.description.clone().unwrap_or_default(),
            expression: expression.unwrap_or_default(),
            threshold,
            ..VendorMetric::default()
        };
        Ok(match sort_out(name, expansion().vendor_metric(name, definition))? {
            Ok(expanded) => VendorMetric {
                events: expanded.events.into_iter().map(|resolved| resolved.event.name).collect(),
                assumptions: expanded.assumptions,
                scope: expanded.scope,
                formula: expanded.formula,
                ..metric
            },
            Err(absent) => VendorMetric { absent: Some(absent.reason), ..metric },
        })
    }
}

impl MetricSet {
    /// Every metric, whether or not it can be had.
    pub fn iter(&self) -> impl Iterator<Item = &VendorMetric> + Clone {
        self.metrics.iter()
    }

    /// The metric `name`, in any letter case.
    pub fn get(&self, name: &str) -> Option<&VendorMetric> {
        find_named(&self.metrics, name, |&metric| (&metric.name, ""))
    }

    /// Level 1 of the tree. It is an error if there is no tree.
    pub fn roots(&self) -> Result<Vec<&VendorMetric>> {
        let roots: Vec<_> = self.iter().filter(|metric| metric.level == Some(1)).collect();
        if roots.is_empty() {
            return Err(Error::unavailable(format!("no top-down tree is known for {}", self.table)).with_cure(
                "`rawpmc import` of the vendor's metrics, if it has published some, or the groups that `rawpmc list` shows",
            ));
        }
        Ok(roots)
    }

    /// The nodes right below `name`.
    pub fn children(&self, name: &str) -> Vec<&VendorMetric> {
        self.iter()
            .filter(|it| it.parent.as_ref().is_some_and(|parent| parent.eq_ignore_ascii_case(name)))
            .collect()
    }

    /// The value of `name`, not scaled. `known` is asked first for every name, be it an event or a metric.
    pub fn value(&self, name: &str, known: &dyn Fn(&str) -> Option<f64>) -> Option<f64> {
        known(name).or_else(|| {
            // A metric that can be had was written out whole, so this recursion ends.
            let metric = self.get(name).filter(|metric| metric.absent.is_none())?;
            metric.expression.eval(|name| self.value(name, known))
        })
    }

    /// Whether `name` is past its threshold. `None` if it has none, or if `known` does not decide it.
    pub fn is_over_threshold(&self, name: &str, known: &dyn Fn(&str) -> Option<f64>) -> Option<bool> {
        self.get(name)?.threshold.as_ref()?.holds(|name| self.value(name, known))
    }

    /// The scaled formula of `name`, over events and those metrics for which `keeps` holds.
    pub fn formula(&self, name: &str, keeps: &dyn Fn(&str) -> bool) -> Result<Formula> {
        let unknown = || Error::invalid(format!("{} has no metric `{name}`", self.table));
        let metric = self.get(name).ok_or_else(unknown)?;
        if let Some(reason) = &metric.absent {
            return Err(reason.clone().into());
        }
        let written = write_out::<Error>(name, &metric.expression, &mut |name| {
            Ok(self.get(name).filter(|_| !keeps(name)).map(|metric| metric.expression.clone()))
        })?;
        Ok(Formula { expression: scaled(written, metric.scale)?, ..metric.formula.clone() })
    }
}
