//! From a request to the events and formulas that it stands for.

use glob::{MatchOptions, Pattern};

use super::expansion::ExpandedMetric;
use super::kernel::{self, tracepoint_pattern};
use super::needs::Needs;
use super::resolve::{Resolved, name_is_taken};
use super::syntax::{self, Entry};
use super::table::Table;
use super::unknown::Unresolved;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Absent, Event, Request, Ring, Selection};
use crate::events::builtin::DEFAULT_EVENTS;
use crate::names::{answers_to, find_named, is_perfs_spelling};
use crate::processor::Processor;

/// The default events that `with_fixed` puts first.
const FIXED_EVENTS: usize = 3;
const MOST_EVENTS: usize = 4096;

/// Resolves `request`, whether or not its events fit the counters together. With no processor, as
/// where there is no PMU, only software events resolve.
pub fn select(processor: Option<&Processor>, request: &Request) -> Result<Selection> {
    Ok(Table::shared(processor, &request.tables)?.wanted(request)?.selection)
}

/// As [`select`], but an entry of `request` that this machine cannot count is absent, not an error.
pub fn select_countable(processor: Option<&Processor>, request: &Request) -> Result<Selection> {
    let table = Table::shared(processor, &request.tables)?;
    let select = |request: &Request| table.wanted(request).map(|wanted| wanted.selection);
    if let Ok(all) = select(request) {
        return Ok(all);
    }
    let nothing = Request { events: Vec::new(), groups: Vec::new(), metrics: Vec::new(), ..request.clone() };
    let (mut countable, mut absent) = (request.clone(), Vec::new());
    let lists: [fn(&mut Request) -> &mut Vec<String>; 3] =
        [|it| &mut it.events, |it| &mut it.groups, |it| &mut it.metrics];
    for list in lists {
        list(&mut countable).retain(|name| {
            let mut alone = nothing.clone();
            list(&mut alone).push(name.clone());
            let refusal = select(&alone).err().filter(|error| error.kind() == ErrorKind::Unavailable);
            refusal.map(|error| absent.push(Absent::new(name, error))).is_none()
        });
    }
    let mut selection = if countable == nothing { Selection::default() } else { select(&countable)? };
    selection.absent.extend(absent);
    Ok(selection)
}

/// A [`Selection`], with what planning needs to know of it.
#[derive(Debug, Default)]
pub(crate) struct Wanted {
    pub(crate) selection: Selection,
    /// One for each event; `None` for a software event.
    pub(crate) needs: Vec<Option<Needs>>,
    /// The events that nobody named, and that are dropped if others need their counters.
    pub(crate) implied: Vec<usize>,
    /// One for each formula.
    pub(crate) metrics: Vec<WantedMetric>,
    /// The events of each pair of braces.
    pub(crate) sets: Vec<WantedSet>,
}

/// Events that are to share a pass.
#[derive(Debug)]
pub(crate) struct WantedSet {
    pub(crate) events: Vec<usize>,
    /// Whether they may be split where they do not fit together.
    pub(crate) is_weak: bool,
}

/// A formula of a selection, and how to ask for it alone.
#[derive(Debug)]
pub(crate) struct WantedMetric {
    pub(crate) name: String,
    /// The group that it came with. `None` if it was asked for as a metric.
    pub(crate) group: Option<String>,
    pub(crate) events: Vec<usize>,
}

/// The entries of comma-separated lists of names.
fn names_in(lists: &[String]) -> Vec<&str> {
    lists.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty()).collect()
}

