//! `--fail-above`: whether a change is a regression.

use std::str::FromStr;

use rawpmc::internal::events;
use serde::Serialize;

use super::change::Finding;
use super::comparison::{Comparison, RegionChange, Row};
use super::words::signed;

const EXPECTED: &str = "expected EVENT=PERCENT with a limit of 0 or more, such as instructions=1";
const CHOOSE_WHAT_BOTH_HAVE: &str =
    "gate on an event that both results have, and choose regions with --region or --ignore-unmatched";
const MEND_THE_COMMAND: &str = "measure again once it succeeds, or with `run -i` if its status is expected";

/// The most that a figure may rise.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gate {
    name: String,
    percent: f64,
}

/// The gates of one `--fail-above`.
#[derive(Clone, Debug)]
pub(crate) struct Gates(pub(super) Vec<Gate>);

impl FromStr for Gates {
    type Err = String;

    /// A comma between slashes is part of an event's name.
    fn from_str(text: &str) -> Result<Self, String> {
        let gates: Vec<Gate> = events::syntax::split(text).map(str::parse).collect::<Result<_, _>>()?;
        if gates.is_empty() { Err(EXPECTED.into()) } else { Ok(Self(gates)) }
    }
}

impl FromStr for Gate {
    type Err = String;

    /// An event's name may itself hold `=`, so the limit is what follows the last one.
    fn from_str(text: &str) -> Result<Self, String> {
        let gate = text.rsplit_once('=').and_then(|(name, limit)| {
            let percent: f64 = limit.trim().trim_end_matches('%').trim_end().parse().ok()?;
            Some(Self { name: name.trim().into(), percent })
        });
        gate.filter(|gate| !gate.name.is_empty() && gate.percent.is_finite() && gate.percent >= 0.0)
            .ok_or_else(|| EXPECTED.into())
    }
}

/// How a gate came out. Later variants decide the exit status over earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    Passed,
    /// Passed, but with a doubt that the user must see.
    Doubtful,
    /// There was nothing to judge.
    Unjudged,
    Failed,
}

/// One gate's outcome, in one region or in all that passed.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Ruling {
    pub(crate) event: String,
    pub(crate) limit_percent: f64,
    pub(crate) outcome: Outcome,
    pub(crate) message: String,
    /// What to try if it could not be judged.
    #[serde(skip)]
    pub(crate) cure: &'static str,
}

impl Gate {
    /// A ruling for each region that does not plainly pass, and one for all that do.
    pub(super) fn judge(&self, comparison: &Comparison, ignore_unmatched: bool) -> Vec<Ruling> {
        let verdicts = comparison.regions.iter().filter_map(|region| {
            if let Some(failure) = &region.failure {
                let why = format!("in `{}` is not judged: {failure}", region.title);
                return Some(Ruling { cure: MEND_THE_COMMAND, ..self.ruling(Outcome::Unjudged, why) });
            }
            let (outcome, why) = self.objection(region)?;
            Some(self.ruling(outcome, format!("in `{}` {why}", region.title)))
        });
        let mut rulings: Vec<Ruling> = verdicts.collect();
        let passed = comparison.regions.len() - rulings.len();
        let unmatched = if ignore_unmatched { Outcome::Doubtful } else { Outcome::Unjudged };
        rulings.extend(
            comparison.unmatched.iter().map(|why| self.ruling(unmatched, format!("is not judged: {why}"))),
        );
        if passed > 0 {
            let regions = rawpmc::internal::report::text::plural(passed as u64, "region");
            rulings.push(self.ruling(Outcome::Passed, format!("is within {} % in {regions}", self.percent)));
        }
        rulings
    }

    fn ruling(&self, outcome: Outcome, predicate: String) -> Ruling {
        let message = format!("{} {predicate}", self.name);
        Ruling {
            event: self.name.clone(),
            limit_percent: self.percent,
            outcome,
            message,
            cure: CHOOSE_WHAT_BOTH_HAVE,
        }
    }

    fn objection(&self, region: &RegionChange) -> Option<(Outcome, String)> {
        let is_it = |name: &str| name.eq_ignore_ascii_case(&self.name);
        if let Some(row) = region.rows.iter().find(|row| is_it(&row.name)) {
            return self.objection_to(row, region);
        }
        let why = match region.absent.iter().find(|(name, _)| is_it(name)) {
            Some((_, reason)) => format!("is {reason}"),
            None => {
                let names: Vec<&str> = region.rows.iter().map(|row| &row.name[..]).collect();
                format!("is absent from both results, which have {}", names.join(", "))
            }
        };
        Some((Outcome::Unjudged, why))
    }

    fn objection_to(&self, row: &Row, region: &RegionChange) -> Option<(Outcome, String)> {
        let rise =
            format!("changed by {}, above the limit of {} %", signed(row.change.percent), self.percent);
        if row.change.percent > self.percent {
            return Some(match row.change.finding() {
                Finding::NoClearChange => {
                    (Outcome::Doubtful, format!("{rise} but within the noise; measure more runs"))
                }
                Finding::NoInterval => (Outcome::Failed, format!("{rise} (no interval)")),
                Finding::Higher | Finding::Lower => (Outcome::Failed, rise),
            });
        }
        let mean = row.mean_change.filter(|&mean| mean > self.percent);
        let mark = row.old.mark.as_ref().or(row.new.mark.as_ref());
        let doubt = (region.doubt.clone())
            .or_else(|| mean.map(|mean| format!("the mean per call changed by {}", signed(mean))))
            .or_else(|| mark.map(|mark| format!("is marked: {mark}")))?;
        Some((Outcome::Doubtful, format!("is within {} %, but {doubt}", self.percent)))
    }
}
