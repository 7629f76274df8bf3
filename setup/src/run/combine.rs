//! Putting regions together: those of an execution's processes, of a run's passes, and of all runs.

use std::cell::RefCell;
use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use rawpmc::internal::Formula;
use rawpmc::internal::event::Absent;
use rawpmc::internal::report::{Region, Run, TIME, TSC};
use rawpmc::{Error, Verdict};

use super::counting::TOTAL;
use crate::results::{Loaded, Part, bound_by_runs, merge_regions};

/// Passes agree if their instructions differ by no more than one part in this many,
const AGREEMENT: u64 = 100;
/// or by no more than a few interrupts add.
const SLACK: u64 = 10;

pub(super) const INSTRUCTIONS: &str = "instructions";

/// Makes every call of `region` no better than `verdict`.
pub(super) fn set_verdict(region: &mut Region, verdict: Verdict, reason: &str) {
    region.verdicts = region.verdicts.iter().map(|(own, calls)| (own.max(verdict), calls)).collect();
    if !region.reasons.iter().any(|known| known == reason) {
        region.reasons.push(reason.into());
    }
}

/// Takes the counts of `region` away.
pub(super) fn void(region: &mut Region, reason: &str) {
    region.reasons.clear();
    set_verdict(region, Verdict::Invalid, reason);
    let lost = region.values.drain(..).filter(|value| ![TIME, TSC].contains(&&*value.name));
    region
        .unavailable
        .extend(lost.map(|value| Absent { name: value.name, reason: "the run is invalid".into() }));
}

pub(super) fn is_void(region: &Region) -> bool {
    region.calls > 0 && region.calls_with(Verdict::Invalid) == region.calls
}

/// Each region of `lists` with its like from the others, and the index of the list that each is from.
fn alike<'a>(
    lists: impl IntoIterator<Item = &'a Vec<Region>>,
) -> impl Iterator<Item = Vec<(usize, &'a Region)>> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    for (index, list) in lists.into_iter().enumerate() {
        for region in list {
            groups.entry((&region.parents, &region.name, &region.thread)).or_default().push((index, region));
        }
    }
    groups.into_values()
}

/// The regions of one execution's processes, under [`TOTAL`].
pub(super) fn processes(saved: &[Loaded]) -> Result<Vec<Region>, Error> {
    let merge = |group: Vec<(usize, &Region)>| {
        let part = |&(index, region): &(usize, _)| Part { source: &saved[index].name, host: None, region };
        let mut region = match group[..] {
            [(_, only)] => only.clone(),
            _ => merge_regions(&group.iter().map(part).collect::<Vec<_>>())?,
        };
        region.parents.insert(0, TOTAL.into());
        Ok(region)
    };
    alike(saved.iter().map(|saved| &saved.report.regions)).map(merge).collect()
}

/// One run's regions, each with the events of all its passes.
pub(super) fn passes(passes: &[Vec<Region>], formulas: &[Formula]) -> Vec<Region> {
    let join = |group: Vec<(usize, &Region)>| {
        let parts: Vec<&Region> = group.into_iter().map(|(_, region)| region).collect();
        let mut joined = join(&parts, formulas);
        if let Some(how) = disagreement(&parts, passes.len()) {
            let reason =
                format!("the passes disagree: {how}; try: a command that does the same work each time");
            set_verdict(&mut joined, Verdict::Unchecked, &reason);
        }
        joined
    };
    alike(passes).map(join).collect()
}

fn join(parts: &[&Region], formulas: &[Formula]) -> Region {
    let badness = |part: &&&Region| {
        [Verdict::Invalid, Verdict::Unchecked, Verdict::Switched].map(|verdict| part.calls_with(verdict))
    };
    let valid: Vec<&Region> = parts.iter().copied().filter(|part| !is_void(part)).collect();
    let worst = valid.iter().max_by_key(badness).unwrap_or(&parts[0]);
    let mut joined = Region { values: Vec::new(), unavailable: Vec::new(), ..(*worst).clone() };
    joined.reasons =
        parts.iter().flat_map(|part| part.reasons.clone()).collect::<IndexSet<_>>().into_iter().collect();
    if !valid.is_empty() && valid.len() < parts.len() {
        set_verdict(&mut joined, Verdict::Unchecked, "a pass was invalid");
    }
    let homes = homes(parts, formulas);
    for name in parts.iter().flat_map(|part| part.names()).collect::<IndexSet<_>>() {
        let mut sources = homes.get(name).into_iter().chain(parts);
        if let Some(value) = sources.find_map(|part| part.value(name)) {
            joined.values.push(value.clone());
        } else if let Some(reason) =
            parts.iter().find_map(|part| part.why_absent(name)).filter(|_| joined.domain(name).is_none())
        {
            joined.unavailable.push(Absent { name: name.into(), reason: reason.into() });
        }
    }
    joined
}

/// For each name in a formula, the pass that has all of that formula's names: a ratio of counts from one
/// execution is free of the noise between two.
fn homes<'a>(parts: &[&'a Region], formulas: &[Formula]) -> HashMap<String, &'a Region> {
    let mut homes = HashMap::new();
    for formula in formulas {
        let names = RefCell::new(Vec::new());
        formula.evaluate(&|name| {
            names.borrow_mut().push(name.to_owned());
            None
        });
        let names = names.into_inner();
        if let Some(&home) = parts.iter().find(|part| names.iter().all(|name| part.value(name).is_some())) {
            names.into_iter().for_each(|name| _ = homes.entry(name).or_insert(home));
        }
    }
    homes
}

