//! Putting regions together: those of an execution's processes, of a run's passes, and of all runs.

use rawpmc_model::Error;
use rawpmc_model::names::TOTAL;
use rawpmc_model::report::Region;
use rawpmc_model::report::combine::{Combine, Part, combine, grouped};

use crate::results::Loaded;

/// The regions of one execution's processes, under [`TOTAL`].
pub(super) fn processes(saved: &[Loaded]) -> Result<Vec<Region>, Error> {
    let add_up = |group: Vec<(usize, &Region)>| {
        let parts = Vec::from_iter(group.iter().map(|&(at, region)| Part::new(&saved[at].name, region)));
        let mut region = match parts[..] {
            [only] => only.region.clone(),
            _ => combine(&parts, Combine::Concurrent)?,
        };
        region.parents.insert(0, TOTAL.into());
        Ok(region)
    };
    grouped(saved.iter().map(|saved| &saved.report.regions)).map(add_up).collect()
}

/// One run's regions, each with the events of all its passes.
pub(crate) fn passes(passes: &[Vec<Region>]) -> Vec<Region> {
    let join = |group: Vec<(usize, &Region)>| {
        let parts = Vec::from_iter(group.iter().map(|&(_, region)| Part::new("a pass", region)));
        combine(&parts, Combine::Passes(passes.len())).expect("passes are not added up")
    };
    grouped(passes).map(join).collect()
}

/// The regions of all runs, whose calls add up.
pub(crate) fn runs(runs: &[Vec<Region>]) -> Result<Vec<Region>, Error> {
    if let [only] = runs {
        return Ok(only.clone());
    }
    let names: Vec<String> = (1..=runs.len()).map(|number| format!("run {number}")).collect();
    let add_up = |group: Vec<(usize, &Region)>| {
        let parts = Vec::from_iter(group.iter().map(|&(run, region)| Part::new(&names[run], region)));
        combine(&parts, Combine::Repeated)
    };
    grouped(runs).map(add_up).collect()
}

#[cfg(test)]
mod tests {
    use rawpmc_model::Code;
    use rawpmc_model::names::INSTRUCTIONS;
    use rawpmc_model::report::{Energy, TIME, Value, Verdict};

    use super::*;

    fn counted(counts: &[(&str, u64)]) -> Vec<Region> {
        let values = counts.iter().map(|&(name, count)| Value::single(name, name, count, count)).collect();
        vec![Region { values, ..Region::single(TOTAL, Verdict::Clean, None) }]
    }

    fn invalid(counts: &[(&str, u64)]) -> Vec<Region> {
        let mut regions = counted(counts);
        regions[0].invalidate(&Code::SetUpChanged.because("perf was here"));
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
            let joined = &passes(&both)[0];
            assert_eq!(joined.verdict_counts(), verdict);
            assert_eq!(["a", "b"].map(|name| total(joined, name)), [Some(1), Some(2)]);
        }
    }

    #[test]
    fn a_region_that_one_pass_lacks_is_unchecked() {
        assert_eq!(passes(&[Vec::new(), counted(&[("a", 1)])])[0].verdict_counts(), "unchecked");
    }

    #[test]
    fn the_energy_of_a_run_is_of_the_pass_that_gave_its_time() {
        let pass = |time, joules| {
            let energy = vec![Energy { domain: "package".into(), joules, ..Energy::default() }];
            vec![Region { energy, ..counted(&[(TIME, time)]).remove(0) }]
        };
        let joined = &passes(&[pass(1, 40.0), pass(2, 80.0)])[0];
        assert_eq!((total(joined, TIME), joined.energy[0].joules), (Some(1), 40.0));
    }

    #[test]
    fn an_invalid_pass_loses_only_its_own_events() {
        let joined = &passes(&[invalid(&[("a", 1)]), counted(&[("b", 2)])])[0];
        assert_eq!((total(joined, "a"), total(joined, "b")), (None, Some(2)));
        assert_eq!(joined.verdict_counts(), "unchecked");
        assert!(joined.why_absent("a").is_some() && joined.reasons[0].cause == "perf was here");
    }

    #[test]
    fn an_invalid_run_is_counted_as_disturbed_and_left_out_of_the_figures() {
        let all = [counted(&[("a", 10)]), invalid(&[("a", 999)]), counted(&[("a", 30)])];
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
