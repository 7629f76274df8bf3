//! The ceilings with the regions under them: all that the outputs show.

use rawpmc_model::Reason;
use rawpmc_model::report::{Region, Report};

use super::ceilings::Ceilings;
use super::command::Plan;
use super::finding::Finding;
use super::point::{Reader, is_total};
use super::roof::Precision;

/// A command that keeps less than this share of its CPUs busy cannot come near their roofs.
const IDLE: f64 = 0.6;

pub(crate) struct Roofline {
    pub(super) ceilings: Ceilings,
    /// The precision that the user has named.
    pub(super) precision: Option<Precision>,
    pub(super) report: Option<Report>,
    /// The whole command, and then its regions.
    pub(super) regions: Vec<Placed>,
    pub(super) notes: Vec<String>,
}

pub(super) struct Placed {
    pub(super) name: String,
    /// What stands for it on the chart. Only the regions that take longest get one.
    pub(super) letter: Option<char>,
    pub(super) finding: Result<Finding, Reason>,
}

impl Roofline {
    pub(crate) fn new(ceilings: Ceilings, precision: Option<Precision>) -> Self {
        Self { ceilings, precision, report: None, regions: Vec::new(), notes: Vec::new() }
    }

    /// Places the regions of one run of a command, which kept `busy` CPUs busy on average.
    pub(crate) fn place(&mut self, report: Report, plan: &Plan, busy: Option<f64>) {
        let reader = Reader { report: &report, cpus: plan.cpus.len(), precision: self.precision };
        let placed = |region: &Region| Placed {
            name: name_of(region),
            letter: None,
            finding: reader.point(region).and_then(|point| Finding::new(point, &self.ceilings)),
        };
        self.regions = report.regions.iter().filter(|region| region.thread().is_none()).map(placed).collect();
        self.give_letters();
        if let Some(busy) = busy.filter(|&busy| plan.cpus.len() > 1 && busy < IDLE * plan.cpus.len() as f64) {
            self.notes.push(format!(
                "the roofs are those of {} CPUs, and the command kept {busy:.1} busy on average; \
                 try: taskset -c CPUS rawpmc roofline, with a CPU for each thread",
                plan.cpus.len()
            ));
        }
        self.notes.extend(plan.notes.iter().chain(&report.notes).cloned());
        self.report = Some(report);
    }

    fn give_letters(&mut self) {
        let time = |placed: &Placed| placed.finding.as_ref().map_or(0.0, |finding| finding.point.nanoseconds);
        let mut longest =
            Vec::from_iter((0..self.regions.len()).filter(|&at| self.regions[at].finding.is_ok()));
        longest.sort_by(|&one, &other| time(&self.regions[other]).total_cmp(&time(&self.regions[one])));
        longest.truncate(('A'..='Z').count());
        longest.sort_unstable();
        longest.into_iter().zip('A'..='Z').for_each(|(at, letter)| self.regions[at].letter = Some(letter));
    }

    pub(super) fn findings(&self) -> impl Iterator<Item = (&Placed, &Finding)> + Clone {
        self.regions.iter().filter_map(|placed| Some((placed, placed.finding.as_ref().ok()?)))
    }
}

/// Its title, without the whole command before it.
fn name_of(region: &Region) -> String {
    let around = &region.parents[usize::from(!is_total(region))..];
    [around, std::slice::from_ref(&region.name)].concat().join(" > ")
}
