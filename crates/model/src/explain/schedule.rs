//! Choosing the passes of the next round from what the earlier ones have shown.

use indexmap::IndexSet;

use super::nodes::{DEEPEST_LEVEL, Nodes};
use crate::error::{Error, Result};
use crate::event::{Counter, Event, Request};
use crate::events::VendorMetric;
use crate::names::{INSTRUCTIONS, find_named};
use crate::plan::{Core, passes_with, plan_with};
use crate::report::combine::add_new;
use crate::report::{Backend, CLOCKS, CYCLES, Region, Report};

/// A region gets passes of its own only if it takes this share of the cycles of the longest.
const LEAST_SHARE: f64 = 0.05;

/// Descends the tree of one kind of core, round by round.
pub struct Schedule {
    nodes: Nodes,
    /// The counters that something else uses.
    taken: Vec<Counter>,
    /// The level to which the whole tree is wanted. With `None`, only what is below a flagged node is.
    level: Option<u8>,
    /// The metrics whose events are in `passes`, and those that cannot be had.
    metrics: IndexSet<String>,
    /// The events of each pass that has been handed out.
    passes: Vec<Vec<String>>,
}

impl Schedule {
    /// Takes the ring, tables and constants of `request`. It is an error if `core` has no tree.
    pub fn new(core: &Core, request: &Request, level: Option<u8>) -> Result<Self> {
        if level.is_some_and(|level| !(1..=DEEPEST_LEVEL).contains(&level)) {
            return Err(
                Error::invalid("there is no such level").with_cure(format_args!("1 to {DEEPEST_LEVEL}"))
            );
        }
        let nodes = Nodes::of(&core.processor, request)?;
        Ok(Self { nodes, taken: core.taken.clone(), level, metrics: IndexSet::new(), passes: Vec::new() })
    }

    /// The passes to make next, each of which fits the counters. There are none once the tree is explored.
    ///
    /// `regions` have the counts of all earlier passes. With a level, the first round is the only one.
    pub fn next_round(&mut self, regions: &[Region]) -> Result<Vec<Request>> {
        loop {
            let wanted = self.wanted(regions)?;
            if wanted.is_empty() {
                return self.plan_size();
            }
            let mut passes = self.plan_metrics(wanted)?;
            if self.level.is_some() {
                passes.extend(self.plan_size()?);
            }
            // With no passes, the earlier counts already give these metrics, and they may flag further nodes.
            if !passes.is_empty() {
                return Ok(passes);
            }
        }
    }

    /// Gives `report`, which has the regions of all rounds, its tree and its formulas.
    pub fn describe(&self, report: &mut Report) -> Result<()> {
        let resolve = |event: &String| self.nodes.table.resolve(event, self.nodes.base.ring).ok();
        add_new(
            &mut report.notes,
            self.passes.iter().flatten().filter_map(resolve).flat_map(|event| event.notes),
        );
        self.nodes.describe(&self.metrics, &|_| false, self.level.is_some(), report)
    }

    pub(super) fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    /// The metrics to measure next.
    fn wanted(&self, regions: &[Region]) -> Result<IndexSet<String>> {
        let nodes = &self.nodes;
        let mut wanted = Vec::from_iter(nodes.down_to(self.level.unwrap_or(1)));
        if let Some(level) = self.level {
            wanted.extend(nodes.down_to(level).flat_map(|node| nodes.threshold_needs(node, level)));
        } else {
            let mut report = Report::new(Backend::Perf, nodes.base.ring);
            nodes.describe(&self.metrics, &|_| false, false, &mut report)?;
            for explanation in those_that_matter(regions).filter_map(|region| report.explanation(region)) {
                for (is_flagged, node) in
                    explanation.shares.iter().filter_map(|it| Some((it.is_flagged, nodes.set.get(it.name)?)))
                {
                    match is_flagged {
                        Some(true) => wanted.extend(nodes.set.children(&node.name)),
                        None => wanted.extend(nodes.threshold_needs(node, DEEPEST_LEVEL)),
                        Some(false) => {}
                    }
                }
            }
        }
        Ok(wanted
            .into_iter()
            .map(|metric| metric.name.clone())
            .filter(|name| !self.metrics.contains(name))
            .collect())
    }

