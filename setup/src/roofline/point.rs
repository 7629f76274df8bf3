//! What each region did in how long, from what it declared or from what was counted.

use std::collections::BTreeMap;

use rawpmc_model::names::declared;
use rawpmc_model::report::combine::add_new;
use rawpmc_model::report::{Region, Report, Scope, TIME, Verdict};
use rawpmc_model::{Code, Reason};
use serde::Serialize;

use super::roof::{Level, Precision};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Origin {
    Declared,
    Counted,
}

/// A number of operations or bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Amount {
    pub(super) total: f64,
    pub(super) origin: Origin,
}

/// The figures of the whole command or of one region.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Point {
    /// The wall time, which is above 0.
    pub(super) nanoseconds: f64,
    /// At least one precision has an amount, and so has at least one level.
    pub(super) flops: BTreeMap<Precision, Amount>,
    pub(super) bytes: BTreeMap<Level, Amount>,
    /// What its figures assume, or why they may be wrong.
    pub(super) marks: Vec<Reason>,
}

impl Point {
    pub(super) fn all_flops(&self) -> f64 {
        self.flops.values().map(|flops| flops.total).sum()
    }

    /// Whether some of its flops or bytes have that `origin`.
    fn has(&self, origin: Origin) -> bool {
        self.flops.values().chain(self.bytes.values()).any(|amount| amount.origin == origin)
    }

    pub(super) fn gflops(&self) -> f64 {
        self.all_flops() / self.nanoseconds
    }

    /// Operations for each byte that `level` moved, if it moved any.
    pub(super) fn intensity(&self, level: Level) -> Option<f64> {
        Some(self.all_flops() / self.bytes.get(&level).filter(|bytes| bytes.total > 0.0)?.total)
    }
}

/// Takes points from the report of one run.
pub(super) struct Reader<'a> {
    pub(super) report: &'a Report,
    /// How many CPUs the command had.
    pub(super) cpus: usize,
    /// The precision of operations that have no known one, if the user has named it.
    pub(super) precision: Option<Precision>,
}

