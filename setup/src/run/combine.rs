//! Putting regions together: those of an execution's processes, of a run's passes, and of all runs.

use indexmap::{IndexMap, IndexSet};
use rawpmc::{Error, Verdict};
use rawpmc_model::event::{Absent, Software};
use rawpmc_model::formula::Formula;
use rawpmc_model::reason::{Code, Reason};
use rawpmc_model::report::{Region, Run, TIME, TSC, Value};

use super::counting::TOTAL;
use crate::results::{Loaded, Part, bound_by_runs, merge_regions};

/// Passes agree if their instructions differ by no more than one part in this many,
const AGREEMENT: u64 = 100;
/// or by no more than a few interrupts add.
const SLACK: u64 = 10;

pub(super) const INSTRUCTIONS: &str = "instructions";

/// Makes every call of `region` no better than `verdict`.
pub(super) fn set_verdict(region: &mut Region, verdict: Verdict, reason: &Reason) {
    region.verdicts = region.verdicts.iter().map(|(own, calls)| (own.max(verdict), calls)).collect();
    if !region.reasons.iter().any(|known| known == reason) {
        region.reasons.push(reason.clone());
    }
}

/// Takes the counts of `region` away.
pub(super) fn void(region: &mut Region, reason: &Reason) {
    region.reasons.clear();
    set_verdict(region, Verdict::Invalid, reason);
    let lost = region.values.drain(..).filter(|value| ![TIME, TSC].contains(&&*value.name));
    region.unavailable.extend(
        lost.map(|value| Absent { name: value.name, reason: Code::Invalid.because("the run is invalid") }),
    );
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
pub(super) fn passes(passes: &[Vec<Region>], repeats: &Repeats) -> Vec<Region> {
    let join = |group: Vec<(usize, &Region)>| {
        let parts: Vec<&Region> = group.iter().map(|&(_, region)| region).collect();
        let mut joined = join(&parts);
        joined.values.extend(group.iter().flat_map(|&(pass, region)| repeats.values(pass, region)));
        if let Some(how) = disagreement(&parts, passes.len()) {
            let reason = Code::PassesDisagree
                .because(format_args!("the passes disagree: {how}"))
                .with_cure("a command that does the same work each time");
            set_verdict(&mut joined, Verdict::Unchecked, &reason);
        }
        joined
    };
    alike(passes).map(join).collect()
}

/// Whatever several passes have is taken from the first that is valid.
fn join(parts: &[&Region]) -> Region {
    let badness = |part: &&&Region| {
        [Verdict::Invalid, Verdict::Unchecked, Verdict::Switched].map(|verdict| part.calls_with(verdict))
    };
    let valid: Vec<&Region> = parts.iter().copied().filter(|part| !is_void(part)).collect();
    let worst = valid.iter().max_by_key(badness).unwrap_or(&parts[0]);
    let energy = valid.first().unwrap_or(worst).energy.clone();
    let mut joined = Region { values: Vec::new(), unavailable: Vec::new(), energy, ..(*worst).clone() };
    joined.reasons =
        parts.iter().flat_map(|part| part.reasons.clone()).collect::<IndexSet<_>>().into_iter().collect();
    if !valid.is_empty() && valid.len() < parts.len() {
        set_verdict(&mut joined, Verdict::Unchecked, &Code::Incomplete.because("a pass was invalid"));
    }
    for name in parts.iter().flat_map(|part| part.names()).collect::<IndexSet<_>>() {
        if let Some(value) = parts.iter().find_map(|part| part.value(name)) {
            joined.values.push(value.clone());
        } else if let Some(reason) =
            parts.iter().find_map(|part| part.why_absent(name)).filter(|_| joined.domain(name).is_none())
        {
            joined.unavailable.push(Absent { name: name.into(), reason: reason.clone() });
        }
    }
    joined
}

/// The counts that a formula needs from its own pass, although an earlier pass has them too. Each becomes a
/// value of its own, such as `cycles (pass 2)`, since a ratio of counts from two executions means nothing.
#[derive(Default)]
pub(super) struct Repeats(Vec<Repeat>);

struct Repeat {
    formula: String,
    operand: String,
    pass: usize,
}

impl Repeats {
    /// `totals` has the total of each pass.
    pub(super) fn of<'a>(totals: &[Vec<Region>], formulas: impl IntoIterator<Item = &'a Formula>) -> Self {
        // Every pass has these, but an invalid one does not list them.
        let everywhere = || Software::ALL.into_iter().map(Software::name).chain([TIME, TSC]);
        let has = |pass: usize, name: &str| {
            let mut names = totals[pass][0].names();
            names.any(|own| own.eq_ignore_ascii_case(name)) || everywhere().any(|own| own == name)
        };
        let mut repeats = Vec::new();
        for formula in formulas {
            let operands = Vec::from_iter(formula.expression.names());
            let own = (0..totals.len()).find(|&pass| operands.iter().all(|name| has(pass, name)));
            let Some(pass) = own else { continue };
            for operand in operands.into_iter().filter(|name| (0..pass).any(|earlier| has(earlier, name))) {
                repeats.push(Repeat { formula: formula.name.clone(), operand: operand.into(), pass });
            }
        }
        Self(repeats)
    }

    /// `formula`, with the names of its own pass's values.
    pub(super) fn applied_to(&self, formula: &Formula) -> Formula {
        let own = || self.0.iter().filter(|repeat| repeat.formula == formula.name);
        if own().next().is_none() {
            return formula.clone();
        }
        let expression = formula.expression.renamed(|name| {
            own().find(|repeat| repeat.operand == name).map_or(name.into(), |it| in_pass(name, it.pass))
        });
        Formula { expression, ..formula.clone() }
    }

    fn values(&self, pass: usize, region: &Region) -> Vec<Value> {
        let operands: IndexSet<_> =
            self.0.iter().filter(|it| it.pass == pass).map(|it| &it.operand).collect();
        let renamed = |operand: &String| {
            let value = region.value(operand)?;
            Some(Value { name: in_pass(operand, pass), label: in_pass(&value.label, pass), ..value.clone() })
        };
        operands.into_iter().filter_map(renamed).collect()
    }
}

