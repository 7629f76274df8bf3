//! Reasons why a figure that looks within its limit has not been shown to be.

use rawpmc_model::expr::Expr;
use rawpmc_model::report::Verdict;
use rawpmc_model::report::combine::unlike;

use super::checks::Check;
use super::side::{Quantity, Side};

/// Counts that agree within this many per cent hold none of other tasks' work, which never repeats.
const AGREEMENT: f64 = 0.1;

const MEASURE_ALIKE: &str = "measure both in the same way, on the same machine";
const MEASURE_AGAIN: &str = "measure again; `rawpmc report FILE` gives the cause";

/// What keeps a gate from passing a figure.
#[derive(Debug)]
pub(super) struct Doubt {
    pub(super) cause: String,
    pub(super) cure: &'static str,
    /// Whether the two sides count different things, so that a rise shows nothing either.
    pub(super) is_mismatch: bool,
}

pub(super) fn about(sides: [&Side<'_>; 2], found: [Quantity<'_>; 2], checks: &[Check]) -> Option<Doubt> {
    let doubt = |cure, is_mismatch| move |cause| Doubt { cause, cure, is_mismatch };
    let agree = checks.iter().all(|check| check.percent.abs() <= AGREEMENT);
    let in_either = || [1, 0].into_iter().find_map(|at| in_side(sides[at], found[at], agree));
    (mismatch(sides, found).map(doubt(MEASURE_ALIKE, true)))
        .or_else(|| in_either().map(doubt(MEASURE_AGAIN, false)))
        .or_else(|| in_settings(sides, found[0]).map(doubt(MEASURE_ALIKE, false)))
}

fn mismatch(sides: [&Side<'_>; 2], found: [Quantity<'_>; 2]) -> Option<String> {
    let [old, new] = sides.map(|side| side.result.report.ring);
    let plain = |expression: &Expr| expression.renamed(str::to_ascii_lowercase).to_string().replace(' ', "");
    if let Some(cause) = unlike_scopes(sides).filter(|_| !matches!(found[0], Quantity::Energy(_))) {
        return Some(cause);
    }
    match found {
        _ if old != new && found[0].needs_counter() => Some(format!("the rings are {old} and {new}")),
        [Quantity::Metric(old), Quantity::Metric(new)] => {
            let [old, new] = [old, new].map(|metric| &metric.formula.expression);
            (plain(old) != plain(new)).then(|| format!("its formulas are `{old}` and `{new}`"))
        }
        [Quantity::Count(old), Quantity::Count(new)] | [Quantity::Mean(old), Quantity::Mean(new)] => {
            unlike(old, new)
        }
        _ => None,
    }
}

/// A process-wide region has the work of all threads and the wall time. Any other has those of the threads that enter it.
pub(super) fn unlike_scopes(sides: [&Side<'_>; 2]) -> Option<String> {
    let [wide, other] = match sides.map(Side::is_process_wide) {
        [true, false] => [&sides[0].result.name, &sides[1].result.name],
        [false, true] => [&sides[1].result.name, &sides[0].result.name],
        _ => return None,
    };
    Some(format!("it counts all threads of the process in {wide}, and only those that enter it in {other}"))
}

fn in_side(side: &Side<'_>, found: Quantity<'_>, agree: bool) -> Option<String> {
    let (name, region) = (&side.result.name, side.region);
    let mut verdicts = [Verdict::Invalid, Verdict::Unchecked].into_iter();
    if let Some(worst) = verdicts.find(|&verdict| region.calls_with(verdict) > 0) {
        return Some(format!("{name} has {worst} calls"));
    }
    if let Some(mark) = side.mark(found) {
        return Some(format!("it is marked in {name}: {mark}"));
    }
    // Even an empty region has the instructions and cycles of its own readings.
    let did_not_count =
        |event| region.value(event).is_some_and(|value| value.total == 0 && value.uncorrected == 0);
    match () {
        () if matches!(found, Quantity::Energy(energy) if energy.joules <= 0.0) => {
            Some(format!("the meter did not move in {name}"))
        }
        () if !found.needs_counter() => None,
        () if side.result.report.ring.counts_user()
            && ["instructions", "cycles"].into_iter().any(did_not_count) =>
        {
            Some(format!("the counters did not count in {name}"))
        }
        () => (!agree && side.calls_with_other_tasks() >= region.calls.div_ceil(2))
            .then(|| format!("the counts in {name} may include other tasks' work")),
    }
}

fn in_settings(sides: [&Side<'_>; 2], found: Quantity<'_>) -> Option<String> {
    let [old, new] = sides.map(|side| &side.result.report);
    if old.backend != new.backend && found.needs_counter() {
        return Some(format!("the back ends are {} and {}", old.backend, new.backend));
    }
    let (old, new) = (old.machine.as_ref()?, new.machine.as_ref()?);
    let processors = [(&old.model, &new.model), (&old.processor, &new.processor)];
    let mut known = processors.into_iter().filter_map(|(old, new)| old.as_ref().zip(new.as_ref()));
    let (old, new) = known.find(|(old, new)| old != new && !sides[0].is_repeatable(found))?;
    Some(format!("it depends on the processor, and those are {old} and {new}"))
}
