//! A region's energy over all its calls, and the reasons to doubt it.

use std::sync::Arc;
use std::time::Duration;

use rawpmc_model::report::Energy;
use rawpmc_model::{Absent, Code, Reason};

use super::discovery::{Catalog, Label};
use super::domain::{Domain, Quantity};
use super::reading::Reading;

/// RAPL steps about this often.
pub(super) const UPDATE: Duration = Duration::from_millis(1);
/// A figure that may be off by one part in this many is marked.
const TOLERANCE: u32 = 10;
/// The shortest time that has a figure, unless it is aligned. Calls that are shorter on average are marked.
pub const RESOLUTION: Duration = rawpmc_read::powercap::RESOLUTION;

const SHORTEST_SUSPEND: Duration = Duration::from_millis(100);

/// A rise of only a few steps still gives a figure if one step, spread over the time, is less than this.
const NEGLIGIBLE_WATTS: f64 = 0.1;

/// Why an open counter has no figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Absence {
    NotMeasured,
    Unreadable,
    Stuck,
    TooShort,
    TooShortAligned,
    TooCoarse,
}

impl Absence {
    fn reason(self) -> Reason {
        let below_resolution = |why| Code::BelowResolution.because(format_args!("below resolution: {why}"));
        match self {
            Self::NotMeasured => Code::NotMeasured.because("no region has been measured yet"),
            Self::Unreadable => {
                Code::Unreadable.because("its counter could not be read, or was reset, during the region")
            }
            Self::Stuck => Code::Unreadable.because("its counter did not move"),
            Self::TooShort => below_resolution("RAPL updates once a millisecond, so a figure needs 10 ms")
                .with_cure("a longer region, or many calls of a named one"),
            Self::TooShortAligned => {
                below_resolution("even an aligned region needs 1 ms").with_cure("a longer one")
            }
            Self::TooCoarse => {
                below_resolution("its counter rose by fewer than 10 steps").with_cure("a longer region")
            }
        }
    }
}

/// The energy of any number of calls of one region.
#[derive(Clone, Debug)]
pub struct Totals {
    catalog: Arc<Catalog>,
    calls: u64,
    pub(super) sums: Vec<Sum>,
}

/// What one counter measured over all calls.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sum {
    pub energy: Quantity,
    pub time: Duration,
    /// The calls that gave a difference.
    pub calls: u64,
    /// In an aligned region, the energy that the waits for an update drew.
    pub joules_of_waits: Option<f64>,
    /// For how much of the time it is unknown whose energy was counted.
    pub uncertain_time: Duration,
    may_have_wrapped: bool,
    strayed: bool,
    has_ever_moved: bool,
}

impl Sum {
    fn add(&mut self, other: &Self) {
        self.energy.0 += other.energy.0;
        self.time += other.time;
        self.calls += other.calls;
        if let Some(joules) = other.joules_of_waits {
            *self.joules_of_waits.get_or_insert(0.0) += joules;
        }
        self.uncertain_time += other.uncertain_time;
        self.may_have_wrapped |= other.may_have_wrapped;
        self.strayed |= other.strayed;
        self.has_ever_moved |= other.has_ever_moved;
    }

    fn joules(&self) -> f64 {
        (self.energy.joules() - self.joules_of_waits.unwrap_or(0.0)).max(0.0)
    }

    fn watts(&self) -> f64 {
        self.joules() / self.time.max(Duration::from_nanos(1)).as_secs_f64()
    }

    fn shortest(&self) -> Duration {
        if self.joules_of_waits.is_some() { UPDATE } else { RESOLUTION }
    }

    /// Whether the mean call is too short to resolve.
    fn is_too_short(&self) -> bool {
        self.time.as_nanos() < self.shortest().as_nanos() * u128::from(self.calls)
    }

    /// Whether all its calls together are too little to measure with a counter that rises by `step`.
    fn below_resolution(&self, step: Quantity) -> Option<Absence> {
        // Short calls may all have fallen between the updates.
        if self.time < self.shortest() || self.is_too_short() && self.energy.0 == 0 {
            return Some(if self.joules_of_waits.is_some() {
                Absence::TooShortAligned
            } else {
                Absence::TooShort
            });
        }
        let is_coarse = step.joules() > NEGLIGIBLE_WATTS * self.time.as_secs_f64();
        (is_coarse && self.joules() < step.joules() * f64::from(TOLERANCE)).then_some(Absence::TooCoarse)
    }
}

