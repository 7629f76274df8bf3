//! Making one region of several: of threads, processes and files, of repeated runs, or of passes.

mod passes;
mod pool;
mod runs;
mod shared;
mod sum;

use indexmap::IndexMap;

pub use self::pool::deviations_between_bounds;
pub use self::runs::known_runs;
pub use self::shared::add_uncore_of_thread;
pub use self::sum::{checked_sum, common, unlike};
use super::model::{Region, Scope};
use crate::error::Result;

/// What the parts of a combination are to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    /// They may have run at the same time. Counts add up, and energy only between hosts.
    Concurrent,
    /// They are runs of one program, one after another. Counts and energy add up, and power is averaged.
    Repeated,
    /// They did the same work, and counted different events. The number is that of all passes, including
    /// any that lack the region.
    Passes(usize),
}

/// One of the regions that are combined.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    /// What the output calls its origin: `rank 2`.
    pub source: &'a str,
    /// The machine that it ran on.
    pub host: Option<&'a str>,
    /// Its figures.
    pub region: &'a Region,
}

impl<'a> Part<'a> {
    /// A part whose host is not known.
    pub fn new(source: &'a str, region: &'a Region) -> Self {
        Self { source, host: None, region }
    }
}

/// `parts`, of which there is at least one, as one region. It fails only if a sum overflows.
pub fn combine(parts: &[Part<'_>], how: Combine) -> Result<Region> {
    match how {
        Combine::Concurrent => sum::add_up(parts),
        Combine::Repeated => runs::add_runs(parts),
        Combine::Passes(count) => {
            Ok(passes::join(&Vec::from_iter(parts.iter().map(|part| part.region)), count))
        }
    }
}

/// The calls of all threads, each counted once. `rows` are all that one report has of one region.
pub fn all_threads(rows: &[&Region]) -> Result<Region> {
    let is_part = |row: &Region| matches!(row.scope, Scope::Thread(_));
    let has_only_parts = rows.iter().all(|row| is_part(row));
    let counted = rows.iter().filter(|row| has_only_parts || !is_part(row));
    let parts = Vec::from_iter(counted.map(|row| Part::new("a thread", row)));
    let sum = if let [only] = parts[..] { only.region.clone() } else { sum::add_up(&parts)? };
    Ok(Region { scope: if sum.scope == Scope::Process { Scope::Process } else { Scope::Whole }, ..sum })
}

/// Groups the regions of `lists` that have the same name, parents and thread. Each region comes with the
/// index of its list.
pub fn grouped<'a>(
    lists: impl IntoIterator<Item = &'a Vec<Region>>,
) -> impl Iterator<Item = Vec<(usize, &'a Region)>> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    for (index, list) in lists.into_iter().enumerate() {
        for region in list {
            groups.entry((&region.parents, &region.name, region.thread())).or_default().push((index, region));
        }
    }
    groups.into_values()
}

/// Appends those of `items` that `known` does not have yet.
pub fn add_new<T: PartialEq>(known: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !known.contains(&item) {
            known.push(item);
        }
    }
}
