//! Adding regions up: totals are summed, and each keeps its spread across the parts.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::pool::pool;
use super::shared::{distinct_hosts, one_for_each_host, sharing_of};
use super::{Part, add_new};
use crate::error::{Error, Result};
use crate::event::Absent;
use crate::names::{distinct, is_perfs_spelling};
use crate::reason::{Code, Reason};
use crate::report::{Across, Energy, Pass, Region, Scope, Value};

/// The sum of `parts`. A value that some of them lack is absent, since a partial sum would pass for a
/// whole one.
pub(super) fn add_up(parts: &[Part<'_>]) -> Result<Region> {
    let regions = || parts.iter().map(|part| part.region);
    let has_sum = regions().any(|region| region.scope == Scope::SumOfThreads);
    let mut sum = Region {
        name: parts[0].region.name.clone(),
        parents: parts[0].region.parents.clone(),
        scope: if has_sum { Scope::SumOfThreads } else { parts[0].region.scope.clone() },
        cpu: common(regions().map(|region| &region.cpu)),
        calls: checked_sum(regions().map(|region| region.calls))?,
        reasons: distinct_reasons(regions().flat_map(|region| &region.reasons)),
        verdicts: regions().flat_map(|region| region.verdicts.iter()).collect(),
        passes: add_passes(parts)?,
        ..Region::default()
    };
    let hosts = one_for_each_host(parts);
    for name in distinct(regions().flat_map(Region::names)) {
        let is_shared = regions().any(|region| region.value(name).is_some_and(|it| it.sharing.is_some()));
        let terms = if is_shared { &hosts } else { parts };
        if let Some(values) = terms.iter().map(|part| part.region.value(name)).collect::<Option<Vec<_>>>() {
            match any_unlike(&values) {
                None => sum.values.push(Value {
                    sharing: sharing_of(&values, terms.len() == parts.len()),
                    ..add_values(terms, &values)?
                }),
                Some(how) => sum.unavailable.push(Absent::new(name, Code::Mismatch.because(how))),
            }
        } else if let Some(energy) = regions().map(|region| region.domain(name)).collect::<Option<Vec<_>>>() {
            sum.energy.push(add_energy(parts, &energy));
        } else {
            sum.unavailable.push(Absent { name: name.into(), reason: why_absent(terms, name) });
        }
    }
    Ok(sum)
}

/// Adds to each pass the one of every other part that has most of its events. A sum has only the events that all its
/// terms have, so that its ratios still hold. A part that was counted in one pass is in every sum.
fn add_passes(parts: &[Part<'_>]) -> Result<Vec<Pass>> {
    let add = |like: &Pass| {
        let in_common =
            |pass: &&Pass| like.totals.keys().filter(|&name| pass.totals.contains_key(name)).count();
        let term = |part: &Part<'_>| match &part.region.passes[..] {
            [] => part.region.as_pass(),
            passes => passes.iter().rev().max_by_key(in_common).cloned().unwrap_or_default(),
        };
        let all = Vec::from_iter(parts.iter().map(term));
        let hosts = Vec::from_iter(one_for_each_host(parts).iter().map(term));
        let mut sum = Pass { estimated: all.iter().any(|term| term.estimated), ..Pass::default() };
        for name in all[0].totals.keys() {
            let is_shared = parts[0].region.value(name).is_some_and(|value| value.sharing.is_some());
            let terms = if is_shared { &hosts } else { &all };
            if let Some(totals) = terms.iter().map(|term| term.total(name)).collect::<Option<Vec<_>>>() {
                sum.totals.insert(name.clone(), checked_sum(totals.into_iter())?);
            }
        }
        Ok(sum)
    };
    let longest = parts.iter().rev().map(|part| &part.region.passes).max_by_key(|passes| passes.len());
    longest.into_iter().flatten().map(add).collect()
}

fn any_unlike(values: &[&Value]) -> Option<String> {
    let kinds = values.iter().map(|&it| ((&it.name, it.ring, &it.label, it.sharing.is_some()), it));
    let kinds = IndexMap::<_, _>::from_iter(kinds);
    kinds.values().find_map(|one| kinds.values().find_map(|other| unlike(one, other)))
}

/// How two values of one name differ in what they count, if they are known to.
pub fn unlike(one: &Value, other: &Value) -> Option<String> {
    if one.sharing.is_some() != other.sharing.is_some() {
        return Some(format!("one result has `{}` of its threads, and another of the uncore", one.name));
    }
    let (ours, theirs) = (one.shown_name(), other.shown_name());
    if let Some((ring, other_ring)) = one.ring.zip(other.ring).filter(|(one, other)| one != other) {
        return Some(format!(
            "one result has `{ours}` in ring {ring} and another `{theirs}` in ring {other_ring}"
        ));
    }
    // Two tables may give one name to different events. A value with no label, as a script writes it, is like any.
    let has_label = |value: &Value| !value.shown_name().eq_ignore_ascii_case(&value.name);
    let differ = match has_label(one) && has_label(other) {
        true => !ours.eq_ignore_ascii_case(theirs),
        false => is_perfs_spelling(&one.name) != is_perfs_spelling(&other.name),
    };
    differ.then(|| format!("one result has `{ours}` and another `{theirs}`"))
}

/// The sum of `counts`, or an error if it overflows.
pub fn checked_sum(mut counts: impl Iterator<Item = u64>) -> Result<u64> {
    counts.try_fold(0, u64::checked_add).ok_or_else(|| {
        Error::invalid("the results add up to more than 64 bits hold").with_cure("merge fewer at a time")
    })
}

fn why_absent(parts: &[Part<'_>], name: &str) -> Reason {
    let lacks = |part: &&Part<'_>| part.region.value(name).is_none() && part.region.domain(name).is_none();
    let lacking: Vec<_> = parts.iter().filter(lacks).collect();
    let reason = lacking.iter().find_map(|part| part.region.why_absent(name)).cloned();
    let reason = reason.unwrap_or(Code::NotMeasured.because("it was not counted"));
    match lacking[..] {
        [] => Code::Mismatch.because("it is an event in one result and an energy domain in another"),
        _ if lacking.len() == parts.len() => reason,
        [only] => reason.in_context(format_args!("{} lacks it", only.source)),
        [first, ..] => {
            reason.in_context(format_args!("{} and {} more lack it", first.source, lacking.len() - 1))
        }
    }
}

fn add_values(parts: &[Part<'_>], values: &[&Value]) -> Result<Value> {
    let each = || parts.iter().zip(values);
    let across = each().map(|(part, value)| across_results(part, value)).reduce(Across::join);
    let has_threads = values.iter().any(|value| value.across_threads.is_some());
    let threads = each().filter(|_| has_threads).map(|(part, value)| across_threads(part, value));
    if let [only] = *values {
        return Ok(Value { across, ..only.clone() });
    }
    let mut sum = Value {
        name: values[0].name.clone(),
        label: values[0].label.clone(),
        ring: values.iter().find_map(|value| value.ring),
        total: checked_sum(values.iter().map(|value| value.total))?,
        uncorrected: checked_sum(values.iter().map(|value| value.uncorrected))?,
        estimated: values.iter().any(|value| value.estimated),
        counted_share: values.iter().filter_map(|value| value.counted_share).reduce(f64::min),
        across,
        across_threads: threads.reduce(Across::join).map(Box::new),
        ..Value::default()
    };
    pool(&mut sum, values);
    Ok(sum)
}

fn across_results(part: &Part<'_>, value: &Value) -> Across {
    value.across.clone().unwrap_or_else(|| Across::of(part.source, value.total))
}

/// The threads of one part, named as in `rank 2, main`. A part with no spread has one thread.
fn across_threads(part: &Part<'_>, value: &Value) -> Across {
    let Some(threads) = &value.across_threads else { return Across::of(part.source, value.total) };
    let [min_in, max_in] = [&threads.min_in, &threads.max_in].map(|name| format!("{}, {name}", part.source));
    Across { min_in, max_in, ..**threads }
}

/// Processes on one host read the same meter, so each host counts once, with its largest reading.
fn add_energy(parts: &[Part<'_>], readings: &[&Energy]) -> Energy {
    let mut hosts = BTreeMap::new();
    for (host, &reading) in distinct_hosts(parts).into_iter().zip(readings) {
        let largest = hosts.entry(host).or_insert(reading);
        if reading.joules > largest.joules {
            *largest = reading;
        }
    }
    let overlap = "a lower bound: results from one host may overlap, so only the largest of each counts";
    let overlap = (hosts.len() < readings.len()).then(|| Code::SharedMeter.because(overlap));
    Energy {
        domain: readings[0].domain.clone(),
        joules: hosts.values().map(|reading| reading.joules).sum(),
        watts: hosts.values().map(|reading| reading.watts).sum(),
        idle_watts: hosts.values().map(|reading| reading.idle_watts).sum(),
        marks: distinct_reasons(readings.iter().flat_map(|reading| &reading.marks).chain(&overlap)),
    }
}

/// The value that all have, if they agree.
pub fn common<'a, T: Clone + PartialEq + 'a>(mut all: impl Iterator<Item = &'a Option<T>>) -> Option<T> {
    let first = all.next()?;
    all.all(|other| other == first).then(|| first.clone())?
}

/// Each of `reasons` once. Two with the same words and different codes both stay, since decisions read the codes.
pub(super) fn distinct_reasons<'a>(reasons: impl Iterator<Item = &'a Reason>) -> Vec<Reason> {
    let mut distinct = Vec::new();
    add_new(&mut distinct, reasons.cloned());
    distinct
}
