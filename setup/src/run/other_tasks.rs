//! How much of what the measured CPUs counted was not the command's.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use rawpmc_model::CpuList;
use rawpmc_read::switch_log::{Position, Record, SwitchLog, time_slices};

use crate::holder::Writer;

/// Counts are withheld once other tasks have had more than one part in this many of the counted time.
const TOLERATED: u64 = 100;
const IDLE_TASK: u32 = 0;
/// The log has this for a task that was reaped before its last switch.
const UNKNOWN_TASK: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Share {
    Nothing,
    Tolerated,
    TooMuch,
}

/// The switches of the measured CPUs during one execution.
pub(super) struct OtherTasks {
    began: Instant,
    cpus: Vec<(Cursor, Times)>,
    /// Whether any counter counts kernel mode, and so sees kernel threads.
    counts_kernel: bool,
}

struct Cursor {
    _writer: Writer,
    log: SwitchLog,
    position: Position,
}

/// For how long each thread has had one CPU.
#[derive(Default)]
struct Times {
    /// In nanoseconds, by thread and by whether it can have run in user mode.
    turns: HashMap<(u32, bool), u64>,
    /// Who had it at the start.
    first: Option<(u32, bool)>,
    /// Where the present turn began.
    last_switch: Option<Record>,
    has_gap: bool,
}

impl OtherTasks {
    pub(super) fn begin(cpus: &CpuList, counts_kernel: bool) -> std::io::Result<Self> {
        let open = |cpu| {
            let writer = Writer::open(i32::try_from(cpu).map_err(|_| Errno::ENODEV)?)?;
            Ok((SwitchLog::map(&writer.switches)?, writer))
        };
        let logs = cpus.iter().map(open).collect::<std::io::Result<Vec<_>>>()?;
        let begin = |(log, _writer): (SwitchLog, _)| {
            (Cursor { position: log.position(), log, _writer }, Times::default())
        };
        Ok(Self { cpus: logs.into_iter().map(begin).collect(), began: Instant::now(), counts_kernel })
    }

    pub(super) fn update(&mut self) {
        for (Cursor { log, position, .. }, times) in &mut self.cpus {
            let now = log.position();
            let records: Vec<Record> = log.between(*position, now).collect();
            times.add(&records, log.reaches_back_to(*position));
            *position = now;
        }
    }

    /// How much of the counted time other tasks had. `used` is the command's CPU time, and `counted` is for
    /// how many nanoseconds the counters show that they counted.
    pub(super) fn share(
        mut self,
        is_own: &dyn Fn(u32) -> bool,
        used: Duration,
        counted: Option<u64>,
    ) -> Share {
        self.update();
        let nanoseconds = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let (whole, all) = (nanoseconds(self.began.elapsed()), || self.cpus.iter().map(|(_, times)| times));
        let others: u64 = all().map(|times| times.of_others(is_own, self.counts_kernel, whole)).sum();
        // The command's last turn may not be in the log yet, so its CPU time is used. If the log has gaps,
        // both sides are taken from what is left of it.
        let has_gap = all().any(|times| times.has_gap);
        let own = match has_gap {
            true => all().map(|times| times.of(&|thread, _| is_own(thread))).sum(),
            false => nanoseconds(used),
        };
        // The log cannot tell that the command spent its turns in the kernel, where it may not be counted.
        match others {
            0 if !has_gap => Share::Nothing,
            _ if others <= counted.unwrap_or(u64::MAX).min(own + others) / TOLERATED => Share::Tolerated,
            _ => Share::TooMuch,
        }
    }
}

impl Times {
    /// `records` are newest first, and `is_whole` if they go on from the last ones.
    fn add(&mut self, records: &[Record], is_whole: bool) {
        self.has_gap |= !is_whole;
        let earlier = self.last_switch.filter(|_| is_whole);
        for slice in time_slices(records.iter().copied().chain(earlier)) {
            *self.turns.entry((slice.thread, slice.has_user_mode)).or_default() += slice.nanoseconds;
        }
        let mut switches = records.iter().copied().filter(|record| matches!(record, Record::Switch { .. }));
        if let Some(Record::Switch { thread, has_user_mode, .. }) = switches.clone().next_back() {
            self.first.get_or_insert((thread, has_user_mode));
        }
        self.last_switch = switches.next().or(earlier);
    }

    fn of(&self, is_wanted: &dyn Fn(u32, bool) -> bool) -> u64 {
        let wanted =
            self.turns.iter().filter(|&(&(thread, has_user_mode), _)| is_wanted(thread, has_user_mode));
        wanted.map(|(_, time)| time).sum()
    }

    fn of_others(&self, is_own: &dyn Fn(u32) -> bool, counts_kernel: bool, whole: u64) -> u64 {
        // A task of another pid namespace has the idle task's number, but it has a user mode.
        let is_other = |thread, has_user_mode| {
            thread != UNKNOWN_TASK
                && !is_own(thread)
                && (has_user_mode || counts_kernel && thread != IDLE_TASK)
        };
        // The log does not time the first and the last time slice. A task that was there already is given both.
        let was_taken =
            !self.has_gap && self.first.is_some_and(|(thread, user)| user && is_other(thread, user));
        self.of(&is_other) + if was_taken { whole.saturating_sub(self.of(&|_, _| true)) } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMAND: u32 = 7;
    const RIVAL: u32 = 8;
    const KWORKER: u32 = 9;

    /// Of 1,000 ns in which these threads left the CPU at these times. Each record is read by itself.
    fn others(switches: &[(u32, u64)], counts_kernel: bool) -> u64 {
        let mut times = Times::default();
        for &(thread, time) in switches {
            let has_user_mode = matches!(thread, COMMAND | RIVAL);
            times.add(&[Record::Switch { thread, time, has_user_mode }], true);
        }
        times.of_others(&|thread| thread == COMMAND, counts_kernel, 1000)
    }

    #[test]
    fn idle_time_is_nobodys_and_kernel_threads_count_only_in_kernel_mode() {
        let switches = [(IDLE_TASK, 10), (COMMAND, 100), (RIVAL, 130), (KWORKER, 135), (IDLE_TASK, 900)];
        assert_eq!([others(&switches, false), others(&switches, true)], [30, 35]);
    }

    #[test]
    fn a_task_that_was_there_already_has_the_time_around_the_command() {
        assert_eq!(others(&[(RIVAL, 300), (COMMAND, 500)], false), 800);
    }
}
