//! The interval of a metric where there are too few runs for one, from the spread of the calls.

use indexmap::IndexSet;
use rawpmc_model::expr::Expr;

use super::change::Change;
use super::side::Side;

/// The interval around `percent`, which is the change of `expression` for the mean call.
///
/// Each count of the formula has an interval for its median. The metric of the median call is worked out with each
/// count at either end of its interval, and the effects are added up, since counts may vary together in any way.
/// As for a mean, the result is widened until it includes `percent` with the same margins.
pub(super) fn by_calls(sides: [&Side<'_>; 2], expression: &Expr, percent: f64) -> Option<(f64, f64)> {
    // Counts from different passes are not of the same calls.
    sides.iter().all(|side| side.region.passes.is_empty()).then_some(())?;
    let [old, new] = sides.map(|side| side.region);
    let before = expression.eval(|name| Some(old.value(name)?.median as f64))?;
    let change_with = |moved: Option<(&str, f64)>| {
        let count = |name: &str| match moved {
            Some((which, count)) if which == name => Some(count),
            _ => Some(new.value(name)?.median as f64),
        };
        Some(Change::between(before, expression.eval(count)?).percent).filter(|percent| percent.is_finite())
    };
    let (middle, mut below, mut above) = (change_with(None)?, 0.0, 0.0);
    for name in IndexSet::<_>::from_iter(expression.names()) {
        let (from, to) = old.value(name).zip(new.value(name))?;
        let ends = <[f64; 2]>::from(Change::of_medians(from, to).interval?);
        let [one, other] =
            ends.map(|end| change_with(Some((name, from.median as f64 * (1.0 + end / 100.0)))));
        below += middle - one?.min(other?).min(middle);
        above += one?.max(other?).max(middle) - middle;
    }
    Some((middle.min(percent) - below, middle.max(percent) + above))
}
