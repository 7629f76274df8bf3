//! Finding out whether other threads work during a region of one thread.
//!
//! Their CPU time is that of the process less the thread's own, which takes two system calls to read. So it is read
//! only around the calls of a long region, and not at all while the process has never had a second thread.

use std::sync::LazyLock;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::{SysconfVar, sysconf};
use rawpmc_model::Code;
use rawpmc_model::report::{Region, Scope, TIME};
use rawpmc_read::sys::tsc;

use crate::sys::threads::is_single_threaded;

/// A call is long from this many ticks of the TSC on, which is about 0.1 ms.
pub(super) const LONG_CALL: u64 = 1 << 18;
/// The kernel visits every thread to add up their time. If all threads asked it to, the cost would grow with the
/// square of their number, so only this many do.
const MOST_THREADS: usize = 64;
/// A region is marked if other threads ran for at least its time divided by this.
const LEAST_SHARE: u64 = 10;

/// One thread's view of the others.
pub(super) struct OtherThreads {
    /// Their time at the last reading. It need not be 0 in a process of one thread, which may have had more
    /// before its `exec`.
    time: Option<u64>,
}

/// The nanoseconds of CPU time that other threads had used at some moment.
#[derive(Clone, Copy)]
pub(super) struct Checkpoint {
    ticks: u64,
    time: u64,
}

impl OtherThreads {
    /// `None` if so many threads with regions are `running` that this one should not look.
    pub fn among(running: usize) -> Option<Self> {
        (running < MOST_THREADS).then_some(Self { time: None })
    }

    /// The checkpoint at the start of a call.
    pub fn at_start(&mut self) -> Checkpoint {
        // The thread's own time is read first here and last at the end, so none of it passes for the others'.
        let read = || {
            let own = cpu_time(ClockId::CLOCK_THREAD_CPUTIME_ID);
            cpu_time(ClockId::CLOCK_PROCESS_CPUTIME_ID).saturating_sub(own)
        };
        let time = self.time.filter(|_| is_single_threaded()).unwrap_or_else(read);
        self.time = Some(time);
        Checkpoint { ticks: tsc::now(), time }
    }
}

impl Checkpoint {
    pub const NONE: Self = Self { ticks: 0, time: u64::MAX };

    /// Moves on to the end of a call, and gives the least time that other threads can have used during it.
    ///
    /// `call_ticks` is the length of the call if it began after this checkpoint. Other threads may then have kept
    /// every CPU busy until it began.
    pub fn advance(&mut self, call_ticks: Option<u64>) -> u64 {
        static CPUS: LazyLock<u64> = LazyLock::new(|| {
            sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten().map_or(u64::MAX, i64::cast_unsigned)
        });
        if is_single_threaded() {
            return 0;
        }
        let all = cpu_time(ClockId::CLOCK_PROCESS_CPUTIME_ID);
        let now =
            Self { time: all.saturating_sub(cpu_time(ClockId::CLOCK_THREAD_CPUTIME_ID)), ticks: tsc::now() };
        let earlier = std::mem::replace(self, now);
        let before_call = call_ticks.map_or(0, |ticks| {
            tsc::nanoseconds(now.ticks.saturating_sub(earlier.ticks + ticks)).saturating_mul(*CPUS)
        });
        now.time.saturating_sub(earlier.time).saturating_sub(before_call)
    }
}

/// Says of the `region` of one thread that other threads worked meanwhile, unless their `time` was small.
/// The counts are still right for that thread, so the verdicts stay.
pub(super) fn mark(region: &mut Region, time: u64) {
    let is_large = region.value(TIME).is_some_and(|own| time > own.total / LEAST_SHARE);
    if is_large && region.scope != Scope::Process {
        let reason =
            Code::OtherThreads.because("only this thread is counted, and other threads worked meanwhile");
        region.reasons.push(reason.with_cure("`process_region`, or in C `rawpmc_process_region_start`"));
    }
}

/// Runs `work`, and tells by the same rule whether other threads worked meanwhile.
pub(crate) fn work_during<T>(work: impl FnOnce() -> T) -> (T, bool) {
    let mut checkpoint = OtherThreads { time: None }.at_start();
    let (began, result) = (checkpoint.ticks, work());
    let time = checkpoint.advance(None);
    (result, time > tsc::nanoseconds(tsc::now().saturating_sub(began)) / LEAST_SHARE)
}

fn cpu_time(clock: ClockId) -> u64 {
    clock.now().map_or(0, |time| Duration::from(time).as_nanos().try_into().unwrap_or(u64::MAX))
}
