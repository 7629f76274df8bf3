//! Finds out how much of a `raw` region's counts belongs to other tasks, which ran while its thread was off
//! the CPU.

use std::cell::Cell;

use crate::switch_log::{Position, Record, SwitchLog, TimeSlice, time_slices};
use crate::sys::tsc;
use crate::verdict::Condition;

/// Counts are withheld once other tasks have had more than one part in this many of the counted time.
const TOLERATED: u64 = 100;
const IDLE_TASK: u32 = 0;

pub(crate) struct OtherTasks {
    log: SwitchLog,
    thread: u32,
    /// Whether any counter counts kernel mode, and so sees kernel threads.
    counts_kernel: bool,
    /// The last region that was judged, with its outcome. A later getter must give the same outcome, even if
    /// the log has wrapped since.
    last: Cell<((Position, Position, u64), Condition)>,
}

impl OtherTasks {
    pub fn new(log: SwitchLog, thread: u32, counts_kernel: bool) -> Self {
        Self { log, thread, counts_kernel, last: Cell::new(((0, 0, 0), Condition::Clean)) }
    }

    /// Judges a region of `ticks`, at whose ends the log stood at `start` and `end`. The counters show that
    /// they counted for about `counted_ticks` of those.
    pub fn judge(&self, start: Position, end: Position, ticks: u64, counted_ticks: u64) -> Condition {
        let region = (start, end, ticks);
        if self.last.get().0 != region {
            let whole = self.log.reaches_back_to(start).then(|| tsc::nanoseconds(ticks));
            let mut condition = judge(
                self.log.between(start, end),
                whole,
                tsc::nanoseconds(counted_ticks),
                self.thread,
                self.counts_kernel,
            );
            if condition.is_valid() && !self.log.reaches_back_to(start) {
                condition = Condition::Unattributed;
            }
            self.last.set((region, condition));
        }
        self.last.get().1
    }
}

/// Judges the `records` of a region, which are newest first. `whole` is the region's length in nanoseconds,
/// or `None` if the records cover only its last part. `counted` is how many nanoseconds the counters ran.
fn judge(
    records: impl Iterator<Item = Record> + Clone,
    whole: Option<u64>,
    counted: u64,
    thread: u32,
    counts_kernel: bool,
) -> Condition {
    let leaving = |record| if let Record::Switch { thread, .. } = record { Some(thread) } else { None };
    // Our thread is the first to leave the CPU. Its ID is taken from the log, since inside a container the
    // thread knows itself by another.
    let thread = match (records.clone().filter_map(leaving).last(), whole) {
        (None, _) => return Condition::Clean,
        (Some(first), Some(_)) => first,
        (Some(_), None) => thread,
    };
    if records.clone().any(|record| record == Record::Arrival(thread)) {
        return Condition::MovedAndBack;
    }
    let time = |is_wanted: &dyn Fn(&TimeSlice) -> bool| -> u64 {
        time_slices(records.clone()).filter(is_wanted).map(|slice| slice.nanoseconds).sum()
    };
    let is_counted = |slice: &TimeSlice| slice.thread != IDLE_TASK && (slice.has_user_mode || counts_kernel);
    let others = time(&|slice| slice.thread != thread && is_counted(slice));
    let own = match whole {
        Some(whole) => whole.saturating_sub(time(&|slice| slice.thread != thread)),
        None => time(&|slice| slice.thread == thread),
    };
    // Our thread may have spent its time in the kernel, uncounted, so the share is of `counted` at most.
    match others {
        0 => Condition::Switched,
        _ if others <= counted.min(own + others) / TOLERATED => Condition::BrieflyShared,
        _ => Condition::SharedCpu,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const US: u32 = 7;
    const RIVAL: u32 = 8;
    const KWORKER: u32 = 9;

    fn leaves(thread: u32, time: u64) -> Record {
        Record::Switch { thread, time, has_user_mode: matches!(thread, US | RIVAL) }
    }

    /// Of a region of 1,000 ns with these records, oldest first.
    fn verdict(records: &[Record], counts_kernel: bool) -> Condition {
        judge(records.iter().rev().copied(), Some(1000), 1000, 12345, counts_kernel)
    }

    #[test]
    fn a_rival_may_have_one_percent_of_the_counted_time_and_no_more() {
        assert_eq!(verdict(&[leaves(US, 100), leaves(RIVAL, 110)], false), Condition::BrieflyShared);
        assert_eq!(verdict(&[leaves(US, 100), leaves(RIVAL, 111)], false), Condition::SharedCpu);
        let mostly_idle = [leaves(US, 100), leaves(IDLE_TASK, 900), leaves(RIVAL, 905)];
        assert_eq!(verdict(&mostly_idle, false), Condition::SharedCpu);
    }

    #[test]
    fn time_that_the_counters_did_not_count_excuses_no_rival() {
        let newest_first = [leaves(RIVAL, 105), leaves(US, 100)].into_iter();
        assert_eq!(judge(newest_first, Some(1000), 20, US, false), Condition::SharedCpu);
    }

    #[test]
    fn idle_time_is_nobodys_and_kernel_threads_count_only_in_kernel_mode() {
        assert_eq!(verdict(&[leaves(US, 1), leaves(IDLE_TASK, 999)], true), Condition::Switched);
        let with_kworker = [leaves(US, 1), leaves(KWORKER, 500), leaves(IDLE_TASK, 999)];
        assert_eq!(verdict(&with_kworker, false), Condition::Switched);
        assert_eq!(verdict(&with_kworker, true), Condition::SharedCpu);
    }

    #[test]
    fn a_task_that_ended_is_not_taken_for_a_kernel_thread() {
        let records = [leaves(US, 1), Record::Exit, leaves(KWORKER, 500)];
        assert_eq!(verdict(&records, false), Condition::SharedCpu);
    }

    #[test]
    fn only_this_threads_arrival_is_a_move_and_a_fork_is_no_switch() {
        let arrival = |thread| [leaves(US, 1), leaves(IDLE_TASK, 500), Record::Arrival(thread)];
        assert_eq!(verdict(&arrival(US), false), Condition::MovedAndBack);
        assert_eq!(verdict(&arrival(KWORKER), false), Condition::Switched);
        assert_eq!(verdict(&[Record::Other], false), Condition::Clean);
    }

    #[test]
    fn the_last_part_of_a_long_region_stands_for_it() {
        let tail = |end| [leaves(KWORKER, 0), leaves(US, 990), leaves(RIVAL, end)];
        let verdict = |end| judge(tail(end).into_iter().rev(), None, u64::MAX, US, false);
        assert_eq!((verdict(995), verdict(1500)), (Condition::BrieflyShared, Condition::SharedCpu));
    }
}