impl Table {
    pub(crate) fn wanted(&self, request: &Request) -> Result<Wanted> {
        let events = request.events.iter().flat_map(|list| syntax::split(list)).map(Entry::parse);
        let events = events.collect::<Result<Vec<_>>>()?;
        let (groups, metrics) = (names_in(&request.groups), names_in(&request.metrics));
        let entries =
            events.iter().map(|entry| entry.events.len()).sum::<usize>() + groups.len() + metrics.len();
        if entries > MOST_EVENTS {
            return Err(Error::invalid(format!("more than {MOST_EVENTS} events were asked for")));
        }
        let mut wanted = Wanted::default();
        wanted.selection.notes.clone_from(&self.notes);
        let (fixed, others) = DEFAULT_EVENTS.split_at(FIXED_EVENTS);
        let fixed = fixed.iter().filter(|_| request.with_fixed);
        for &name in fixed.chain(others.iter().filter(|_| entries == 0)) {
            match self.try_resolve(name, request.ring) {
                Ok(resolved) => wanted.imply(resolved),
                Err(Unresolved::Absent(reason)) => wanted.selection.absent.push(Absent::new(name, reason)),
                Err(Unresolved::Error(error)) => return Err(error),
            }
        }
        for entry in events {
            let mut members = Vec::new();
            for text in &entry.events {
                members.extend(self.add_listed(&mut wanted, text, request)?);
            }
            members.sort_unstable();
            members.dedup();
            wanted.sets.extend(entry.is_set.then_some(WantedSet { events: members, is_weak: entry.is_weak }));
        }
        for text in groups {
            let group = self.group(text, request)?;
            group.events.into_iter().for_each(|event| _ = wanted.require(event));
            group
                .metrics
                .into_iter()
                .try_for_each(|metric| wanted.add_metric(text.split('/').next(), metric))?;
            group.notes.into_iter().for_each(|note| wanted.note(note));
        }
        for name in metrics {
            let mut expanded = self.metrics(name, request)?;
            expanded.metrics.into_iter().try_for_each(|metric| wanted.add_metric(None, metric))?;
            expanded.absent.retain(|absent| !wanted.selection.absent.contains(absent));
            wanted.selection.absent.extend(expanded.absent);
        }
        wanted.check_spellings()?;
        wanted.check_labels()?;
        Ok(wanted)
    }

    /// Adds what `text` stands for in a list of events, and gives the events that it needs.
    fn add_listed(&self, wanted: &mut Wanted, text: &str, request: &Request) -> Result<Vec<usize>> {
        if let Some(name) = self.topdown_count(text, request.ring)? {
            let mut events = Vec::new();
            for metric in self.metrics(&name, request)?.metrics {
                events.extend(metric.events.iter().map(|event| wanted.require(event.clone())));
                wanted.add_metric(None, metric)?;
            }
            return Ok(events);
        }
        let require = |text: &String| Ok(wanted.require(self.resolve(text, request.ring)?));
        self.matching(text)?.iter().map(require).collect()
    }

    /// The metric for one of Linux's `topdown-*` events. Those are scaled, or read from `PERF_METRICS`, so here
    /// they are formulas over plain events.
    fn topdown_count(&self, text: &str, ring: Ring) -> Result<Option<String>> {
        let Some(spec) = text.contains("topdown-").then(|| syntax::parse(text).ok()).flatten() else {
            return Ok(None);
        };
        let is_here = spec.kind.is_none() || spec.kind == self.processor.identity.kind;
        let is_metric =
            |name: &&String| self.metrics.get(name).is_some() || self.vendor_metrics().get(name).is_some();
        let Some(name) = spec.name.as_ref().filter(is_metric).filter(|_| is_here) else { return Ok(None) };
        if spec.is_modified() || spec.ring.is_some_and(|own| own != ring) {
            return Err(Error::invalid(format!(
                "`{text}` is computed from events here, and takes no suffix"
            ))
            .with_cure(format!("{name}, and --ring for its ring")));
        }
        Ok(Some(name.clone()))
    }

    /// The events that `text` matches if its name has wildcards, each with its suffixes. Otherwise `text` itself.
    fn matching(&self, text: &str) -> Result<Vec<String>> {
        let (name, suffixes) = text.split_at(text.find([':', '/']).unwrap_or(text.len()));
        let is_pattern = name.contains(['*', '?']) && tracepoint_pattern(text).is_none();
        let Some(pattern) = Pattern::new(name).ok().filter(|_| is_pattern && !suffixes.starts_with('/'))
        else {
            return Ok(vec![text.into()]);
        };
        let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
        let listed = self.events().chain(self.generic_events()).filter(|(_, event)| !event.deprecated);
        let names = listed.map(|(name, _)| name.to_owned()).chain(kernel::named().map(|event| event.name));
        let names =
            names.filter(|name| pattern.matches_with(name, any_case) && self.availability(name).is_ok());
        match Vec::from_iter(names.map(|name| name + suffixes)) {
            found if found.is_empty() => {
                Err(Error::unavailable(format!("`{name}` matches no event that can be counted here"))
                    .with_cure("`rawpmc list` shows what can"))
            }
            found => Ok(found),
        }
    }
}

