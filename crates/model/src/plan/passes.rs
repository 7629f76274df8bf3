//! Splits a request that is too large for the counters into the fewest that fit.
//!
//! This is bin packing. First fit gives an answer, and a search then looks for one with fewer
//! passes, until it meets a lower bound or has tried [`MOST_TRIALS`] placings.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::placing::{add_those_that_fit, collision, distinct, fits};
use super::solver::FreeCounters;
use crate::error::Result;
use crate::event::{Counter, Request};
use crate::events::syntax::Entry;
use crate::events::{Needs, Table, Wanted, WantedMetric, WantedSet};
use crate::processor::Processor;

const MOST_TRIALS: usize = 20_000;

/// Events that must run together: those of one formula or one pair of braces, or a single one.
type Unit = Vec<usize>;

/// Splits `request` into the fewest that each fit, leaving the counters in `taken` alone.
pub fn passes(processor: &Processor, request: &Request, taken: &[Counter]) -> Result<Vec<Request>> {
    passes_with(&*Table::shared(Some(processor), &request.tables)?, request, taken)
}

/// As [`passes`], with a table that is already loaded.
///
/// The events of a formula share a pass. Only a metric of `request.metrics` may be too large for that. Its
/// events are then spread over the passes, and no pass has the metric itself.
pub fn passes_with(table: &Table, request: &Request, taken: &[Counter]) -> Result<Vec<Request>> {
    let (mut wanted, free) = (table.wanted(request)?, FreeCounters::of(table, taken));
    let all: Vec<_> = (0..wanted.needs.len()).collect();
    if fits(&wanted, &all, &free) {
        return Ok(vec![request.clone()]);
    }
    if wanted.implied.len() == all.len() {
        // The default events are all that was asked for, so each that has a counter gets a pass.
        let has_no_counter = |event: &usize| !fits(&wanted, &[*event], &free);
        wanted.implied = all.into_iter().filter(has_no_counter).collect();
    }
    let units = units(&wanted, &free);
    if let Some(unit) = units.iter().find(|unit| !fits(&wanted, unit, &free)) {
        let cure = match wanted.sets.iter().any(|set| set.events == *unit) {
            true => "fewer events between the braces, since those must share a pass",
            false => "leave these out; events of one formula must share a pass",
        };
        return Err(collision(table, &wanted, unit, &free).with_cure(cure));
    }
    let mut packed = Packing { wanted: &wanted, free, units: &units, trials: 0 }.fewest();
    packed.iter_mut().for_each(|pass| pass.sort_unstable());
    packed.sort();
    let in_every_pass = in_every_pass(table, &mut wanted, request);
    for pass in &mut packed {
        add_those_that_fit(&wanted, pass, &in_every_pass, &free);
    }
    Ok(requests(&wanted, &packed, request))
}

/// The units of `wanted`, with those that are hardest to place first.
fn units(wanted: &Wanted, free: &FreeCounters) -> Vec<Unit> {
    let stays_whole = |metric: &&WantedMetric| metric.group.is_some() || fits(wanted, &metric.events, free);
    let mut units: Vec<Unit> =
        wanted.metrics.iter().filter(stays_whole).map(|metric| metric.events.clone()).collect();
    let holds = |set: &&WantedSet| !set.is_weak || fits(wanted, &set.events, free);
    units.extend(wanted.sets.iter().filter(holds).map(|set| set.events.clone()));
    let is_single = |event: &usize| {
        wanted.needs[*event].is_some()
            && !wanted.implied.contains(event)
            && !units.iter().any(|unit| unit.contains(event))
    };
    let singles: Vec<Unit> = (0..wanted.needs.len()).filter(is_single).map(|event| vec![event]).collect();
    units.extend(singles);
    units.sort_by_cached_key(|unit| {
        let needs = || unit.iter().filter_map(|&event| wanted.needs[event].as_ref());
        let freedom = needs().map(|needs| free.general_for(needs).count_ones()).min();
        let has_register = needs().any(|needs| needs.choices[0].extra.is_some());
        (Reverse(unit.len()), Reverse(has_register), freedom)
    });
    units
}

/// The events to add to each pass that has counters left, the most useful first. Instructions lead, since
/// they show whether the passes did the same work.
fn in_every_pass(table: &Table, wanted: &mut Wanted, request: &Request) -> Vec<usize> {
    let instructions = table.resolve("instructions", request.ring).ok().map(|resolved| wanted.add(resolved));
    let is_free = |event: &usize| wanted.needs[*event].as_ref().is_none_or(|needs| needs.fixed.is_some());
    let free = (0..wanted.needs.len())
        .filter(|event| wanted.needs[*event].is_none() || request.with_fixed && is_free(event));
    instructions.into_iter().chain(wanted.implied.iter().copied()).chain(free).collect()
}

