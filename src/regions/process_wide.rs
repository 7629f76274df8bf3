//! The counts of all threads during one call of a process-wide region.
//!
//! Such a call is an ordinary call on the thread that makes it, so it nests and ends as any other does. At its end
//! these counts take the place of that thread's own.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use indexmap::IndexMap;
use nix::unistd::{Pid, gettid};
use rawpmc_linux::options::Options;
use rawpmc_linux::per_process::PerProcess;
use rawpmc_linux::perf::Count;
use rawpmc_linux::source::Interval;
use rawpmc_model::report::{Backend, Verdict};
use rawpmc_model::{Absent, Code, Event, Reason};

use crate::metrics::{Metrics, ProcessCounters, Sample};

/// How many units work may be declared in, on one thread and in the process-wide calls of all.
pub(super) const MOST_UNITS: usize = 16;

/// They are opened at the first process-wide call, and stay open.
static COUNTERS: PerProcess<Option<ProcessCounters>> = PerProcess::new(None);

/// How many process-wide calls are open, on all threads.
static OPEN_CALLS: AtomicUsize = AtomicUsize::new(0);
/// The work that all threads have declared while any such call was open, by its unit in lower case.
static DECLARED: PerProcess<Option<Declared>> = PerProcess::new(None);

/// The name and the thread of each open call that is counted.
static COUNTED: PerProcess<Vec<(Box<[u8]>, Pid)>> = PerProcess::new(Vec::new());

type Declared = IndexMap<Arc<str>, u64>;

/// An open call.
pub(super) struct ProcessCall {
    /// The readings at its start, or the reason why it is not counted. A simulated call takes none.
    interval: Option<Result<(Interval<ProcessCounters>, Claim), Reason>>,
    declared_before: Declared,
}

/// One thread's use of a name. If two threads had calls of it at once, their sum would have the same work twice.
struct Claim((Box<[u8]>, Pid));

impl Claim {
    fn new(name: &[u8]) -> Result<Self, Reason> {
        let (mut counted, this) = (COUNTED.lock(), gettid());
        if counted.iter().any(|(other, thread)| **other == *name && *thread != this) {
            return Err(Code::Invalid
                .because("another thread was in this process-wide region, whose call counts all threads")
                .with_cure("entering it on one thread, or a plain region on each"));
        }
        counted.push((name.into(), this));
        Ok(Self((name.into(), this)))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut counted = COUNTED.lock();
        if let Some(at) = counted.iter().position(|call| *call == self.0) {
            counted.swap_remove(at);
        }
    }
}

/// Adds work to the process-wide calls that are open, and returns whether there are any.
pub(super) fn declare(unit: &[u8], amount: u64) -> bool {
    if OPEN_CALLS.load(Relaxed) == 0 {
        return false;
    }
    let (mut declared, unit) = (DECLARED.lock(), String::from_utf8_lossy(unit).to_ascii_lowercase());
    let declared = declared.get_or_insert_default();
    if let Some(sum) = declared.get_mut(&unit[..]) {
        *sum = sum.wrapping_add(amount);
    } else if declared.len() < MOST_UNITS {
        declared.insert(unit.into(), amount);
    }
    true
}

/// A forked child has none of its parent's calls.
pub(super) fn forget_calls() {
    OPEN_CALLS.store(0, Relaxed);
}

impl ProcessCall {
    pub fn start(name: &[u8], options: &Options) -> Box<Self> {
        let start = || {
            let claim = Claim::new(name)?;
            let mut opened = COUNTERS.lock();
            let counters = match &mut *opened {
                Some(counters) => counters,
                None => opened.insert(ProcessCounters::open(options)?),
            };
            let mut interval = Interval::new(counters);
            interval.start(counters);
            Ok((interval, claim))
        };
        OPEN_CALLS.fetch_add(1, Relaxed);
        let declared_before = DECLARED.lock().clone().unwrap_or_default();
        let interval = (options.backend != Some(Backend::Simulated)).then(start);
        Box::new(Self { declared_before, interval })
    }

    /// The work that all threads have declared since the call began.
    pub fn declared(&self) -> impl Iterator<Item = (Arc<str>, u64)> {
        let increase = |(unit, sum): (Arc<str>, u64)| {
            let before = self.declared_before.get(&unit).copied().unwrap_or(0);
            (sum != before).then(|| (unit, sum.wrapping_sub(before)))
        };
        DECLARED.lock().clone().into_iter().flatten().filter_map(increase)
    }

    /// Overwrites `sample` with the counts of all threads, in the slots that `metrics` has for the events. It
    /// gives the verdict and the reason, unless all counts are exact.
    pub fn end(&mut self, metrics: &Metrics, sample: &mut Sample) -> Option<(Verdict, Reason)> {
        *sample = Sample::EMPTY;
        let interval = match self.interval.as_mut()? {
            Ok((interval, _)) => interval,
            Err(reason) => return Some((Verdict::Invalid, reason.clone())),
        };
        let mut opened = COUNTERS.lock();
        let Some(counters) = opened.as_mut() else {
            return Some((Verdict::Invalid, Code::Forked.because("the call began in the parent process")));
        };
        interval.end(counters);
        let all = interval.sample(counters);
        sample.ticks = all.ticks.unwrap_or(0);
        let mut why_absent = None;
        for (event, slot) in metrics.events() {
            let is_same = |it: &Event| it.name == event.name && (it.ring == event.ring || !it.is_hardware());
            let count = counters.selection.events.iter().position(is_same).map(|at| all.counts[at]);
            sample.counts[slot] = count.and_then(Count::value).unwrap_or(0);
            match count {
                Some(Count::Exact(_)) => {}
                Some(Count::Estimated(_)) => sample.estimated |= 1 << slot,
                Some(Count::Missing) | None => sample.missing |= 1 << slot,
            }
            why_absent = why_absent.or(Absent::find(&counters.selection.absent, &event.name));
        }
        let known = all.disturbances.first().map(|(_, reason)| reason).or(why_absent.map(|it| &it.reason));
        let reason = || known.cloned().map_or_else(not_all_counted, with_own_cure);
        (sample.estimated | sample.missing != 0).then(|| (Verdict::Unchecked, reason()))
    }
}

impl Drop for ProcessCall {
    fn drop(&mut self) {
        OPEN_CALLS.fetch_sub(1, Relaxed);
    }
}

/// Pinning helps other readers on a CPU that is set up, but these calls never read `raw`.
fn with_own_cure(reason: Reason) -> Reason {
    match reason.code {
        Code::CpuIsSetUp => reason.with_cure("a plain region on each thread, or CPUs that are not set up"),
        _ => reason,
    }
}

fn not_all_counted() -> Reason {
    Code::Multiplexed.because("the events could not count every thread for all of the time").with_cure(
        "fewer events, starting the threads before the region, or keeping them off CPUs that are set up",
    )
}
