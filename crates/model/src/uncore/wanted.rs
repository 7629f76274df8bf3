//! Taking the events of other PMUs out of a request.

use super::spec::Spec;
use super::table::{Controllers, Portable};
use crate::error::Result;
use crate::event::Request;
use crate::events::syntax;
use crate::names::is_same_request;
use crate::processor::Identity;

/// The group that counts DRAM traffic.
pub const MEMORY: &str = "memory";

/// What a request asks of the PMUs outside the cores.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    /// The events that it names.
    pub events: Vec<WantedEvent>,
    /// If it names [`MEMORY`], the ways in which this processor may count that. The best is first.
    pub memory: Option<Vec<Controllers>>,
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
}

/// The part of `request` that is left to the cores of a processor, and the part for its other PMUs.
///
/// `may_widen` lets a portable name, such as `llc-misses` on AMD, stand for the whole machine's count.
pub fn split(identity: &Identity, request: &Request, may_widen: bool) -> Result<(Request, Wanted)> {
    let (mut portable, mut wanted) = (Portable::of(identity), Wanted::default());
    portable.events.retain(|_| may_widen);
    let mut core = Request { events: Vec::new(), groups: Vec::new(), ..request.clone() };
    for text in request.events.iter().flat_map(|list| syntax::split(list)) {
        match event(&portable, text).map_err(|error| error.in_context(format!("in the event `{text}`")))? {
            Some(_) if wanted.events.iter().any(|known| is_same_request(&known.name, text)) => {}
            Some(event) => wanted.events.push(event),
            None => core.events.push(text.into()),
        }
    }
    for group in request.groups.iter().flat_map(|list| list.split(',')).map(str::trim) {
        match group.eq_ignore_ascii_case(MEMORY) {
            true => wanted.memory = Some(portable.memory.clone()),
            false => core.groups.push(group.into()),
        }
    }
    Ok((if wanted.is_empty() { request.clone() } else { core }, wanted))
}

/// `None` if `text` is left to the cores.
fn event(portable: &Portable, text: &str) -> Result<Option<WantedEvent>> {
    let (label, spec) = match portable.events.iter().find(|event| is_same_request(&event.name, text)) {
        Some(event) => (&event.label[..], event.event.clone()),
        None if Spec::is_uncore(text) => (text, text.parse::<Spec>()?),
        None => return Ok(None),
    };
    let label = spec.terms.label.as_deref().unwrap_or(label).into();
    Ok(Some(WantedEvent { name: text.into(), label, spec }))
}