impl Reader<'_> {
    pub(super) fn point(&self, region: &Region) -> Result<Point, Reason> {
        if region.is_invalid() {
            return Err(Code::Invalid.because(self.report.verdict_line(region)));
        }
        let mut point = Point::default();
        self.add_flops(region, &mut point);
        self.add_bytes(region, &mut point);
        let (cause, cure) = match (point.flops.is_empty(), point.bytes.is_empty()) {
            (true, true) => {
                ("its flops and bytes were neither counted nor declared", "rawpmc::work in a region")
            }
            (true, _) => ("its flops were neither counted nor declared", "rawpmc::work(\"flops\", N)"),
            (_, true) => ("its bytes were neither counted nor declared", "rawpmc::work(\"bytes\", N)"),
            _ if point.flops.values().chain(point.bytes.values()).all(|amount| amount.total == 0.0) => {
                ("it did no flops and moved no bytes", "a longer region")
            }
            _ => {
                point.nanoseconds = self.wall_time(region, &mut point.marks)? as f64;
                point.marks.extend(undeclared_work(region, &point));
                point.marks.extend(doubts(region, &point));
                return Ok(point);
            }
        };
        let lost = region.unavailable.iter().find(|absent| absent.name.starts_with(&declared("")));
        Err(lost.map_or(Code::NoValue.because(cause).with_cure(cure), |it| {
            it.reason.clone().in_context(&it.name)
        }))
    }

    fn add_flops(&self, region: &Region, point: &mut Point) {
        let assumed = self.precision.unwrap_or_default();
        let by_precision = |find: &dyn Fn(&str) -> Option<Amount>, noun| {
            let of =
                |precision: Precision| Some((precision, find(&format!("{}-{noun}", precision.prefix()))?));
            BTreeMap::from_iter(Precision::ALL.into_iter().filter_map(of))
        };
        let mut declared = by_precision(&|unit| self.declared(region, unit), "flops");
        if let Some(flops) = self.declared(region, "flops") {
            declared.entry(assumed).and_modify(|known| known.total += flops.total).or_insert(flops);
        }
        let mut counted = by_precision(&|metric| self.counted(region, metric), "flop");
        let undivided = counted.len() < Precision::ALL.len();
        if undivided {
            counted = self.counted(region, "flop").map(|flops| (assumed, flops)).into_iter().collect();
        }
        if declared.is_empty() || is_total(region) && !counted.is_empty() {
            if undivided && self.precision.is_none() {
                let cause = "the counters do not tell the precision, so it is taken to be double";
                point.marks.push(Code::Unconfirmed.because(cause).with_cure("--precision double or single"));
            }
            point.flops = counted;
        } else {
            point.flops = declared;
        }
    }

    fn add_bytes(&self, region: &Region, point: &mut Point) {
        for level in Level::ALL {
            let name = format!("{}-bytes", level.prefix());
            let plain = self.declared(region, "bytes").filter(|_| level == Level::Dram);
            let declared = [self.declared(region, &name), plain].into_iter().flatten();
            let declared = declared.reduce(|one, other| Amount { total: one.total + other.total, ..one });
            if declared.is_some() && !is_total(region) {
                point.bytes.extend(declared.map(|bytes| (level, bytes)));
                continue;
            }
            let counted = self.counted_bytes(region, level, &mut point.marks);
            point.bytes.extend(counted.or(declared).map(|bytes| (level, bytes)));
        }
        let is_counted = point.bytes.values().any(|bytes| bytes.origin == Origin::Counted);
        if is_counted && !point.bytes.contains_key(&Level::Dram) {
            let mark = Code::Incomplete
                .because("its DRAM bytes were not counted, so that roof may be the one that limits it");
            let cure = region.why_absent("dram-bytes").and_then(|reason| reason.cure.as_deref());
            point.marks.push(mark.with_cure(cure.unwrap_or("rawpmc doctor")));
        }
    }

    /// From the memory controllers, or else from the core's own events.
    fn counted_bytes(&self, region: &Region, level: Level, marks: &mut Vec<Reason>) -> Option<Amount> {
        if let Some(bytes) = self.counted(region, "dram-bytes").filter(|_| level == Level::Dram) {
            marks.push(
                Code::SharedMeter.because("its DRAM bytes are the whole machine's, with other programs'"),
            );
            add_new(marks, self.report.uncore_marks(region, "dram-bytes"));
            return Some(bytes);
        }
        let bytes = self.counted(region, &format!("{}-loaded-bytes", level.prefix()))?;
        if level == Level::Dram {
            marks.push(
                Code::Incomplete.because("its DRAM bytes are only those that it loaded, without write-backs"),
            );
        }
        Some(bytes)
    }

    fn counted(&self, region: &Region, metric: &str) -> Option<Amount> {
        Some(Amount { total: self.report.metric(region, metric)?.value, origin: Origin::Counted })
    }

    /// The whole command has what its outermost regions declare, unless two of them may hold the same work. They
    /// may if they cover several threads.
    fn declared(&self, region: &Region, unit: &str) -> Option<Amount> {
        let own = |region: &Region| Some(region.value(&declared(unit))?.total as f64);
        let amount = |total| Amount { total, origin: Origin::Declared };
        if !is_total(region) {
            return own(region).map(amount);
        }
        let is_outermost = |it: &&Region| it.parents.len() == 1 && it.thread().is_none() && own(it).is_some();
        let outermost = Vec::from_iter(self.report.regions.iter().filter(is_outermost));
        let are_apart = outermost.len() == 1 || outermost.iter().all(|it| it.scope == Scope::Whole);
        outermost.into_iter().filter_map(own).reduce(|a, b| a + b).filter(|_| are_apart).map(amount)
    }

    /// The time of a region adds up its threads and processes, so the wall time is that of the slowest one.
    fn wall_time(&self, region: &Region, marks: &mut Vec<Reason>) -> Result<u64, Reason> {
        let (threads, longest) = region.value(TIME).map_or((1, 0), |time| {
            let spread = time.across_threads.as_deref().or(time.across.as_ref());
            spread.map_or((1, time.total), |spread| (spread.results, spread.max))
        });
        if threads > self.cpus as u64 {
            let cause =
                format!("{threads} threads ran it, which is more than the CPUs, so its wall time is unknown");
            return Err(Code::NoValue.because(cause).with_cure("a process-wide region around all of them"));
        }
        if threads > 1 {
            marks.push(
                Code::Unconfirmed
                    .because(format_args!("its {threads} threads are taken to run at the same time")),
            );
        }
        if longest == 0 {
            return Err(Code::NoValue.because("it took no measurable time").with_cure("a longer region"));
        }
        Ok(longest)
    }
}

