//! The group `memory`: DRAM traffic in all and for each socket.

use std::collections::BTreeSet;

use rawpmc_model::names::UNCORE_TIME;
use rawpmc_model::uncore::{Controllers, Counter, Figure, LINE_BYTES, Plan, Terms, WHOLE_MACHINE};
use rawpmc_model::{Absent, Better, Code, Error, Formula, Result};

use super::pmu::Pmus;

/// The metrics of the bytes that were read, and of those that were written.
pub const DRAM_BYTES_BY_DIRECTION: [&str; 2] = ["dram-read-bytes", "dram-write-bytes"];
/// The metric of both.
pub const DRAM_BYTES: &str = "dram-bytes";
const BANDWIDTH: &str = "dram-gb-per-s";

/// The counters of all channels. Either the first two lists are empty, or the last is.
#[derive(Default)]
struct Channels {
    reads: Vec<Counter>,
    writes: Vec<Counter>,
    accesses: Vec<Counter>,
}

/// Adds the figures and metrics of the first of `ways` that the kernel offers, or the reason why it offers none.
pub(super) fn add(plan: &mut Plan, ways: &[Controllers], pmus: &Pmus) {
    let unknown = || {
        Error::from(
            Code::NoSuchEvent.because("no events of the memory controllers are known for this processor"),
        )
        .with_cure("-e with an event that `rawpmc list --uncore` shows")
    };
    let way = ways.iter().find(|way| pmus.boxes(&way.pmu).is_ok()).or(ways.first()).ok_or_else(unknown);
    let (way, channels) = match way.and_then(|way| Ok((way, Channels::of(way, pmus)?))) {
        Ok(found) => found,
        Err(error) => {
            let names = DRAM_BYTES_BY_DIRECTION.into_iter().chain([DRAM_BYTES, BANDWIDTH]);
            return plan.selection.absent.extend(names.map(|name| Absent::new(name, error.clone())));
        }
    };
    plan.all_populated = way.all_populated;
    plan.selection.notes.extend(way.note.clone());
    if channels.reads.is_empty() {
        let reason = Code::NoSuchEvent.because("this processor counts reads and writes only together");
        let absent = |name| Absent::new(name, reason.clone().with_cure(DRAM_BYTES));
        plan.selection.absent.extend(DRAM_BYTES_BY_DIRECTION.map(absent));
    }
    channels.add_to(plan, "", WHOLE_MACHINE, |_| true);
    let sockets = BTreeSet::from_iter(pmus.sockets.values());
    for socket in sockets.iter().filter(|_| sockets.len() > 1) {
        let is_there = |counter: &Counter| pmus.sockets.get(&counter.attributes.cpu) == Some(socket);
        channels.add_to(plan, &format!("-socket{socket}"), &format!("socket {socket}"), is_there);
    }
}

impl Channels {
    /// It fails unless it has every channel, since a part of the traffic would pass for the whole.
    fn of(way: &Controllers, pmus: &Pmus) -> Result<Self> {
        let newer = way.linux.as_ref().map_or("a newer kernel".into(), |it| format!("Linux {it} or later"));
        let lacking = |cause: String| Error::from(Code::Incomplete.because(cause).with_cure(&newer));
        let boxes = pmus.boxes(&way.pmu).map_err(|error| match &way.linux {
            Some(_) if pmus.has_driver_of(&way.pmu) => error.with_cure(&newer),
            _ => error,
        })?;
        if boxes.len() < way.boxes {
            return Err(lacking(format!(
                "the kernel lists {} of {} memory channels",
                boxes.len(),
                way.boxes
            )));
        }
        let whole_box = [Terms::default()];
        let selectors = if way.channels.is_empty() { &whole_box[..] } else { &way.channels };
        let (mut all, mut numbers, mut sockets) = (Self::default(), 0.., BTreeSet::<usize>::new());
        for pmu in boxes {
            for cpu in pmus.readers(pmu)?.iter() {
                sockets.extend(pmus.sockets.get(&cpu));
                for selector in selectors {
                    let channel = numbers.next();
                    let counter = |terms: &Terms| match pmu.encode(&terms.over(selector), cpu) {
                        Ok(attributes) => Ok(Counter { attributes, channel }),
                        Err(error) => Err(lacking(error.reason().cause.clone())),
                    };
                    let counters = |events: &[Terms]| events.iter().map(counter).collect::<Result<Vec<_>>>();
                    all.reads.extend(counters(&way.reads)?);
                    all.writes.extend(counters(&way.writes)?);
                    all.accesses.extend(counters(&way.accesses)?);
                }
            }
        }
        match pmus.sockets.values().find(|socket| !sockets.contains(socket)) {
            Some(socket) => Err(lacking(format!("the kernel lists no `{}` for socket {socket}", way.pmu))),
            None => Ok(all),
        }
    }

    /// Adds the figures and metrics of the counters in one `scope`. Their names end in `suffix`.
    fn add_to(&self, plan: &mut Plan, suffix: &str, scope: &str, is_in_scope: impl Fn(&Counter) -> bool) {
        let mut metric = |name: &str, label: &str, unit: &str, better, expression: String| {
            plan.selection.formulas.push(Formula {
                name: format!("{name}{suffix}"),
                label: format!("{label} ({scope})"),
                unit: unit.into(),
                expression: expression.into(),
                better,
                share: None,
            });
        };
        let kinds = [
            (
                "dram-reads",
                "DRAM Lines Read",
                &self.reads,
                Some((DRAM_BYTES_BY_DIRECTION[0], "DRAM Bytes Read")),
            ),
            (
                "dram-writes",
                "DRAM Lines Written",
                &self.writes,
                Some((DRAM_BYTES_BY_DIRECTION[1], "DRAM Bytes Written")),
            ),
            ("dram-accesses", "DRAM Lines Moved", &self.accesses, None),
        ];
        let mut names = Vec::new();
        for (name, label, counters, in_bytes) in kinds.into_iter().filter(|kind| !kind.2.is_empty()) {
            let name = format!("{name}{suffix}");
            if let Some((metric_name, label)) = in_bytes {
                metric(metric_name, label, "", Some(Better::Lower), format!("{LINE_BYTES} * {name}"));
            }
            names.push(name.clone());
            let counters = counters.iter().copied().filter(&is_in_scope).collect();
            plan.figures.push(Figure { name, label: label.into(), scope: scope.into(), counters });
        }
        let bytes = format!("{LINE_BYTES} * ({})", names.join(" + "));
        metric(DRAM_BYTES, "DRAM Bytes Moved", "", Some(Better::Lower), bytes.clone());
        metric(BANDWIDTH, "DRAM Bandwidth", "GB/s", None, format!("{bytes} / {UNCORE_TIME}"));
    }
}
