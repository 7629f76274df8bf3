//! The doubts about one figure of the uncore, for a program that reads figures by name.

use super::combine::add_new;
use super::model::{Region, Report};
use crate::event::Absent;
use crate::formula::Formula;
use crate::reason::{Code, Reason, joined};

impl Report {
    /// The marks of the count `name`, or those of the counts that the metric `name` is derived from.
    pub fn uncore_marks(&self, region: &Region, name: &str) -> Vec<Reason> {
        let mut marks = Vec::new();
        for value in self.with_operands(name).filter_map(|name| region.value(name)) {
            // The verdict tells of the cores' estimates only.
            let estimate = (value.estimated && value.sharing.is_some()).then(|| {
                Code::Multiplexed.because("an estimate: events took turns at the uncore's counters")
            });
            add_new(&mut marks, value.marks().iter().cloned().chain(estimate));
        }
        marks
    }

    /// Why `name` is absent. A metric that lacks a count has the reason of that count.
    pub fn first_absence(&self, region: &Region, name: &str) -> Option<Reason> {
        let absent = self.absent(region);
        Some(self.with_operands(name).find_map(|name| Absent::find(&absent, name))?.reason.clone())
    }

    /// Why the count or metric `name` is absent, or else its marks.
    pub fn uncore_caveat(&self, region: &Region, name: &str) -> Option<String> {
        let marks = || Some(joined(&self.uncore_marks(region, name))).filter(|marks| !marks.is_empty());
        self.first_absence(region, name).map(String::from).or_else(marks)
    }

    /// The counts that the metric `name` needs, if it is one, and then `name`.
    fn with_operands<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        Formula::find(&self.formulas, name).into_iter().flat_map(|it| it.expression.names()).chain([name])
    }
}
