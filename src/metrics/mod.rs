//! [`Metrics`]: one thread's counters, read at both ends of a region.

mod backend;
mod describe;
mod descriptors;
mod kernel_events;
mod mapped;
mod open;
mod own_work;
mod perf;
#[cfg(feature = "regions")]
mod process;
mod raw;
mod reads;
mod sample;
mod simulated;
mod syscalls;
mod unconfirmed;
mod under_run;

use std::time::Duration;

use rawpmc_linux::options::Options;
use rawpmc_model::report::{Backend, TIME, TSC, Verdict};
use rawpmc_model::{Error, Event, Formula};
use rawpmc_read::sys::{Reader, cpu, tsc};

use self::backend::Counting;
pub(crate) use self::backend::Readout;
#[cfg(feature = "regions")]
pub(crate) use self::own_work::{NeedsEvents, OwnWork};
#[cfg(feature = "regions")]
pub(crate) use self::process::ProcessCounters;
#[cfg(feature = "regions")]
pub(crate) use self::sample::MOST_EVENTS;
pub(crate) use self::sample::{Condition, Sample};
#[cfg(feature = "regions")]
pub(crate) use self::simulated::is_simulated;
use self::syscalls::SystemCalls;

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
    pub(crate) reader: Reader<SystemCalls>,
    pub(crate) counting: Counting,
    /// For each event of the selection, its slot: the index of its count in a [`Sample`].
    slots: Vec<usize>,
    pub(crate) slot_count: usize,
    /// What an empty region counts.
    baseline: Sample,
    /// Whether some event has never been seen to advance, so that a hypervisor may be filtering it out.
    has_unconfirmed: bool,
    /// Why `raw` was passed over, if the choice was open and the machine has a PMU.
    pub(crate) why_not_raw: Option<Error>,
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

/// The region by which the cost of reading is measured. It is inline, so that it is compiled with the
/// flags of the caller's crate, as the caller's own regions are.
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
    /// `RAWPMC_BACKEND` names a back end that does not work here, or if `RAWPMC_EVENTS` or `RAWPMC_GROUP`
    /// is set, since those need [`builder`](Self::builder).
    #[inline]
    pub fn new() -> Result<Self, Error> {
        Self::open(&Options::default().with_environment()?, &empty_region)
    }

    /// The last region's count of an event, less the cost of reading.
    ///
    /// `name` is the event as it was asked for, its `name=` or its label, in any letter case. `time` gives
    /// nanoseconds, and `tsc` gives ticks. A count of the uncore is the whole machine's or a socket's, and
    /// [`uncore_caveat`](Self::uncore_caveat) says whether it can be trusted.
    ///
    /// `None` if the event is not counted, or the verdict is [`Invalid`](Verdict::Invalid).
    pub fn get(&self, name: &str) -> Option<u64> {
        self.count(&self.sample(), name, &self.baseline)
    }

    /// As [`get`](Self::get), with the cost of reading left in.
    pub fn uncorrected(&self, name: &str) -> Option<u64> {
        self.count(&self.sample(), name, &Sample::EMPTY)
    }

    /// A derived metric of the group being counted, such as `ipc`. `None` if an input is absent,
    /// a divisor is 0, or it is a top-down share that cannot be.
    pub fn metric(&self, name: &str) -> Option<f64> {
        let formulas = &self.counting.selection.formulas;
        Formula::find(formulas, name)?
            .possible_value(formulas, &|event| self.get(event).map(|count| count as f64))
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

    /// Why [`joules`](Self::joules) is absent or may be wrong for this domain: chiefly, for lack of privilege, or
    /// that the region was too short for RAPL. The verdict speaks of the counts only.
    pub fn energy_caveat(&self, domain: &str) -> Option<String> {
        let meter = self.reader.syscall_readings().energy.as_ref()?;
        if self.sample().is_valid() { meter.mark(domain) } else { self.reason() }
    }

    /// Why a count or metric of the uncore, such as `dram-gb-per-s`, is absent or may be wrong: chiefly, for lack
    /// of privilege, or that the region was too short. The verdict speaks of the cores' counts only.
    pub fn uncore_caveat(&self, name: &str) -> Option<String> {
        let report = self.result("region");
        report.uncore_caveat(&report.regions[0], name)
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
        self.counting.backend
    }

    /// The last region's count of the event `name`, less that in `baseline`.
    fn count(&self, sample: &Sample, name: &str, baseline: &Sample) -> Option<u64> {
        let sample = sample.is_valid().then_some(sample)?;
        let ticks = sample.ticks.saturating_sub(baseline.ticks);
        match self.counting.selection.position(name).map(|index| self.slots[index]) {
            Some(slot) => Some(sample.count(slot)?.saturating_sub(baseline.counts[slot])),
            None if name.eq_ignore_ascii_case(TIME) => Some(tsc::nanoseconds(ticks)),
            None if name.eq_ignore_ascii_case(TSC) => Some(ticks),
            None => self.reader.syscall_readings().uncore.as_ref()?.totals().get(name),
        }
    }

    /// Each event with its slot in a [`Sample`].
    pub(crate) fn events(&self) -> impl Iterator<Item = (&Event, usize)> {
        self.counting.selection.events.iter().zip(self.slots.iter().copied())
    }

    /// A version of [`get`](Self::get) for many names, which checks the region only once.
    pub(crate) fn getter(&self) -> impl Fn(&str) -> Option<u64> {
        let sample = self.sample();
        move |name| self.count(&sample, name, &self.baseline)
    }

    /// Whether the routines' readings are all that a sample is made from.
    #[cfg(feature = "regions")]
    pub(crate) fn needs_only_readings(&self) -> bool {
        !self.reader.syscall_readings().has_counts() && !self.has_unconfirmed
    }

    /// The CPU that is counted, or else the one on which the last region ended.
    pub(crate) fn cpu(&self) -> Option<usize> {
        let (start, end) = self.reader.readings();
        match &self.counting.readout {
            Readout::Raw(checks) => Some(checks.cpu),
            _ if start.tsc == 0 => None,
            Readout::Mapped(_) => Some(cpu::of_place(end.place)),
            Readout::TscOnly => self.reader.syscall_readings().cpu,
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
        sample.condition = match &self.counting.readout {
            _ if self.reader.is_orphaned() => Condition::Reading(rawpmc_read::Condition::Forked),
            _ if start.tsc == 0 || ended < started => Condition::Reading(rawpmc_read::Condition::NotMeasured),
            Readout::Raw(checks) => Condition::Reading(checks.judge(start, end, &mut sample.counts)),
            Readout::Mapped(events) => events.judge(start, end, sample),
            Readout::TscOnly => Condition::CLEAN,
        };
        if self.reader.syscall_readings().has_counts() && sample.is_valid() {
            (sample.estimated, sample.missing) = (self.baseline.estimated, 0);
            self.reader.syscall_readings().complete(sample);
            // Without a log of switches, `raw` cannot tell what other tasks added to its counts.
            let has_no_log = matches!(&self.counting.readout, Readout::Raw(raw) if !raw.sees_switches());
            if has_no_log && sample.condition == Condition::SWITCHED {
                sample.condition = Condition::Reading(rawpmc_read::Condition::Unattributed);
            }
        }
        if self.has_unconfirmed {
            self.doubt_zeros(sample);
        }
    }
}
