//! The kernel's log of context switches on one CPU.
//!
//! `raw` counts all that a CPU does. The log tells a reader whether its thread left the CPU during a
//! region, and who ran there meanwhile. It is a perf ring buffer that is written backwards and wraps,
//! so it needs nobody to drain it, and its newest records are always whole.

use std::fs::File;
use std::iter;
use std::sync::Arc;

use crate::sys::layout::{LOG_PAGES, field, raw_page};
use crate::sys::{Errno, Pages, Routines, tsc};

const CAPACITY: usize = (LOG_PAGES - 1) * Pages::BYTES;

const PERF_RECORD_EXIT: u32 = 4;
const PERF_RECORD_SAMPLE: u32 = 9;
/// Migrations and switches are both logged as samples, and only their sizes tell them apart. This is the size
/// of a migration, which holds a header and a thread's ID. A switch also holds the time and a user register.
const MIGRATION_BYTES: usize = 16;

/// A byte offset in the log. The kernel writes backwards, so a newer record has a lower one, modulo 2^32.
pub type Position = u32;

/// One CPU's log of context switches, mapped into this process for reading.
pub struct SwitchLog {
    pages: Arc<Pages>,
    /// How many bytes of other files are mapped in `pages` before the log's header page.
    header: usize,
}

/// One thing that happened on the CPU, as the log has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record {
    /// `thread` left the CPU at `time`, in nanoseconds. Thread 0 is the idle task.
    Switch {
        /// The thread that had been running.
        thread: u32,
        /// When it stopped.
        time: u64,
        /// False for kernel threads, and for a task that has ended.
        has_user_mode: bool,
    },
    /// This thread came from another CPU.
    Arrival(u32),
    /// The running task ended.
    Exit,
    /// A record that says nothing of who ran.
    Other,
}

/// A time for which one thread had the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeSlice {
    /// Thread 0 is the idle task.
    pub thread: u32,
    /// How long it lasted.
    pub nanoseconds: u64,
    /// Whether the thread can have run in user mode.
    pub has_user_mode: bool,
}

impl SwitchLog {
    /// Maps the log that the perf event `switches` writes.
    pub fn map(switches: &File) -> Result<Self, Errno> {
        let pages = Pages::of(switches, LOG_PAGES)?;
        tsc::adopt_from_perf(&pages);
        Ok(Self { pages: Arc::new(pages), header: 0 })
    }

    /// The log that `raw`'s routines have mapped.
    pub(crate) fn of(routines: &Routines) -> Self {
        Self { pages: Arc::clone(&routines.pages), header: raw_page::LOG * Pages::BYTES }
    }

    /// Where the newest record starts.
    pub fn position(&self) -> Position {
        (self.pages.word(self.header + field::DATA_HEAD) & 0xffff_ffff) as Position
    }

    /// Whether all that was written since the log stood at `start` is still there.
    pub fn reaches_back_to(&self, start: Position) -> bool {
        start.wrapping_sub(self.position()) as usize <= CAPACITY
    }

    /// The records that were written while the log went from `start` to `end`, newest first, as far as
    /// they have not been overwritten.
    pub fn between(&self, start: Position, end: Position) -> impl Iterator<Item = Record> + Clone {
        let mut at = end;
        iter::from_fn(move || {
            let (record, bytes) = self.record_at(at);
            let is_in_range = bytes != 0 && Position::from(bytes) <= start.wrapping_sub(at);
            at = at.wrapping_add(bytes.into());
            // This is checked after the reading, since the kernel goes on writing.
            (is_in_range && self.reaches_back_to(at)).then_some(record)
        })
    }

    fn record_at(&self, position: Position) -> (Record, u16) {
        let ring = self.header + Pages::BYTES;
        let word = |index: usize| self.pages.word(ring + (position as usize + 8 * index) % CAPACITY);
        let (kind, bytes) = ((word(0) & 0xffff_ffff) as u32, (word(0) >> 48) as u16);
        let thread = (word(1) >> 32) as u32;
        let record = match kind {
            PERF_RECORD_SAMPLE if usize::from(bytes) == MIGRATION_BYTES => Record::Arrival(thread),
            PERF_RECORD_SAMPLE => Record::Switch { thread, time: word(2), has_user_mode: word(3) != 0 },
            PERF_RECORD_EXIT => Record::Exit,
            _ => Record::Other,
        };
        (record, bytes)
    }
}

/// The time slices that both began and ended within `records`, which are newest first.
pub fn time_slices(records: impl Iterator<Item = Record>) -> impl Iterator<Item = TimeSlice> {
    let mut later: Option<(u32, u64, bool)> = None;
    records.filter_map(move |record| match record {
        Record::Switch { thread, time, has_user_mode } => {
            let (thread, end, has_user_mode) = later.replace((thread, time, has_user_mode))?;
            Some(TimeSlice { thread, nanoseconds: end.saturating_sub(time), has_user_mode })
        }
        // An exiting task has no user mode left at its last switch, although it may have run there before.
        Record::Exit => {
            later = later.map(|(thread, end, _)| (thread, end, true));
            None
        }
        Record::Arrival(_) | Record::Other => None,
    })
}
