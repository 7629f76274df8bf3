//! Adding up the counts of the uncore. Parts on one host read the same counters, so they cannot be added.

use std::collections::BTreeMap;

use super::Part;
use crate::names::UNCORE_TIME;
use crate::reason::Code;
use crate::report::{Region, Sharing, Value};

/// For how long the uncore was counted in `region`.
fn time_of(region: &Region) -> Option<u64> {
    Some(region.value(UNCORE_TIME)?.total)
}

fn mark_as_lower_bound(sharing: &mut Sharing, who: &str) {
    let cause =
        format!("a lower bound: {who} share the uncore, so only the one that counted longest is taken");
    if sharing.marks.iter().all(|mark| mark.code != Code::SharedMeter) {
        sharing.marks.push(Code::SharedMeter.because(cause));
    }
}

/// The parts whose uncore counts add up: on each host, the one that counted longest. All figures of a host then
/// cover one interval, so their ratios hold.
pub(super) fn one_for_each_host<'a>(parts: &[Part<'a>]) -> Vec<Part<'a>> {
    let mut hosts = BTreeMap::new();
    for (index, part) in parts.iter().enumerate() {
        let longest = hosts.entry(part.host).or_insert(index);
        if time_of(part.region) > time_of(parts[*longest].region) {
            *longest = index;
        }
    }
    (0..parts.len()).filter(|index| hosts[&parts[*index].host] == *index).map(|index| parts[index]).collect()
}

/// The scope of `values`, with the marks of them all. `is_whole` says that no part was left out of their sum.
pub(super) fn sharing_of(values: &[&Value], is_whole: bool) -> Option<Box<Sharing>> {
    let mut sharing = values.iter().find_map(|value| value.sharing.clone())?;
    for mark in values.iter().flat_map(|value| value.marks()) {
        if !sharing.marks.contains(mark) {
            sharing.marks.push(mark.clone());
        }
    }
    if !is_whole {
        mark_as_lower_bound(&mut sharing, "processes of one host");
    }
    Some(sharing)
}

/// Gives a `sum` of threads the uncore counts of `other`, if that thread counted longer. Neither has other values
/// yet, and `sum` already lists all that is absent from `other`.
pub fn add_uncore_of_thread(sum: &mut Region, other: &Region) {
    if time_of(other) > time_of(sum) {
        sum.values.clone_from(&other.values);
    }
    sum.unavailable.retain(|absent| sum.values.iter().all(|value| value.name != absent.name));
    for value in &mut sum.values {
        // The statistics of one thread's calls are not those of the sum.
        value.summarise(0, |_| 0);
        value.sharing.iter_mut().for_each(|sharing| mark_as_lower_bound(sharing, "threads"));
    }
}
