//! Joining passes, which do the same work and count different events.

use indexmap::IndexSet;

use super::sum::distinct_reasons;
use crate::event::Absent;
use crate::names::INSTRUCTIONS;
use crate::reason::Code;
use crate::report::{Region, Verdict};

/// Passes agree if their instructions differ by no more than one part in this many.
const AGREEMENT: u64 = 100;
/// Passes also agree if they differ by this many instructions, which a few interrupts can add.
const SLACK: u64 = 10;

/// One region with the events of all `parts`. A figure that several have is from the first valid one.
pub(super) fn join(parts: &[&Region], passes: usize) -> Region {
    let badness = |part: &&&Region| {
        [Verdict::Invalid, Verdict::Unchecked, Verdict::Switched].map(|verdict| part.calls_with(verdict))
    };
    let valid: Vec<&Region> = parts.iter().copied().filter(|part| !part.is_invalid()).collect();
    let worst = valid.iter().max_by_key(badness).unwrap_or(&parts[0]);
    let energy = valid.first().unwrap_or(worst).energy.clone();
    let reasons = distinct_reasons(parts.iter().flat_map(|part| &part.reasons));
    let mut joined =
        Region { values: Vec::new(), unavailable: Vec::new(), energy, reasons, ..(*worst).clone() };
    if parts.len() > 1 {
        joined.passes = parts.iter().map(|part| part.as_pass()).collect();
    }
    for name in parts.iter().flat_map(|part| part.names()).collect::<IndexSet<_>>() {
        // Two events may have names that differ only in letter case.
        if let Some(value) = parts.iter().flat_map(|part| &part.values).find(|value| value.name == name) {
            joined.values.push(value.clone());
        } else if joined.domain(name).is_none() {
            let reason = parts.iter().find_map(|part| part.why_absent(name));
            joined.unavailable.extend(reason.map(|reason| Absent::new(name, reason.clone())));
        }
    }
    if !valid.is_empty() && valid.len() < parts.len() {
        joined.downgrade(Verdict::Unchecked, &Code::Incomplete.because("a pass was invalid"));
    }
    if let Some(how) = disagreement(parts, passes) {
        let reason = Code::PassesDisagree.because(format_args!("the passes disagree: {how}"));
        joined
            .downgrade(Verdict::Unchecked, &reason.with_cure("a command that does the same work each time"));
    }
    joined
}

/// How the passes differ. The text holds no figure, so that many runs give one reason.
fn disagreement(parts: &[&Region], passes: usize) -> Option<&'static str> {
    let counts = || parts.iter().filter_map(|part| Some(part.value(INSTRUCTIONS)?.total));
    if parts.len() < passes || parts.iter().any(|part| part.calls != parts[0].calls) {
        return Some("they made different numbers of calls");
    }
    let (least, most) = counts().min().zip(counts().max())?;
    (most - least > (least / AGREEMENT).max(SLACK)).then_some("their instructions differ by more than 1 %")
}

#[cfg(test)]
mod tests {
    use super::super::{Combine, Part, combine};
    use super::*;
    use crate::event::Ring;
    use crate::formula::Formula;
    use crate::report::{Backend, Report, Value};

    fn counted(counts: &[(&str, u64)]) -> Region {
        let values = counts.iter().map(|&(name, count)| Value::single(name, name, count, count)).collect();
        Region { values, ..Region::single("r", Verdict::Clean, None) }
    }

    fn combined(regions: &[Region], how: Combine) -> Region {
        combine(&Vec::from_iter(regions.iter().map(|region| Part::new("a part", region))), how).unwrap()
    }

    fn metric(expression: &str, region: &Region) -> Option<f64> {
        let formula = Formula { name: "m".into(), expression: expression.into(), ..Formula::default() };
        let report = Report { formulas: vec![formula], ..Report::new(Backend::Perf, Ring::User) };
        report.metric(region, "m").map(|metric| metric.value)
    }

    fn two_passes() -> Region {
        let passes = [[("cycles", 400), ("idle", 100)], [("cycles", 1000), ("stalls", 500)]];
        combined(&passes.map(|pass| counted(&pass)), Combine::Passes(2))
    }

    #[test]
    fn each_formula_takes_all_its_counts_from_its_own_pass() {
        assert_eq!(metric("idle / cycles", &two_passes()), Some(0.25));
        assert_eq!(metric("stalls / cycles", &two_passes()), Some(0.5));
    }

    fn is_marked(expression: &str, region: &Region) -> bool {
        let formula = Formula { name: "m".into(), expression: expression.into(), ..Formula::default() };
        let report = Report { formulas: vec![formula], ..Report::new(Backend::Perf, Ring::User) };
        report.metric(region, "m").unwrap().estimated
    }

