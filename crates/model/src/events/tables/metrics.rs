//! What `-M` names: one metric, or one of the vendor's groups of metrics.

use super::expansion::{Attempt, ExpandedMetric, Expansion};
use super::format::{Group, VendorDefinition};
use super::groups::Expanded;
use super::table::Table;
use super::unknown::{self, Unresolved};
use crate::error::{ErrorKind, Result};
use crate::event::{Absent, Request};

impl Table {
    /// Expands the metric or the vendor's group `name`, with the ring and constants of `request`.
    pub fn metrics(&self, name: &str, request: &Request) -> Result<Expanded> {
        let expansion = || Expansion::new(self, &request.constants, request.ring);
        let is_member =
            |metric: &VendorDefinition| metric.groups.iter().any(|it| it.eq_ignore_ascii_case(name));
        let expand_vendors = |(name, metric)| (name, expansion().vendor_metric(name, metric));
        let attempts: Vec<_> = match (self.vendor_metrics().get(name), self.metrics.get(name)) {
            (Some(metric), _) => vec![expand_vendors(metric)],
            (None, Some((name, _))) => vec![(name, expansion().own_metric(&Group::default(), name))],
            (None, None) => {
                self.vendor_metrics().iter().filter(|(_, it)| is_member(it)).map(expand_vendors).collect()
            }
        };
        let mut expanded = Expanded::default();
        for (name, attempt) in attempts {
            match sort_out(name, attempt)? {
                Ok(metric) => expanded.metrics.push(metric),
                Err(absent) => expanded.absent.push(absent),
            }
        }
        match expanded.absent.first() {
            _ if !expanded.metrics.is_empty() => Ok(expanded),
            Some(absent) => Err(self.unavailable(name, &absent.reason)),
            None => Err(unknown::metric(self, name)),
        }
    }
}

/// Tells a metric that this CPU lacks from one whose table is wrong, which is an error.
pub(super) fn sort_out(
    name: &str,
    attempt: Attempt<ExpandedMetric>,
) -> Result<std::result::Result<ExpandedMetric, Absent>> {
    match attempt {
        Ok(metric) => Ok(Ok(metric)),
        Err(Unresolved::Absent(reason)) => Ok(Err(Absent::new(name, reason))),
        // The formula names an event of another processor.
        Err(Unresolved::Error(error)) if error.kind() == ErrorKind::Unavailable => {
            Ok(Err(Absent::new(name, error)))
        }
        Err(Unresolved::Error(error)) => Err(error.in_context(format_args!("metric {name}"))),
    }
}
