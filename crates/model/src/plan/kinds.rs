//! Splits a request into passes that fit every kind of core that the work may run on.

use std::cmp;

use super::passes::passes_with;
use crate::error::Result;
use crate::event::{Absent, Counter, Request};
use crate::events::Table;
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
