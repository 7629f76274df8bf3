//! Taking the events of other PMUs out of a request.

use std::convert::Infallible;

use super::spec::Spec;
use super::table::{Controllers, Portable};
use super::vendor::VendorList;
use crate::error::{Error, Result};
use crate::event::Request;
use crate::events::{likwid, syntax};
use crate::expr::as_operand;
use crate::formula::Formula;
use crate::names::{UNCORE_TIME, is_same_request};
use crate::processor::Identity;

/// The group that counts DRAM traffic.
pub const MEMORY: &str = "memory";
/// In a vendor's formula, the number of sockets.
const SOCKETS: &str = "#sockets";
/// Before an event in a vendor's formula, the number of boxes that count it in each socket.
const BOXES_OF: &str = "#boxes ";

/// What a request asks of the PMUs outside the cores.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    /// The events that it names.
    pub events: Vec<WantedEvent>,
    /// If it names [`MEMORY`], the ways in which this processor may count that. The best is first.
    pub memory: Option<Vec<Controllers>>,
    /// The vendor's metrics that it names. Their events are among `events`.
    metrics: Vec<Formula>,
}

/// An event whose boxes are added up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WantedEvent {
    /// The name as the user gave it.
    pub name: String,
    /// The name for people.
    pub label: String,
    /// What is counted.
    pub spec: Spec,
}

impl Wanted {
    /// Whether the request is for the cores alone.
    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && self.memory.is_none()
    }

    /// The vendor's metrics, on a machine with this many sockets. `boxes` says how many a PMU has.
    pub fn formulas(&self, sockets: usize, boxes: impl Fn(&str) -> usize) -> Vec<Formula> {
        let settle = |name: &str| {
            let counted = name.strip_prefix(BOXES_OF).and_then(|event| self.find(event));
            Ok::<_, Infallible>(match counted {
                Some(event) => boxes(&event.spec.pmu).to_string(),
                None if name == SOCKETS => sockets.to_string(),
                None => as_operand(name),
            })
        };
        let settled = |formula: &Formula| {
            let Ok(text) = formula.expression.substitute(settle);
            Formula { expression: text.into(), ..formula.clone() }
        };
        self.metrics.iter().map(settled).collect()
    }

    fn find(&self, name: &str) -> Option<&WantedEvent> {
        self.events.iter().find(|known| is_same_request(&known.name, name))
    }

    /// Adds the event `text`, unless it is one for the cores. It says which.
    fn add_event(&mut self, text: &str, portable: &Portable, vendor: &VendorList) -> Result<bool> {
        let (label, spec) = match portable.events.iter().find(|event| is_same_request(&event.name, text)) {
            Some(event) => (&event.label[..], event.event.clone()),
            None if Spec::is_uncore(text) => {
                let spec =
                    text.parse().map_err(|it: Error| it.in_context(format!("in the event `{text}`")))?;
                (text, vendor.written_out(spec))
            }
            None => match vendor.event(text) {
                Some(spec) => (text, spec),
                None => return Ok(false),
            },
        };
        if self.find(text).is_none() {
            let label = spec.terms.label.as_deref().unwrap_or(label).into();
            self.events.push(WantedEvent { name: text.into(), label, spec });
        }
        Ok(true)
    }
}

/// The part of `request` that is left to the cores of a processor, and the part for its other PMUs.
///
/// `may_widen` lets a portable name, such as `llc-misses` on AMD, stand for the whole machine's count.
pub fn split(identity: &Identity, request: &Request, may_widen: bool) -> Result<(Request, Wanted)> {
    let (mut portable, vendor, mut wanted) =
        (Portable::of(identity), VendorList::of(identity), Wanted::default());
    portable.events.retain(|_| may_widen);
    let mut core = Request { events: Vec::new(), groups: Vec::new(), metrics: Vec::new(), ..request.clone() };
    for text in request.events.iter().flat_map(|list| syntax::split(list)) {
        let mut entry = syntax::Entry::parse(text)?;
        for event in std::mem::take(&mut entry.events) {
            if !wanted.add_event(&event, &portable, &vendor)? {
                entry.events.push(event);
            }
        }
        core.events.extend((!entry.events.is_empty()).then(|| entry.text()));
    }
    for group in entries(&request.groups) {
        if is_memory(group) {
            wanted.memory = Some(portable.memory.clone());
        }
        // LIKWID's MEM_DP has figures of the cores too.
        if !is_memory(group) || likwid::core_group(group).is_some() {
            core.groups.push(group.into());
        }
    }
    // The group brings AMD's `llc-misses` and `llc-references`, which need the same privilege.
    for event in portable.events.iter().filter(|_| entries(&request.groups).any(is_memory)) {
        wanted.add_event(&event.name, &portable, &vendor)?;
    }
    for metric in vendor.metrics(|name| entries(&request.metrics).any(|it| it.eq_ignore_ascii_case(name))) {
        for name in metric.expression.names().filter(|name| ![SOCKETS, UNCORE_TIME].contains(name)) {
            wanted.add_event(name.strip_prefix(BOXES_OF).unwrap_or(name), &portable, &vendor)?;
        }
        wanted.metrics.push(metric);
    }
    let is_left = |name: &&str| Formula::find(&wanted.metrics, name).is_none();
    core.metrics = entries(&request.metrics).filter(is_left).map(String::from).collect();
    Ok((if wanted.is_empty() { request.clone() } else { core }, wanted))
}

fn is_memory(group: &str) -> bool {
    group.eq_ignore_ascii_case(MEMORY) || likwid::has_memory(group)
}

fn entries(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|entry| !entry.is_empty())
}
