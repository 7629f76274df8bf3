//! The events that were asked for, and which of them this user may count.

use rawpmc_linux::options::Options;
use rawpmc_linux::perf::Choice;
use rawpmc_linux::source::{Column, PerfSet, Source};
use rawpmc_linux::topology::Topology;
use rawpmc_model::events::syntax;
use rawpmc_model::names::is_same_request;
use rawpmc_model::{Absent, Error, Ring, Selection, Software};

/// TLPC-sensor's keys, and the event behind each.
const DEFAULT_EVENTS: [(&str, &str); 3] =
    [("INSTRUCTIONS_RETIRED", "instructions"), ("LLC_MISSES", "llc-misses"), ("CYCLES", "cycles")];
const DURATION: &str = "duration";

/// What the command line asks for.
pub(crate) struct Wanted<'a> {
    pub events: &'a [String],
    pub groups: &'a [String],
    /// `None` takes both modes if this user may count them, and else user mode.
    pub ring: Option<Ring>,
}

/// One key of a TLPC report.
pub(super) struct Key {
    pub name: String,
    /// The index of the event's column, or why it has none.
    pub column: Result<usize, String>,
}

impl Wanted<'_> {
    /// The events that this process could open on itself, their columns, and the keys of all that were asked for.
    pub(super) fn resolve(&self) -> Result<(Choice, Vec<Column>, Vec<Key>), Error> {
        let events: Vec<_> = self.events.iter().flat_map(|list| syntax::events(list)).collect();
        let events: Vec<_> = events.iter().map(String::as_str).collect();
        let groups: Vec<_> = self.groups.iter().flat_map(|list| syntax::split(list)).collect();
        let is_default = events.is_empty() && groups.is_empty();
        let clock = Software::TaskClock.name();

        let ring = self.ring.unwrap_or_else(PerfSet::widest_ring);
        let mut choice = if is_default { default_events(ring)? } else { named(&events, &groups, ring)? };
        if find(&choice.selection, clock).is_err() {
            choice.selection.events.push(Software::TaskClock.event());
        }
        // What the kernel refuses now is absent. What it refuses for a client later is an error.
        choice.insists = false;
        let trial = PerfSet::open_on_this_thread(&choice)?;
        (choice.selection, choice.insists) = (trial.selection.clone(), true);
        choice.selection.notes.extend(trial.shortfall().map(String::from));
        let key =
            |(name, event): (&str, &str)| Key { name: name.into(), column: find(&choice.selection, event) };
        let mut keys: Vec<_> = match is_default {
            true => DEFAULT_EVENTS.map(key).into(),
            false => {
                key_names(&events, &choice.selection).into_iter().map(|name| key((name, name))).collect()
            }
        };
        keys.push(key((DURATION, clock)));
        Ok((choice, trial.columns(), keys))
    }
}

/// The events that were `named`, in their order, and then those that the groups brought.
fn key_names<'a>(named: &[&'a str], selection: &'a Selection) -> Vec<&'a str> {
    let counted = selection.events.iter().map(|event| &event.name[..]);
    let others = counted.chain(selection.absent.iter().map(|absent| &absent.name[..]));
    let mut keys: Vec<&str> = Vec::new();
    for name in named.iter().copied().chain(others.filter(|&name| name != Software::TaskClock.name())) {
        if !keys.iter().any(|key| is_same_request(key, name)) {
            keys.push(name);
        }
    }
    keys
}

/// The index of the event that `name` stands for, or why it has none.
fn find(selection: &Selection, name: &str) -> Result<usize, String> {
    selection.position(name).ok_or_else(|| {
        let absent = Absent::find(&selection.absent, name);
        absent.map_or_else(|| "it cannot be counted here".into(), |absent| absent.reason.to_string())
    })
}

/// TLPC-sensor's events are among the library's defaults, which need no table to be loaded.
fn default_events(ring: Ring) -> Result<Choice, Error> {
    let mut choice = for_every_cpu(&Options { ring: Some(ring), ..Options::default() })?;
    let is_wanted = |name: &str| DEFAULT_EVENTS.iter().any(|&(_, event)| event == name);
    choice.selection.events.retain(|event| is_wanted(&event.name));
    choice.selection.absent.retain(|absent| is_wanted(&absent.name));
    choice.selection.formulas.clear();
    Ok(choice)
}

fn named(events: &[&str], groups: &[&str], ring: Ring) -> Result<Choice, Error> {
    let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
    let (events, groups) = (owned(events), owned(groups));
    for_every_cpu(&Options { events, groups, ring: Some(ring), lenient: true, ..Options::with_tables() })
}

/// A client may run on any kind of core, wherever the sensor does.
fn for_every_cpu(options: &Options) -> Result<Choice, Error> {
    let cpus = Topology::HERE.places().iter().map(|place| place.cpu).collect();
    Choice::new(options, &cpus)
}
