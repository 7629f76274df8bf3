//! [`Metrics`]: one thread's counters, read at both ends of a region.

mod borrowed;
mod describe;
mod descriptors;
mod mapped;
mod open;
mod outside;
mod parts;
mod perf;
#[cfg(feature = "regions")]
pub(crate) mod quick;
mod raw;
mod reads;
mod sample;
mod unconfirmed;

use std::ffi::c_void;
use std::time::Duration;

use rawpmc_linux::options::Options;
use rawpmc_model::error::Error;
use rawpmc_model::event::{Event, Ring, Selection};
use rawpmc_model::formula::Formula;
use rawpmc_model::report::{Backend, TIME, TSC, Verdict};
use rawpmc_read::sys::{Reader, cpu, tsc};

use self::outside::SystemCalls;
use self::parts::{Counters, Holds};
#[cfg(feature = "regions")]
pub(crate) use self::sample::MOST_EVENTS;
pub(crate) use self::sample::{Condition, Sample};

/// The counters of the calling thread, and the last region that they measured.
///
/// Any number may be open at once, and their regions may nest or overlap. It belongs to the thread
/// that opened it; for counters that follow other threads, see [`Counters`](crate::Counters).
///
/// ```compile_fail
/// fn is_send<T: Send>() {}
/// is_send::<rawpmc::Metrics>();
/// ```
pub struct Metrics {
    reader: Reader<SystemCalls>,
    details: Details,
}

/// What only the getters need.
struct Details {
    backend: Backend,
    ring: Ring,
    selection: Selection,
    counters: Counters,
    /// The slot of each event of the selection.
    slots: Vec<usize>,
    hardware_slots: usize,
    slot_count: usize,
    /// What an empty region counts.
    baseline: Sample,
    has_energy: bool,
    /// Whether there is an event that a hypervisor may filter out, for all that opening could tell.
    has_unconfirmed: bool,
    holds: Holds,
}

/// Begins a region, and discards the last one. It cannot fail, and does not allocate.
///
/// The compiler moves no memory access across it, but may move work that needs only registers: pass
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

/// Inline, so that it is compiled in the caller's crate, with the caller's flags.
#[inline]
pub(crate) fn empty_region(metrics: &mut Metrics) {
    metrics_start(metrics);
    metrics_end(metrics);
}

impl Metrics {
    /// Opens the best back end that works: `raw` if the thread is pinned to a CPU that is set up, else
    /// `perf`, else `clock`. It never pins the thread, and links no event table.
    ///
    /// # Errors
    ///
    /// Not for lack of counters: the result says which are missing and how to get them. It fails if
    /// `RAWPMC_BACKEND` names a back end that cannot be had, or if `RAWPMC_EVENTS` or `RAWPMC_GROUP`
    /// is set, since those need [`builder`](Self::builder).
    #[inline]
    pub fn new() -> Result<Self, Error> {
        Self::open_plainly(&Options::default().with_environment()?, &empty_region)
    }

    /// The last region's count of an event, less the cost of reading. `name` is as it was given,
    /// or what its `name=` or its label says, in any letter case; `time` is in nanoseconds, and `tsc` in ticks.
    ///
    /// `None` if the event is not counted, or the verdict is [`Invalid`](Verdict::Invalid).
    pub fn get(&self, name: &str) -> Option<u64> {
        self.count(&self.sample(), name, &self.details.baseline)
    }

    /// As [`get`](Self::get), with the cost of reading left in.
    pub fn uncorrected(&self, name: &str) -> Option<u64> {
        self.count(&self.sample(), name, &Sample::EMPTY)
    }

    /// A derived metric of the group being counted, such as `ipc`. `None` if an input is absent or
    /// a divisor is 0.
    pub fn metric(&self, name: &str) -> Option<f64> {
        let formula = Formula::find(&self.details.selection.formulas, name)?;
        formula.evaluate(&|event| self.get(event).map(|count| count as f64))
    }

    /// The last region's wall time.
    pub fn elapsed(&self) -> Option<Duration> {
        self.get(TIME).map(Duration::from_nanos)
    }

    /// The last region's energy in a RAPL domain: `package`, `package-N`, `cores`, `core`, `graphics`,
    /// `dram` or `platform`. It covers the whole domain, not just this thread, and
    /// [`energy_caveat`](Self::energy_caveat) says whether it can be trusted.
    pub fn joules(&self, domain: &str) -> Option<f64> {
        self.reader.syscall_readings().energy.as_ref().filter(|_| self.sample().is_valid())?.joules(domain)
    }