    /// The passes for `wanted`. The next level is taken along if one pass holds both.
    fn plan_metrics(&mut self, mut wanted: IndexSet<String>) -> Result<Vec<Request>> {
        if self.level.is_none() && self.request_for(&wanted) != self.base() {
            let children = wanted.iter().flat_map(|name| self.nodes.set.children(name));
            let both = wanted.iter().cloned().chain(children.map(|child| child.name.clone())).collect();
            if self.fits(&self.request_for(&both)) {
                wanted = both;
            }
        }
        let passes = self.plan(&self.request_for(&wanted))?;
        self.metrics.extend(wanted);
        Ok(passes)
    }

    /// A pass for the cycles and instructions, if no other had room for them. Two results are compared by those.
    fn plan_size(&mut self) -> Result<Vec<Request>> {
        let lacks = |names: &&[&str]| !names.iter().any(|name| self.has_counted(name));
        let events =
            [CYCLES, &[INSTRUCTIONS]].into_iter().filter(lacks).map(|names| names[0].into()).collect();
        self.plan(&Request { events, ..self.base() })
    }

    /// What must still be counted for the metrics `names`.
    ///
    /// A metric that fits the counters gets a pass with all its events, even if earlier passes have some of them. For a
    /// larger one the counts come from several passes anyway, so the earlier counts serve.
    fn request_for(&self, names: &IndexSet<String>) -> Request {
        let mut request = self.base();
        let is_in =
            |metric: &VendorMetric, pass: &[String]| metric.events.iter().all(|event| has(pass, event));
        for metric in names.iter().filter_map(|name| self.nodes.set.get(name)) {
            if metric.absent.is_some() || self.passes.iter().any(|pass| is_in(metric, pass)) {
                continue;
            }
            if self.fits(&Request { events: metric.events.clone(), ..self.base() }) {
                request.metrics.push(metric.name.clone());
            } else {
                add_new(
                    &mut request.events,
                    metric.events.iter().filter(|it| !self.has_counted(it)).cloned(),
                );
            }
        }
        request
    }

    /// Splits `request` into passes that name only events. Each has the fixed events if there is room for them.
    fn plan(&mut self, request: &Request) -> Result<Vec<Request>> {
        if *request == self.base() {
            return Ok(Vec::new());
        }
        let (table, mut passes) = (&self.nodes.table, Vec::new());
        for pass in passes_with(table, request, &self.taken)? {
            let events = plan_with(table, &pass, &self.taken)?.selection.events.into_iter();
            let events = Vec::from_iter(events.filter(Event::is_hardware).map(|event| event.name));
            self.passes.push(events.clone());
            passes.push(Request { events, ..self.nodes.base.clone() });
        }
        Ok(passes)
    }

    fn base(&self) -> Request {
        Request { with_fixed: true, ..self.nodes.base.clone() }
    }

    fn fits(&self, request: &Request) -> bool {
        plan_with(&self.nodes.table, &Request { with_fixed: false, ..request.clone() }, &self.taken).is_ok()
    }

    fn has_counted(&self, event: &str) -> bool {
        self.passes.iter().any(|pass| has(pass, event))
    }
}

fn has(events: &[String], name: &str) -> bool {
    find_named(events, name, |&event| (event, "")).is_some()
}

/// The regions that take enough of the time to be worth an execution.
fn those_that_matter(regions: &[Region]) -> impl Iterator<Item = &Region> {
    let clock =
        CLOCKS.into_iter().find(|clock| regions.iter().any(|region| region.first_of(clock).is_some()));
    let length = move |region: &Region| {
        clock.and_then(|clock| region.first_of(clock)).map_or(0.0, |it| it.total as f64)
    };
    let longest = regions.iter().map(length).fold(0.0, f64::max);
    regions.iter().filter(move |region| length(region) >= LEAST_SHARE * longest)
}