impl Wanted {
    /// The index of `resolved`, which is added unless its name is there already.
    pub(crate) fn add(&mut self, resolved: Resolved) -> usize {
        let Event { name, source, .. } = &resolved.event;
        let is_it = |known: &Event| known.is_called(name) && known.source == *source;
        self.selection.events.iter().position(is_it).unwrap_or_else(|| {
            self.selection.events.push(resolved.event);
            self.needs.push(resolved.needs);
            self.needs.len() - 1
        })
    }

    /// Adds a default event. Its errata are not noted, since they would then be in every report.
    fn imply(&mut self, resolved: Resolved) {
        let index = self.add(resolved);
        self.implied.push(index);
    }

    fn require(&mut self, mut resolved: Resolved) -> usize {
        resolved.notes.drain(..).for_each(|note| self.note(note));
        let index = self.add(resolved);
        self.implied.retain(|&implied| implied != index);
        index
    }

    /// Refuses `LLC-misses` beside `llc-misses`. Results ignore letter case, so they could not hold both.
    fn check_spellings(&self) -> Result<()> {
        let names = || self.selection.events.iter().map(|event| &event.name);
        for perfs in names().filter(|name| is_perfs_spelling(name)) {
            if let Some(ours) = names().find(|name| answers_to(name, perfs) && *name != perfs) {
                let respelt = perfs.replacen("-load", "", 1).replacen("-misses", "-read-misses", 1);
                return Err(Error::invalid(format!(
                    "perf's `{perfs}` and the portable `{ours}` are different events, with names too alike"
                ))
                .with_cure(format!("`{respelt}`, which is perf's too")));
            }
        }
        Ok(())
    }

    /// Refuses a `name=` that is also another event's name or label, since counts are looked up by it.
    fn check_labels(&self) -> Result<()> {
        let events = &self.selection.events;
        for event in events.iter().filter(|it| syntax::parse(&it.name).is_ok_and(|spec| spec.label.is_some()))
        {
            let others =
                events.iter().filter(|other| (other.source, other.ring) != (event.source, event.ring));
            if find_named(others, &event.label, |&other| (&other.name, &other.label)).is_some() {
                return Err(name_is_taken(&event.name, &event.label));
            }
        }
        Ok(())
    }

    fn note(&mut self, note: String) {
        if !self.selection.notes.iter().any(|known| known.eq_ignore_ascii_case(&note)) {
            self.selection.notes.push(note);
        }
    }

    fn add_metric(&mut self, group: Option<&str>, metric: ExpandedMetric) -> Result<()> {
        let ExpandedMetric { mut formula, events, assumptions, .. } = metric;
        assumptions.iter().for_each(|it| self.note(format!("where a metric rests on a default, {it}")));
        let events = events.into_iter().map(|event| self.require(event)).collect();
        // The user may have given one of its events in another letter case.
        let respell = |name: &str| {
            find_named(&self.selection.events, name, |&event| (&event.name, ""))
                .map_or(name, |event| &event.name)
                .into()
        };
        formula.expression = formula.expression.renamed(respell);
        match self.selection.formulas.iter().find(|known| known.name == formula.name) {
            Some(known) if *known == formula => {}
            Some(_) => {
                let later = group.unwrap_or("-M");
                let cause = format!("{later} and an earlier group compute {} differently", formula.name);
                return Err(Error::invalid(cause).with_cure("ask for one of them at a time"));
            }
            None => {
                self.metrics.push(WantedMetric {
                    name: formula.name.clone(),
                    group: group.map(String::from),
                    events,
                });
                self.selection.formulas.push(formula);
            }
        }
        Ok(())
    }
}