fn in_pass(name: &str, pass: usize) -> String {
    format!("{name} (pass {})", pass + 1)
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
    use rawpmc_model::report::Energy;

    use super::*;

    fn counted(counts: &[(&str, u64)]) -> Vec<Region> {
        let values = counts.iter().map(|&(name, count)| Value::single(name, name, count, count)).collect();
        vec![Region { values, ..Region::single(TOTAL, Verdict::Clean, None) }]
    }

    fn voided(counts: &[(&str, u64)]) -> Vec<Region> {
        let mut regions = counted(counts);
        void(&mut regions[0], &Code::SetUpChanged.because("perf was here"));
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
            let joined = &passes(&both, &Repeats::default())[0];
            assert_eq!(joined.verdict_counts(), verdict);
            assert_eq!(["a", "b"].map(|name| total(joined, name)), [Some(1), Some(2)]);
        }
    }

    #[test]
    fn a_region_that_one_pass_lacks_is_unchecked() {
        assert_eq!(
            passes(&[Vec::new(), counted(&[("a", 1)])], &Repeats::default())[0].verdict_counts(),
            "unchecked"
        );
    }

    #[test]
    fn each_formula_takes_all_its_counts_from_its_own_pass() {
        let formula = |name: &str| Formula {
            name: name.into(),
            expression: format!("{name} / cycles").into(),
            ..Formula::default()
        };
        let formulas = [formula("idle"), formula("stalls")];
        let both =
            [counted(&[("cycles", 400), ("idle", 100)]), counted(&[("cycles", 1000), ("stalls", 500)])];
        let repeats = Repeats::of(&both, &formulas);
        let joined = &passes(&both, &repeats)[0];
        let count = |name: &str| total(joined, name).map(|count| count as f64);
        assert_eq!(formulas.map(|it| repeats.applied_to(&it).evaluate(&count)), [Some(0.25), Some(0.5)]);
    }

    #[test]
    fn the_energy_of_a_run_is_of_the_pass_that_gave_its_time() {
        let pass = |time, joules| {
            let energy = vec![Energy { domain: "package".into(), joules, ..Energy::default() }];
            vec![Region { energy, ..counted(&[(TIME, time)]).remove(0) }]
        };
        let joined = &passes(&[pass(1, 40.0), pass(2, 80.0)], &Repeats::default())[0];
        assert_eq!((total(joined, TIME), joined.energy[0].joules), (Some(1), 40.0));
    }

    #[test]
    fn an_invalid_pass_loses_only_its_own_events() {
        let joined = &passes(&[voided(&[("a", 1)]), counted(&[("b", 2)])], &Repeats::default())[0];
        assert_eq!((total(joined, "a"), total(joined, "b")), (None, Some(2)));
        assert_eq!(joined.verdict_counts(), "unchecked");
        assert!(joined.why_absent("a").is_some() && joined.reasons[0].cause == "perf was here");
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