/// One request for each pass. A formula goes to the first pass that has all its events.
fn requests(wanted: &Wanted, packed: &[Vec<usize>], request: &Request) -> Vec<Request> {
    let mut metrics: Vec<_> = wanted.metrics.iter().collect();
    let mut sets: Vec<_> = wanted.sets.iter().collect();
    let request_for = |pass: &Vec<usize>| {
        let names = |events: &[usize]| {
            Vec::from_iter(events.iter().map(|&event| wanted.selection.events[event].name.clone()))
        };
        // The braces are repeated, since another kind of core may split the pass further.
        let sets = sets.extract_if(.., |set| set.events.iter().all(|event| pass.contains(event)));
        let sets =
            sets.map(|set| Entry { events: names(&set.events), is_set: true, is_weak: set.is_weak }.text());
        let events = names(pass).into_iter().chain(sets).collect();
        let mut request =
            Request { events, groups: Vec::new(), metrics: Vec::new(), with_fixed: false, ..request.clone() };
        for metric in metrics.extract_if(.., |metric| metric.events.iter().all(|event| pass.contains(event)))
        {
            match &metric.group {
                Some(group) => request.groups.push(format!("{group}/{}", metric.name)),
                None => request.metrics.push(metric.name.clone()),
            }
        }
        request
    };
    packed.iter().map(request_for).collect()
}

struct Packing<'a> {
    wanted: &'a Wanted,
    free: FreeCounters,
    units: &'a [Unit],
    trials: usize,
}

impl Packing<'_> {
    fn fewest(mut self) -> Vec<Vec<usize>> {
        let mut best = self.first_fit();
        let least = self.lower_bound();
        while best.len() > least {
            let mut fewer = vec![Vec::new(); best.len() - 1];
            if !self.search(self.units, &mut fewer) {
                break;
            }
            best = fewer;
        }
        best
    }

    fn joined(&self, pass: &[usize], unit: &Unit) -> Option<Vec<usize>> {
        let joined: Vec<_> =
            pass.iter().chain(unit.iter().filter(|event| !pass.contains(event))).copied().collect();
        fits(self.wanted, &joined, &self.free).then_some(joined)
    }

    fn first_fit(&self) -> Vec<Vec<usize>> {
        let mut passes = vec![Vec::new()];
        for unit in self.units {
            match passes.iter().enumerate().find_map(|(index, pass)| Some((index, self.joined(pass, unit)?)))
            {
                Some((index, joined)) => passes[index] = joined,
                None => passes.push(unit.clone()),
            }
        }
        passes
    }

    fn search(&mut self, units: &[Unit], passes: &mut [Vec<usize>]) -> bool {
        let Some((unit, rest)) = units.split_first() else { return true };
        // Empty passes are alike, so only the first is tried.
        let open = passes.iter().position(Vec::is_empty).map_or(passes.len(), |first| first + 1);
        for index in 0..open {
            self.trials += 1;
            if self.trials > MOST_TRIALS {
                return false;
            }
            if let Some(joined) = self.joined(&passes[index], unit) {
                let before = std::mem::replace(&mut passes[index], joined);
                if self.search(rest, passes) {
                    return true;
                }
                passes[index] = before;
            }
        }
        false
    }

    /// A lower bound on the passes: `k` events that can use only the same `n` counters need `k / n` of them.
    fn lower_bound(&self) -> usize {
        let events: BTreeSet<_> = self.units.iter().flatten().copied().collect();
        let (counted, _) = distinct(self.wanted, &Vec::from_iter(events));
        let general = counted.iter().filter(|needs| self.free.fixed_for(needs).is_none());
        let (alone, shared): (Vec<&Needs>, Vec<_>) = general.partition(|needs| needs.alone);
        let masks: Vec<_> = shared.iter().map(|needs| self.free.general_for(needs)).collect();
        let passes_for = |&set: &u32| {
            masks.iter().filter(|&mask| mask & !set == 0).count().div_ceil(set.count_ones().max(1) as usize)
        };
        (alone.len() + BTreeSet::from_iter(&masks).into_iter().map(passes_for).max().unwrap_or(0)).max(1)
    }
}
