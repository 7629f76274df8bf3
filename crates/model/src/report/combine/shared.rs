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

/// The host of each part, as far as they are known to differ. A part with no host, such as an earlier sum of several,
/// may share one with any other.
pub(super) fn distinct_hosts<'a>(parts: &[Part<'a>]) -> Vec<Option<&'a str>> {
    let are_known = parts.iter().all(|part| part.host.is_some());
    parts.iter().map(|part| part.host.filter(|_| are_known)).collect()
}

/// The parts whose uncore counts add up: on each host, the one that counted longest. All figures of a host then
/// cover one interval, so their ratios hold.
pub(super) fn one_for_each_host<'a>(parts: &[Part<'a>]) -> Vec<Part<'a>> {
    let (hosts, mut chosen) = (distinct_hosts(parts), BTreeMap::new());
    for (index, part) in parts.iter().enumerate() {
        let longest = chosen.entry(hosts[index]).or_insert(index);
        if time_of(part.region) > time_of(parts[*longest].region) {
            *longest = index;
        }
    }
    (0..parts.len()).filter(|index| chosen[&hosts[*index]] == *index).map(|index| parts[index]).collect()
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

#[cfg(test)]
mod tests {
    use super::super::{Combine, combine};
    use super::*;
    use crate::report::{Energy, Verdict};

    /// The lines and the joules of two parts that each have 100 of both, and whether the lines are marked.
    fn sum_on(hosts: [Option<&str>; 2]) -> (u64, f64, bool) {
        let value = |name| Value { sharing: Some(Box::default()), ..Value::single(name, name, 100, 100) };
        let energy = Energy {
            domain: "package".into(),
            joules: 100.0,
            watts: 1.0,
            idle_watts: None,
            marks: Vec::new(),
        };
        let region = Region {
            values: ["dram-reads", UNCORE_TIME].map(value).into(),
            energy: vec![energy],
            ..Region::single("r", Verdict::Clean, None)
        };
        let parts = hosts.map(|host| Part { host, ..Part::new("a part", &region) });
        let sum = combine(&parts, Combine::Concurrent).unwrap();
        let lines = sum.value("dram-reads").unwrap();
        (lines.total, sum.energy[0].joules, !lines.marks().is_empty())
    }

    #[test]
    fn shared_counters_add_up_only_between_hosts_that_are_known_to_differ() {
        assert_eq!(sum_on([Some("n1"), Some("n2")]), (200, 200.0, false));
        for hosts in [[Some("n1"), Some("n1")], [None, Some("n1")], [None, None]] {
            assert_eq!(sum_on(hosts), (100, 100.0, true), "{hosts:?}");
        }
    }
}