impl Totals {
    pub(super) fn new(catalog: Arc<Catalog>) -> Self {
        Self { sums: vec![Sum::default(); catalog.labels.len()], calls: 0, catalog }
    }

    /// The calls of all `parts`, which must come from the same sensors. `None` if there is no part.
    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let mut parts = parts.into_iter();
        let mut all = parts.next()?.clone();
        for part in parts {
            all.calls += part.calls;
            all.sums.iter_mut().zip(&part.sums).for_each(|(sum, more)| sum.add(more));
        }
        Some(all)
    }

    /// Forgets all calls.
    pub fn clear(&mut self) {
        self.calls = 0;
        self.sums.fill(Sum::default());
    }

    /// Adds one call. Never allocates.
    pub fn add(&mut self, start: &Reading, end: &Reading) {
        self.calls += 1;
        if end.suspended > start.suspended + SHORTEST_SUSPEND {
            return;
        }
        let ends = start.points.iter().zip(&end.points);
        for ((sum, label), (first, last)) in self.sums.iter_mut().zip(&self.catalog.labels).zip(ends) {
            if !first.is_read || !last.is_read || first.jumps != last.jumps || last.time < first.time {
                continue;
            }
            let is_outside = |cpu: Option<usize>| {
                label.covers.as_ref().zip(cpu).is_some_and(|(cpus, cpu)| !cpus.contains(cpu))
            };
            sum.add(&Sum {
                energy: Quantity(last.energy.0.saturating_sub(first.energy.0)),
                time: last.time - first.time,
                calls: 1,
                joules_of_waits: None,
                uncertain_time: start.span() + end.span(),
                may_have_wrapped: first.long_gaps != last.long_gaps,
                strayed: is_outside(start.cpu) || is_outside(end.cpu),
                has_ever_moved: last.energy.0 > 0,
            });
        }
    }

    /// The figure for `domain`, in any letter case. `package-N` also names the region's own socket.
    pub fn get(&self, domain: &str) -> Option<Energy> {
        self.find(domain)?.ok()
    }

    /// Why `domain` has no figure. `None` if it has one, or if there is no such domain.
    pub fn why_absent(&self, domain: &str) -> Option<Reason> {
        match self.find(domain) {
            Some(found) => Some(found.err()?.reason()),
            None => Some(Absent::find(&self.figures().1, domain)?.reason.clone()),
        }
    }

    /// The reason, if `domain` has no figure only because too little has been measured so far.
    pub fn below_resolution(&self, domain: &str) -> Option<Reason> {
        self.why_absent(domain).filter(|reason| reason.code == Code::BelowResolution)
    }

    fn find(&self, domain: &str) -> Option<Result<Energy, Absence>> {
        let is_named = |label: &Label| {
            let numbered = format!("{}-{}", label.domain.name(), label.package);
            [&label.name, &numbered].iter().any(|name| name.eq_ignore_ascii_case(domain.trim()))
        };
        self.domains().find(|(labels, _)| is_named(&labels[0])).map(|(labels, sums)| self.judge(labels, sums))
    }

    /// The exact energy of all sockets together. `None` if one of them has none, or may have missed a wrap.
    pub fn all_packages(&self) -> Option<Quantity> {
        if self.catalog.absent.iter().any(|(name, _)| name.starts_with(Domain::Package.name())) {
            return None;
        }
        let parts = self.catalog.labels.iter().zip(&self.sums);
        let packages = parts.filter(|(label, _)| label.domain == Domain::Package);
        let exact = |sum: &Sum| (sum.calls == self.calls && !sum.may_have_wrapped).then_some(sum.energy.0);
        packages.map(|(_, sum)| exact(sum)).sum::<Option<u128>>().map(Quantity)
    }

    /// The energy of each domain that has a figure, and the reason for each that has none.
    pub fn figures(&self) -> (Vec<Energy>, Vec<Absent>) {
        let (mut figures, mut absent) = (Vec::new(), Vec::new());
        for (labels, sums) in self.domains() {
            match self.judge(labels, sums) {
                Ok(energy) => figures.push(energy),
                Err(absence) => absent.push(Absent::new(&labels[0].name, absence.reason())),
            }
        }
        absent.extend(self.catalog.absent.iter().map(|(name, why)| Absent::new(name, why.reason().clone())));
        (figures, absent)
    }

    /// One counter's mean power, if it is fit to be a baseline.
    pub(super) fn baseline_watts(&self, index: usize) -> Option<f64> {
        let sum = &self.sums[index];
        (sum.calls > 0 && !sum.may_have_wrapped && !sum.is_too_short()).then(|| sum.watts())
    }

    pub(super) fn step(&self, index: usize) -> Quantity {
        self.catalog.labels[index].step
    }

    /// Each domain with the counters of its dies.
    fn domains(&self) -> impl Iterator<Item = (&[Label], &[Sum])> {
        self.catalog.labels.chunk_by(|a, b| a.name == b.name).scan(0, |next, labels| {
            *next += labels.len();
            Some((labels, &self.sums[*next - labels.len()..*next]))
        })
    }

    fn judge(&self, labels: &[Label], sums: &[Sum]) -> Result<Energy, Absence> {
        if self.calls == 0 {
            return Err(Absence::NotMeasured);
        }
        if sums.iter().any(|sum| sum.calls == 0) {
            return Err(Absence::Unreadable);
        }
        if let Some(absence) =
            labels.iter().zip(sums).find_map(|(label, sum)| sum.below_resolution(label.step))
        {
            return Err(absence);
        }
        if sums.iter().all(|sum| !sum.has_ever_moved) {
            return Err(Absence::Stuck);
        }
        let marks = labels.iter().zip(sums).map(|(label, sum)| self.marks(label, sum));
        Ok(Energy {
            domain: labels[0].name.clone(),
            joules: sums.iter().map(Sum::joules).sum(),
            watts: sums.iter().map(Sum::watts).sum(),
            idle_watts: labels.iter().map(|label| label.idle_watts).sum(),
            marks: marks.max_by_key(Vec::len).unwrap_or_default(),
        })
    }

    fn marks(&self, label: &Label, sum: &Sum) -> Vec<Reason> {
        let mut marks = Vec::new();
        if sum.calls < self.calls {
            marks.push(Code::Incomplete.because(format_args!(
                "incomplete: only {} of {} calls could be read",
                sum.calls, self.calls
            )));
        }
        if sum.may_have_wrapped {
            marks.push(
                Code::MayHaveWrapped
                    .because("may be too low: the region is long enough for the counter to wrap unseen"),
            );
        }
        marks.extend(resolution_mark(label, sum));
        if let Some(cpus) = label.covers.as_ref().filter(|_| sum.strayed) {
            marks.push(
                Code::Moved.because(format_args!("covers only CPU {cpus}, and the region ran elsewhere")),
            );
        }
        if label.is_filtered {
            marks.push(Code::Distorted.because("energy filtering is on, and distorts RAPL by up to half"));
        }
        marks
    }
}

fn resolution_mark(label: &Label, sum: &Sum) -> Option<Reason> {
    let steps_per_call = sum.joules() / label.step.joules() / sum.calls as f64;
    let is_uncertain = sum.uncertain_time > sum.time / TOLERANCE;
    match sum.joules_of_waits {
        None if sum.is_too_short() => Some(Code::BelowResolution.because(
            "below resolution: RAPL updates once a millisecond, so a sum of calls under 10 ms is an estimate",
        )),
        None if is_uncertain => {
            Some(Code::Distorted.because("disturbed: reading the counters took over a tenth of the time"))
        }
        Some(_) if is_uncertain => {
            Some(Code::Distorted.because("not aligned: the wait for an update was disturbed"))
        }
        _ if steps_per_call < TOLERANCE.into() => {
            Some(Code::BelowResolution.because("below resolution: the counter rose by fewer than 10 steps"))
        }
        _ => None,
    }
}
