//! Which roof limits a point.

use std::collections::BTreeMap;

use rawpmc_model::report::text::percent;
use rawpmc_model::{Code, Reason};
use serde::Serialize;

use super::ceilings::Ceilings;
use super::point::{Origin, Point};
use super::roof::{Level, Precision, Roof};

/// Code that reaches this share of a roof cannot gain much more without doing less of that work.
const NEAR: f64 = 0.6;
/// Code that only loads may have a far lower ceiling. This share of that one also counts as near.
const NEAR_LOADS: f64 = 0.8;

/// Where a point lies with respect to its roof.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) enum Position {
    #[serde(rename = "at-roof")]
    At,
    #[serde(rename = "below-roof")]
    Below,
    /// That cannot be, so the point or the ceiling is wrong.
    #[serde(rename = "above-roof")]
    Above,
}

/// A point, held against the ceilings.
#[derive(Clone, Debug)]
pub(super) struct Finding {
    pub(super) point: Point,
    /// The roof of which it reaches the largest share, and that share.
    pub(super) roof: Roof,
    pub(super) share: f64,
    /// The share of each level's bandwidth that it takes.
    pub(super) levels: BTreeMap<Level, f64>,
    /// The share of `roof` that loads alone can reach, if it is a bandwidth.
    loads: Option<f64>,
    /// Whether the ceiling of `roof` may be too low.
    is_disturbed: bool,
}

impl Finding {
    pub(super) fn new(mut point: Point, ceilings: &Ceilings) -> Result<Self, Reason> {
        let share = |roof: Roof, total: f64| {
            let lacking = || Code::NoValue.because(format_args!("there is no ceiling `{}`", roof.key()));
            Ok::<_, Reason>(total / point.nanoseconds / ceilings.rates.get(&roof).ok_or_else(lacking)?)
        };
        // Both precisions use the same units, so their shares add up.
        let flops = point.flops.iter().filter(|(_, flops)| flops.total > 0.0);
        let arithmetic = flops.map(|(&precision, flops)| share(Roof::Peak(precision), flops.total));
        let arithmetic = (Roof::Peak(main_precision(&point)), arithmetic.sum::<Result<f64, _>>()?);
        let (mut levels, mut lacking) = (BTreeMap::new(), Vec::new());
        for (&level, bytes) in &point.bytes {
            match share(Roof::Bandwidth(level), bytes.total) {
                Ok(share) => _ = levels.insert(level, share),
                Err(reason) => lacking.push(reason),
            }
        }
        if levels.is_empty() {
            return Err(lacking.remove(0));
        }
        let bandwidths = levels.iter().map(|(&level, &share)| (Roof::Bandwidth(level), share));
        let (roof, share) =
            bandwidths.fold(arithmetic, |most, next| if next.1 > most.1 { next } else { most });
        let is_disturbed = ceilings.measurement.disturbed.contains_key(&roof);
        point.marks.extend(lacking);
        if is_disturbed {
            let cause = "the ceiling was measured on a busy machine, so the true share may be lower";
            point.marks.push(Code::SharedCpu.because(cause));
        }
        let loads = roof
            .level()
            .and_then(|level| Some(ceilings.rates.get(&Roof::Loads(level))? / ceilings.rates[&roof]));
        Ok(Self { point, roof, share, levels, loads, is_disturbed })
    }

    pub(super) fn position(&self) -> Position {
        if self.share > 1.0 {
            Position::Above
        } else if self.share >= NEAR || self.loads.is_some_and(|loads| self.share >= NEAR_LOADS * loads) {
            Position::At
        } else {
            Position::Below
        }
    }

    /// The level of whose bandwidth it takes the largest share.
    pub(super) fn busiest_level(&self) -> Level {
        *self.levels.iter().max_by(|one, other| one.1.total_cmp(other.1)).expect("it has a level").0
    }

    /// What it means for the region called `name`.
    pub(super) fn sentence(&self, name: &str) -> String {
        let (limit, suspects) = match self.roof {
            Roof::Bandwidth(level) | Roof::Loads(level) => {
                (format!("{level} bandwidth"), "latency or other work")
            }
            Roof::Peak(precision) | Roof::Arithmetic(precision, _) => {
                let precision = if precision == Precision::Double { "double" } else { "single" };
                (
                    format!("{precision}-precision arithmetic"),
                    "narrow vectors, dependent operations or other work",
                )
            }
        };
        let share = percent(self.share);
        let loads = self.loads.filter(|_| self.share < NEAR);
        let loads = loads
            .map(|loads| format!(", where loads alone can reach {}", percent(loads)))
            .unwrap_or_default();
        match self.position() {
            Position::At if self.is_disturbed => {
                format!("`{name}` may be limited by {limit}: it reaches at most {share} of that roof{loads}")
            }
            Position::At => {
                format!("`{name}` is limited by {limit}: it reaches {share} of that roof{loads}")
            }
            Position::Below => format!(
                "`{name}` is under the roof of {limit}, but reaches only {share} of it: look for {suspects}"
            ),
            Position::Above => {
                format!(
                    "`{name}` has no finding: it lies above the roof of {limit}, so {}",
                    self.explanation()
                )
            }
        }
    }

    /// How a point can have come to lie above its roof.
    fn explanation(&self) -> String {
        let is_declared = self.point.flops.values().any(|flops| flops.origin == Origin::Declared);
        let point = match self.roof {
            Roof::Bandwidth(level) if self.point.bytes[&level].origin == Origin::Counted => {
                "the count is too high"
            }
            Roof::Bandwidth(Level::Cache(1)) => "it declares too many bytes",
            Roof::Bandwidth(_) => {
                "a nearer cache serves bytes that it declares (declare them as `l2-bytes`, say)"
            }
            Roof::Peak(Precision::Double) if is_declared => {
                "it declares too many flops, or they are single precision"
            }
            _ if is_declared => "it declares too many flops",
            _ => "the count or its precision is wrong",
        };
        format!("either {point}, or the ceiling is too low (--fresh measures it again)")
    }
}

/// The precision in which `point` does most of its operations.
pub(super) fn main_precision(point: &Point) -> Precision {
    let most = point.flops.iter().rev().max_by(|one, other| one.1.total.total_cmp(&other.1.total));
    most.map_or(Precision::Double, |(&precision, _)| precision)
}
