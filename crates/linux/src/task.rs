//! What `/proc` says about threads and processes.

use std::fs;
use std::path::Path;

use nix::unistd::{Pid, gettid};

use crate::sys::cpu_mask;

/// The threads of `process`. There are none if it does not exist.
pub fn threads_of(process: Pid) -> impl Iterator<Item = Pid> {
    ids_in(format!("/proc/{process}/task"))
}

/// Every process that this one can see.
pub fn processes() -> impl Iterator<Item = Pid> {
    ids_in("/proc")
}

fn ids_in(directory: impl AsRef<Path>) -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
}

/// Whether `thread` is gone, or has begun to exit. perf refuses it from then on.
pub fn has_ended(thread: Pid) -> bool {
    const PF_EXITING: u32 = 0x4;
    // The flags are the seventh field after the name, which is in brackets and may hold any byte.
    let flags = || {
        let stat = fs::read(format!("/proc/{thread}/stat")).ok()?;
        let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        after_name.split_whitespace().nth(6)?.parse::<u32>().ok()
    };
    flags().map_or_else(|| !exists(thread), |flags| flags & PF_EXITING != 0)
}

/// Whether `thread` belongs to this process.
pub(crate) fn is_own(thread: Pid) -> bool {
    thread == gettid() || fs::exists(format!("/proc/self/task/{thread}")).unwrap_or(false)
}

/// Whether there is such a thread. This asks the scheduler, which also knows the threads that `/proc` hides.
pub(crate) fn exists(thread: Pid) -> bool {
    cpu_mask::get(thread).is_ok()
}