    fn joined(passes: &[&[(&str, u64)]]) -> Region {
        combined(&Vec::from_iter(passes.iter().map(|pass| counted(pass))), Combine::Passes(passes.len()))
    }

    #[test]
    fn a_share_that_spans_passes_is_normalised_and_marked_if_their_cycles_differ() {
        // 100 of 400 cycles, and 500 of 1000.
        assert_eq!(metric("(idle + stalls) / cycles", &two_passes()), Some(0.75));
        assert!(is_marked("(idle + stalls) / cycles", &two_passes()));
        let alike = joined(&[&[("cycles", 1000), ("idle", 100)], &[("cycles", 1020), ("stalls", 510)]]);
        assert_eq!(metric("(idle + stalls) / cycles", &alike), Some(0.6));
        assert!(!is_marked("(idle + stalls) / cycles", &alike));
    }

    #[test]
    fn a_pass_with_no_cycles_is_normalised_by_another_clock_or_not_used() {
        let first = [("cycles", 400), ("ref-cycles", 200)];
        assert_eq!(
            metric("stalls / cycles", &joined(&[&first, &[("ref-cycles", 400), ("stalls", 400)]])),
            Some(0.5)
        );
        assert_eq!(metric("stalls / cycles", &joined(&[&first, &[("stalls", 400)]])), None);
    }

    #[test]
    fn a_sum_of_work_is_not_scaled() {
        assert_eq!(metric("idle + stalls", &two_passes()), Some(600.0));
    }

    #[test]
    fn an_operand_may_be_a_label_and_letter_case_may_tell_events_apart() {
        let mut region = two_passes();
        region.values[0].label = "Core Cycles".into();
        assert_eq!(metric("stalls / {Core Cycles}", &region), Some(0.5));
        let region = joined(&[&[("llc-misses", 1)], &[("LLC-misses", 2)]]);
        assert_eq!(["llc-misses", "LLC-misses"].map(|name| metric(name, &region)), [Some(1.0), Some(2.0)]);
    }

    #[test]
    fn events_that_differ_in_letter_case_stay_apart_in_a_sum_and_when_one_is_absent() {
        let both = counted(&[("llc-misses", 1), ("LLC-misses", 20)]);
        let sum = combined(&[both.clone(), both], Combine::Repeated);
        assert_eq!(["llc-misses", "LLC-misses"].map(|name| metric(name, &sum)), [Some(2.0), Some(40.0)]);

        let one_each = [counted(&[("llc-misses", 1)]), counted(&[("LLC-misses", 20)])];
        assert_eq!(combined(&one_each, Combine::Concurrent).values, []);

        let unavailable = vec![Absent::new("llc-misses", Code::NotMeasured.because("it is filtered"))];
        let passes = [Region { unavailable, ..counted(&[]) }, counted(&[("LLC-misses", 20)])];
        assert_eq!(metric("llc-misses", &combined(&passes, Combine::Passes(2))), None);
    }

    #[test]
    fn reasons_with_the_same_words_keep_their_codes() {
        let codes = [Code::Unknown, Code::CommandFailed, Code::CommandFailed];
        let parts = codes.map(|code| Region::single("r", Verdict::Unchecked, Some(code.because("it broke"))));
        let reasons = combined(&parts, Combine::Concurrent).reasons;
        assert_eq!(Vec::from_iter(reasons.iter().map(|reason| reason.code)), codes[..2]);
        assert_eq!(crate::reason::joined(&reasons), "it broke");
    }

    #[test]
    fn results_whose_passes_came_in_another_order_add_up() {
        let reversed = joined(&[&[("cycles", 1000), ("stalls", 500)], &[("cycles", 400), ("idle", 100)]]);
        let sum = combined(&[two_passes(), reversed], Combine::Concurrent);
        assert_eq!(["stalls / cycles", "idle / cycles"].map(|it| metric(it, &sum)), [Some(0.5), Some(0.25)]);
    }

    #[test]
    fn a_sum_of_results_keeps_their_passes_apart() {
        let twice = combined(&[two_passes(), two_passes()], Combine::Repeated);
        assert_eq!(metric("stalls / cycles", &twice), Some(0.5));
        assert_eq!(twice.runs[1].evaluate(&"stalls / cycles".into(), 1.0), Some(0.5));
        let one_pass = counted(&[("cycles", 1000), ("idle", 0), ("stalls", 100)]);
        let mixed = combined(&[one_pass, two_passes()], Combine::Concurrent);
        assert_eq!(metric("stalls / cycles", &mixed), Some(0.3));
    }
}
