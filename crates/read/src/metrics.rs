//! [`Metrics`]: the counters of one CPU, read at both ends of a region.

use std::array;
use std::time::Duration;

use crate::checks::Checks;
use crate::error::{Error, Refusal};
use crate::names::find_named;
use crate::powercap::PackageEnergy;
use crate::record::{MOST_COUNTERS, PRELOAD, Record};
use crate::set_up::{self, SetUp};
use crate::sys::{Reader, cpu, process, tsc};
use crate::verdict::{Condition, Verdict};

/// The counts by slot, and then the ticks of the TSC.
type Counts = [u64; MOST_COUNTERS + 1];
const TICKS: usize = MOST_COUNTERS;

/// The counters of the CPU that the calling thread is pinned to, and the last region that they measured.
///
/// Any number may be open at once, and their regions may nest or overlap. Each belongs to the thread that
/// opened it.
pub struct Metrics {
    reader: Reader<Option<PackageEnergy>>,
    checks: Checks,
    /// The set-up's record. Its counters are in the order of the slots.
    record: Record,
    /// What an empty region counts.
    baseline: Counts,
    /// Whether this is a virtual machine, where a count of 0 may mean that the hypervisor filters the event.
    is_guest: bool,
}

/// Begins a region, and discards the last one. It cannot fail, and does not allocate.
///
/// The compiler moves no memory access across it, but may move work that needs only registers. So pass
/// the region's inputs and results through [`std::hint::black_box`].
#[inline(always)]
pub fn metrics_start(metrics: &mut Metrics) {
    metrics.reader.start();
}

/// Ends the region that [`metrics_start`] began. It cannot fail, and does not allocate.
#[inline(always)]
pub fn metrics_end(metrics: &mut Metrics) {
    metrics.reader.end();
}

impl Metrics {
    /// Opens every counter of the set-up. After `rawpmc setup --energy` it measures energy too.
    ///
    /// # Errors
    ///
    /// If the thread is not pinned to a CPU that is set up for its user.
    #[inline]
    pub fn new() -> Result<Self, Error> {
        // The empty region is compiled in the caller's crate, as the caller's own regions are.
        Self::open(|metrics| {
            metrics_start(metrics);
            metrics_end(metrics);
        })
    }

    fn open(empty_region: fn(&mut Self)) -> Result<Self, Error> {
        let cpu = process::only_allowed_cpu().ok_or(Error { cpu: 0, refusal: Refusal::NotPinned })?;
        Self::open_on(cpu, empty_region).map_err(|refusal| Error { cpu, refusal })
    }

    fn open_on(cpu: usize, empty_region: fn(&mut Self)) -> Result<Self, Refusal> {
        let set_up = SetUp::of(cpu)?;
        let all: [usize; MOST_COUNTERS] = array::from_fn(|index| index);
        let energy = set_up.record.energy.then(|| PackageEnergy::open(cpu)).flatten();
        let (routines, checks) =
            set_up.open(&all[..set_up.record.counters().len()], |_| Err(Refusal::NoHolder))?;
        let has_energy = energy.is_some();
        let reader = Reader::new(routines, energy, has_energy);
        let mut metrics =
            Self { reader, checks, record: set_up.record, baseline: [0; _], is_guest: cpu::has_hypervisor() };
        metrics.calibrate(empty_region)?;
        set_up::verify(&mut metrics.reader, &metrics.checks)?;
        metrics.reader.forget();
        Ok(metrics)
    }

    /// Sets the baseline to the median of each slot over some empty regions.
    #[inline(never)]
    fn calibrate(&mut self, empty_region: fn(&mut Self)) -> Result<(), Refusal> {
        const REGIONS: usize = 31;
        // For each slot, this holds the counts of the valid regions in rising order.
        let (mut sorted, mut valid) = ([[0; REGIONS]; TICKS + 1], 0);
        for region in 1..=REGIONS {
            empty_region(self);
            let (condition, counts) = self.sample();
            if condition.is_valid() {
                sorted
                    .iter_mut()
                    .zip(counts)
                    .for_each(|(values, count)| insert(&mut values[..=valid], count));
                valid += 1;
            } else if region - valid > REGIONS / 2 {
                return Err(Refusal::Region(condition));
            }
        }
        self.baseline.iter_mut().zip(&sorted).for_each(|(median, values)| *median = values[valid / 2]);
        Ok(())
    }

    /// The last region's count of an event, less the cost of reading. `name` is as it was given to
    /// `rawpmc setup`, in any letter case. `time` is in nanoseconds, and `tsc` in ticks.
    ///
    /// `None` if no counter counts that event, or the verdict is [`Invalid`](Verdict::Invalid).
    pub fn get(&self, name: &str) -> Option<u64> {
        let (condition, counts) = self.sample();
        let count =
            |slot: usize| condition.is_valid().then(|| counts[slot].saturating_sub(self.baseline[slot]));
        let counters = self.record.counters();
        match find_named(0..counters.len(), name, |&slot| self.record.names(&counters[slot])) {
            Some(slot) => count(slot),
            None if name.eq_ignore_ascii_case("time") => count(TICKS).map(tsc::nanoseconds),
            None => count(TICKS).filter(|_| name.eq_ignore_ascii_case("tsc")),
        }
    }

    /// The events that are counted, as [`get`](Self::get) takes them.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.record.counters().iter().map(|counter| self.record.names(counter).0)
    }

    /// The last region's energy in `domain`, which must be `package`. It is that of the whole socket.
    ///
    /// `None` unless the CPU was set up with `--energy`, and this user may read the energy counters (see
    /// `--energy-group`). Also `None` for a region under 10 ms, which RAPL cannot resolve, or of over some
    /// four minutes, in which its counter could come full circle.
    pub fn joules(&self, domain: &str) -> Option<f64> {
        let energy =
            self.reader.syscall_readings().as_ref().filter(|_| domain.eq_ignore_ascii_case("package"))?;
        energy.joules(Duration::from_nanos(self.get("time")?))
    }

    /// Whether nothing disturbed the last region.
    pub fn is_clean(&self) -> bool {
        self.verdict() == Verdict::Clean
    }

    /// Whether the last region's counts can be trusted.
    pub fn verdict(&self) -> Verdict {
        self.sample().0.verdict()
    }

    /// Why the last region is not clean, with the cure if there is one.
    pub fn reason(&self) -> Option<String> {
        let condition = Some(self.sample().0).filter(|&condition| condition != Condition::Clean)?;
        Some(Error { cpu: self.checks.cpu, refusal: Refusal::Region(condition) }.to_string())
    }

    #[inline(never)]
    fn sample(&self) -> (Condition, Counts) {
        let ((start, end), mut counts) = (self.reader.readings(), [0; _]);
        if self.reader.is_orphaned() {
            return (Condition::Forked, counts);
        }
        let condition = self.checks.judge(start, end, &mut counts);
        counts[TICKS] = end.tsc.wrapping_sub(start.tsc);
        // Slots that are not in use hold 0.
        let has_never_advanced = self.is_guest && end.counts.contains(&PRELOAD);
        if has_never_advanced && condition.verdict() < Verdict::Unchecked {
            return (Condition::Unconfirmed, counts);
        }
        (condition, counts)
    }
}

/// Puts `value` in its place among all but the last of `values`. A call to `sort` would add some KiB.
#[inline(never)]
fn insert(values: &mut [u64], mut value: u64) {
    let Some((last, sorted)) = values.split_last_mut() else { return };
    sorted.iter_mut().for_each(|other| (*other, value) = (value.min(*other), value.max(*other)));
    *last = value;
}