pub(super) fn is_total(region: &Region) -> bool {
    region.parents.is_empty()
}

/// The whole command may do work outside the regions that declare theirs.
fn undeclared_work(region: &Region, point: &Point) -> Option<Reason> {
    let cause = match point.has(Origin::Counted) {
        true => "a part of its figures is counted, and the rest is only what its regions declare",
        false => "its work is only what its regions declare",
    };
    (is_total(region) && point.has(Origin::Declared)).then(|| Code::Incomplete.because(cause))
}

/// The reasons of a region that put `point` in doubt. A context switch alone does not, and neither do other
/// threads if the region declares their work.
fn doubts(region: &Region, point: &Point) -> Vec<Reason> {
    let is_doubtful =
        region.verdicts.worst() > Verdict::Switched || region.values.iter().any(|value| value.estimated);
    let matters = |reason: &&Reason| match reason.code {
        Code::Switched => false,
        Code::OtherThreads => point.has(Origin::Counted),
        _ => is_doubtful,
    };
    region.reasons.iter().filter(matters).cloned().collect()
}

#[cfg(test)]
mod tests {
    use rawpmc_model::report::{Backend, Value};
    use rawpmc_model::{Formula, Ring};

    use super::*;

    fn region(parents: &[&str], values: &[&str]) -> Region {
        Region {
            parents: parents.iter().map(|&parent| parent.into()).collect(),
            values: values.iter().chain(&[TIME]).map(|name| Value::single(name, name, 10, 10)).collect(),
            ..Region::single("r", Verdict::Clean, None)
        }
    }

    /// The marks of the first of `regions`.
    fn marks(regions: Vec<Region>) -> Vec<Code> {
        let formulas = [("flop", "fp-ops"), ("dram-bytes", "64 * dram-accesses")]
            .map(|(name, text)| Formula { name: name.into(), expression: text.into(), ..Formula::default() });
        let report = Report { regions, formulas: formulas.into(), ..Report::new(Backend::Perf, Ring::User) };
        let reader = Reader { report: &report, cpus: 1, precision: Some(Precision::Double) };
        reader.point(&report.regions[0]).unwrap().marks.iter().map(|mark| mark.code).collect()
    }

    #[test]
    fn a_total_with_counted_flops_is_marked_if_its_bytes_are_only_declared() {
        let inner = region(&["total"], &["declared-flops", "declared-bytes"]);
        assert_eq!(marks(vec![region(&[], &["fp-ops"]), inner.clone()]), [Code::Incomplete]);
        assert_eq!(marks(vec![inner]), []);
    }

    #[test]
    fn dram_bytes_from_channels_that_took_turns_are_marked() {
        let mut total = region(&[], &["dram-accesses", "fp-ops"]);
        total.values[0].sharing = Some(Box::default());
        assert_eq!(marks(vec![total.clone()]), [Code::SharedMeter]);
        total.values[0].estimated = true;
        assert_eq!(marks(vec![total]), [Code::SharedMeter, Code::Multiplexed]);
    }
}