/// It names no figure, so that many runs give one reason.
fn disagreement(parts: &[&Region], passes: usize) -> Option<&'static str> {
    let counts = || parts.iter().filter_map(|part| Some(part.value(INSTRUCTIONS)?.total));
    if parts.len() < passes || parts.iter().any(|part| part.calls != parts[0].calls) {
        return Some("they made different numbers of calls");
    }
    let (least, most) = counts().min().zip(counts().max())?;
    (most - least > (least / AGREEMENT).max(SLACK)).then_some("their instructions differ by more than 1 %")
}

/// The regions of all runs, whose calls add up.
pub(super) fn runs(runs: &[Vec<Region>]) -> Result<Vec<Region>, Error> {
    if let [only] = runs {
        return Ok(only.clone());
    }
    let names: Vec<String> = (1..=runs.len()).map(|number| format!("run {number}")).collect();
    let merge = |group: Vec<(usize, &Region)>| {
        // Runs do not overlap, so their energy adds up like that of different hosts.
        let part =
            |&(run, region): &(usize, _)| Part { source: &names[run], host: Some(&names[run]), region };
        let all: Vec<Part<'_>> = group.iter().map(part).collect();
        let valid: Vec<Part<'_>> = all.iter().copied().filter(|part| !is_void(part.region)).collect();
        let mut merged = merge_regions(&all)?;
        if !valid.is_empty() && valid.len() < all.len() {
            let Region { values, energy, unavailable, .. } = merge_regions(&valid)?;
            merged = Region { values, energy, unavailable, ..merged };
        }
        for value in &mut merged.values {
            let own = all.iter().filter_map(|run| run.region.value(&value.name));
            let medians: Vec<u64> = own.filter(|own| own.count > 0).map(|own| own.median).collect();
            bound_by_runs(value, &medians);
            value.across = None;
        }
        merged.runs = all.iter().map(|run| Run::of(run.region)).collect();
        average_power(&mut merged, if valid.is_empty() { &all } else { &valid });
        Ok(merged)
    };
    alike(runs).map(merge).collect()
}

fn average_power(merged: &mut Region, runs: &[Part<'_>]) {
    for energy in &mut merged.energy {
        let readings = runs.iter().filter_map(|run| run.region.domain(&energy.domain));
        let seconds: f64 = readings.filter(|run| run.watts > 0.0).map(|run| run.joules / run.watts).sum();
        energy.watts = if seconds > 0.0 { energy.joules / seconds } else { 0.0 };
        energy.idle_watts = energy.idle_watts.map(|sum| sum / runs.len() as f64);
    }
}

#[cfg(test)]
mod tests {
    use rawpmc::internal::report::{Energy, Value};

    use super::*;

    fn counted(counts: &[(&str, u64)]) -> Vec<Region> {
        let values = counts.iter().map(|&(name, count)| Value::single(name, name, count, count)).collect();
        vec![Region { values, ..Region::single(TOTAL, Verdict::Clean, None) }]
    }

    fn voided(counts: &[(&str, u64)]) -> Vec<Region> {
        let mut regions = counted(counts);
        void(&mut regions[0], "perf was here");
        regions
    }

    fn total(region: &Region, name: &str) -> Option<u64> {
        Some(region.value(name)?.total)
    }

    #[test]
    fn passes_whose_instructions_differ_by_more_than_a_hundredth_are_unchecked() {
        for (second, verdict) in [(101_000, "clean"), (101_001, "unchecked"), (98_000, "unchecked")] {
            let both =
                [counted(&[(INSTRUCTIONS, 100_000), ("a", 1)]), counted(&[(INSTRUCTIONS, second), ("b", 2)])];
            let joined = &passes(&both, &[])[0];
            assert_eq!(joined.verdict_counts(), verdict);
            assert_eq!(["a", "b"].map(|name| total(joined, name)), [Some(1), Some(2)]);
        }
    }

    #[test]
    fn a_region_that_one_pass_lacks_is_unchecked() {
        assert_eq!(passes(&[Vec::new(), counted(&[("a", 1)])], &[])[0].verdict_counts(), "unchecked");
    }

    #[test]
    fn the_counts_of_a_formula_come_from_the_pass_that_has_them_all() {
        let formula = Formula { expression: "stalls / cycles".into(), ..Formula::default() };
        let both = [counted(&[("cycles", 900)]), counted(&[("cycles", 1000), ("stalls", 500)])];
        assert_eq!(total(&passes(&both, &[formula])[0], "cycles"), Some(1000));
    }

    #[test]
    fn an_invalid_pass_loses_only_its_own_events() {
        let joined = &passes(&[voided(&[("a", 1)]), counted(&[("b", 2)])], &[])[0];
        assert_eq!((total(joined, "a"), total(joined, "b")), (None, Some(2)));
        assert_eq!(joined.verdict_counts(), "unchecked");
        assert!(joined.why_absent("a").is_some() && joined.reasons[0] == "perf was here");
    }

    #[test]
    fn an_invalid_run_is_counted_as_disturbed_and_left_out_of_the_figures() {
        let all = [counted(&[("a", 10)]), voided(&[("a", 999)]), counted(&[("a", 30)])];
        let merged = &runs(&all).unwrap()[0];
        assert_eq!(merged.verdict_counts(), "2 clean, 1 invalid");
        assert_eq!((total(merged, "a"), merged.value("a").unwrap().median), (Some(40), 20));
    }

    #[test]
    fn the_energy_of_runs_adds_up_and_their_power_does_not() {
        let run = |joules, watts| {
            let energy = vec![Energy { domain: "package".into(), joules, watts, ..Energy::default() }];
            vec![Region { energy, ..counted(&[]).remove(0) }]
        };
        let merged = runs(&[run(10.0, 10.0), run(90.0, 30.0)]).unwrap().remove(0);
        assert_eq!((merged.energy[0].joules, merged.energy[0].watts), (100.0, 25.0));
    }
}
