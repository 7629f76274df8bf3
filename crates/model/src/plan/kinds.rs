//! Splits a request into passes that fit every kind of core that the work may run on.

use std::cmp;
use std::collections::BTreeSet;

use super::passes::passes_with;
use crate::error::{ErrorKind, Result};
use crate::event::{Absent, Counter, Request, Selection};
use crate::events::Table;
use crate::events::syntax::Entry;
use crate::formula::Formula;
use crate::names::is_same_request;
use crate::processor::Processor;

/// A kind of core that the work may run on.
pub struct Core {
    /// Its model and counters.
    pub processor: Processor,
    /// The counters that something else uses.
    pub taken: Vec<Counter>,
}

/// The fewest passes of `request` that each fit all of `cores`. `absent` are the default events that some
/// of the cores lack.
pub fn passes_for_all(cores: &[Core], request: &Request, absent: &[Absent]) -> Result<Vec<Request>> {
    let mut kinds: Vec<&Core> = Vec::new();
    for core in cores {
        if kinds.iter().all(|kind| kind.processor != core.processor) {
            kinds.push(core);
        }
    }
    // Which kind is the hardest to fit depends on the events, so each has a turn at going first.
    let mut fewest = split_in_order(&kinds, request, absent)?;
    for _ in 1..kinds.len() {
        kinds.rotate_left(1);
        fewest = cmp::min_by_key(fewest, split_in_order(&kinds, request, absent)?, Vec::len);
    }
    Ok(fewest)
}

/// As [`passes_for_all`], but a group's formula that is too large for one pass is spread over several. `whole` is what
/// `request` stands for on all of `cores`. The passes may lack its formulas.
pub fn passes_spreading_formulas(
    cores: &[Core],
    request: &Request,
    whole: &Selection,
) -> Result<Vec<Request>> {
    match passes_for_all(cores, request, &whole.absent) {
        Err(error) if error.kind() == ErrorKind::Unavailable && !whole.formulas.is_empty() => {
            passes_for_all(cores, &with_weak_formulas(request, whole), &whole.absent)
        }
        passes => passes,
    }
}

/// `request` as plain events. Those of a formula share a pass if they fit one, and may be split if they do not.
fn with_weak_formulas(request: &Request, whole: &Selection) -> Request {
    let weak_set = |formula: &Formula| {
        let positions =
            BTreeSet::from_iter(formula.expression.names().filter_map(|name| whole.position(name)));
        let counted = positions.into_iter().map(|at| &whole.events[at]).filter(|event| event.is_hardware());
        Entry { events: counted.map(|event| event.name.clone()).collect(), is_set: true, is_weak: true }
            .text()
    };
    let singles = whole.events.iter().map(|event| event.name.clone());
    let sets = whole.formulas.iter().map(weak_set).filter(|set| !set.is_empty());
    // The user's lists come along for their braces.
    let events = singles.chain(sets).chain(request.events.clone()).collect();
    Request { events, groups: Vec::new(), metrics: Vec::new(), ..request.clone() }
}

/// Each core in turn splits those passes further that do not fit it.
fn split_in_order(cores: &[&Core], request: &Request, absent: &[Absent]) -> Result<Vec<Request>> {
    let mut all = vec![request.clone()];
    for core in cores {
        let table = Table::shared(Some(&core.processor), &request.tables)?;
        let split = all.iter().map(|pass| passes_with(&table, pass, &core.taken));
        all = split.collect::<Result<Vec<_>>>()?.concat();
        for pass in &mut all {
            pass.events.retain(|name| !absent.iter().any(|absent| is_same_request(&absent.name, name)));
        }
    }
    Ok(all)
}
