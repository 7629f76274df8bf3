//! The hardware perf events that a holder opens. None of them ever takes a counter.

use std::fs::File;
use std::io::Read;

use perf_event_open_sys::bindings::{PERF_COUNT_SW_DUMMY, PERF_TYPE_SOFTWARE, perf_event_attr};
use rawpmc_linux::sys::perf;
use rawpmc_linux::topology::Topology;
use rawpmc_model::Error;
use rawpmc_read::sys::Pages;

/// Retired instructions, which every processor has.
const ANY_EVENT: u64 = 0xC0;

/// Reserves the counters of `cpu`: while the result is open, the kernel gives no other perf event one of them.
/// Gives `None` if the CPU already has a pinned event, as it does while the NMI watchdog is on.
///
/// A pinned, exclusive group on the CPU's PMU has that effect. This group's leader is a software
/// event. Its one hardware member moves the group to that PMU and stays disabled, so the group needs no
/// counter of its own (see `group_can_go_on` and `event_sched_in` in Linux's `kernel/events/core.c`).
pub(super) fn reserve(cpu: usize) -> Result<Option<[File; 2]>, Error> {
    let failed = |errno| cannot_open(cpu, errno);
    let config = PERF_COUNT_SW_DUMMY.into();
    let mut attr = perf_event_attr { type_: PERF_TYPE_SOFTWARE, config, ..Default::default() };
    attr.set_pinned(1);
    attr.set_exclusive(1);
    attr.set_disabled(1);
    let mut leader = perf::open(&mut attr, -1, number(cpu), None).map_err(failed)?;
    let member = perf::open(&mut idle_event(cpu)?, -1, number(cpu), Some(&leader)).map_err(failed)?;
    perf::enable(&leader).map_err(failed)?;
    // A pinned event that could not be scheduled has nothing to read.
    Ok(leader.read_exact(&mut [0; 8]).is_ok().then_some([leader, member]))
}

/// An event of the calling thread that counts nothing. Whoever maps it may execute `rdpmc`.
pub(super) fn rdpmc_event(cpu: usize) -> Result<File, Error> {
    perf::open(&mut idle_event(cpu)?, 0, -1, None).map_err(|errno| cannot_open(cpu, errno))
}

/// Lets this process execute `rdpmc` until the result is dropped.
pub(crate) fn allow_rdpmc(cpu: usize) -> Result<Pages, Error> {
    Pages::of(&rdpmc_event(cpu)?, 1).map_err(|errno| cannot_open(cpu, errno))
}

/// Describes a hardware event that never counts. It is disabled, and it excludes every ring in case a reader
/// enables it.
fn idle_event(cpu: usize) -> Result<perf_event_attr, Error> {
    let view = Topology::HERE.pmus();
    let pmu =
        view.pmu_of(cpu).ok_or_else(|| Error::unavailable(format!("the kernel has no PMU for CPU {cpu}")))?;
    let mut attr = perf_event_attr { type_: pmu.perf_type, config: ANY_EVENT, ..Default::default() };
    attr.set_disabled(1);
    attr.set_exclude_user(1);
    attr.set_exclude_kernel(1);
    Ok(attr)
}

/// The kernel refuses a number that is too large.
pub(super) fn number(cpu: usize) -> i32 {
    i32::try_from(cpu).unwrap_or(i32::MAX)
}

pub(super) fn cannot_open(cpu: usize, cause: impl Into<std::io::Error>) -> Error {
    Error::io(format_args!("open the perf events that reserve CPU {cpu}"), cause.into())
        .with_cure("run this on the host, or in a container that allows perf_event_open")
}