    /// Why [`joules`](Self::joules) may be wrong for this domain: chiefly, that the region was too
    /// short for RAPL to resolve. The verdict speaks of the counts only.
    pub fn energy_caveat(&self, domain: &str) -> Option<String> {
        self.reader.syscall_readings().energy.as_ref()?.mark(domain)
    }

    /// Whether nothing disturbed the last region.
    pub fn is_clean(&self) -> bool {
        self.verdict() == Verdict::Clean
    }

    /// Whether the last region's counts can be trusted.
    pub fn verdict(&self) -> Verdict {
        self.sample().condition.verdict()
    }

    /// Why the last region is not clean, with the cure if there is one.
    pub fn reason(&self) -> Option<String> {
        self.reason_for(self.sample().condition).map(String::from)
    }

    /// Where the counts come from.
    pub fn backend(&self) -> Backend {
        self.details.backend
    }

    pub(crate) fn entries(&self) -> [*mut c_void; 2] {
        self.reader.entries()
    }

    pub(crate) fn is_counting(&self, name: &str) -> bool {
        self.details.selection.position(name).is_some()
    }

    pub(crate) fn getter(&self) -> impl Fn(&str) -> Option<u64> {
        let sample = self.sample();
        move |name| self.count(&sample, name, &self.details.baseline)
    }

    pub(crate) fn is_orphaned(&self) -> bool {
        self.reader.is_orphaned()
    }

    fn count(&self, sample: &Sample, name: &str, baseline: &Sample) -> Option<u64> {
        let sample = sample.is_valid().then_some(sample)?;
        let ticks = sample.ticks.saturating_sub(baseline.ticks);
        match self.details.selection.position(name).map(|index| self.details.slots[index]) {
            Some(slot) => Some(sample.count(slot)?.saturating_sub(baseline.counts[slot])),
            None if name.eq_ignore_ascii_case(TIME) => Some(tsc::nanoseconds(ticks)),
            None => name.eq_ignore_ascii_case(TSC).then_some(ticks),
        }
    }

    /// Each event with its slot in a [`Sample`].
    pub(crate) fn events(&self) -> impl Iterator<Item = (&Event, usize)> {
        self.details.selection.events.iter().zip(self.details.slots.iter().copied())
    }

    fn corrected(&self, slot: usize, count: u64) -> u64 {
        count.saturating_sub(self.details.baseline.counts[slot])
    }

    fn corrected_ticks(&self, sample: &Sample) -> u64 {
        sample.ticks.saturating_sub(self.details.baseline.ticks)
    }

    /// The CPU that is counted, or else the one on which the last region ended.
    pub(crate) fn cpu(&self) -> Option<usize> {
        let (start, end) = self.reader.readings();
        match &self.details.counters {
            Counters::Raw(checks) => Some(checks.cpu),
            _ if start.tsc == 0 => None,
            Counters::Mapped(_) => Some(cpu::of_place(end.place)),
            Counters::None => self.reader.syscall_readings().cpu(),
        }
    }

    fn sample(&self) -> Sample {
        let mut sample = Sample::EMPTY;
        self.take_sample(&mut sample);
        sample
    }

    /// Overwrites `sample` with the last region.
    pub(crate) fn take_sample(&self, sample: &mut Sample) {
        let (start, end) = self.reader.readings();
        let [started, ended] = self.reader.syscall_readings().times([start.tsc, end.tsc]);
        sample.ticks = ended.wrapping_sub(started);
        sample.condition = match &self.details.counters {
            _ if self.reader.is_orphaned() => Condition::Reading(rawpmc_read::Condition::Forked),
            _ if start.tsc == 0 || ended < started => Condition::Reading(rawpmc_read::Condition::NotMeasured),
            Counters::Raw(checks) => Condition::Reading(checks.judge(start, end, &mut sample.counts)),
            Counters::Mapped(events) => events.judge(start, end, sample),
            Counters::None => Condition::CLEAN,
        };
        if self.reader.syscall_readings().has_counts() && sample.is_valid() {
            (sample.estimated, sample.missing) = (self.details.baseline.estimated, 0);
            self.reader.syscall_readings().complete(sample);
            let has_no_log = matches!(&self.details.counters, Counters::Raw(raw) if !raw.sees_switches());
            if has_no_log && sample.condition == Condition::SWITCHED {
                sample.condition = Condition::Reading(rawpmc_read::Condition::Unattributed);
            }
        }
        if self.details.has_unconfirmed {
            self.doubt_zeros(sample);
        }
    }
}
