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
    const PF_EXITING: u64 = 0x4;
    let flags = stat_field(format!("/proc/{thread}/stat"), 9);
    flags.map_or_else(|| !exists(thread), |flags| flags & PF_EXITING != 0)
}

/// When a thread of `process` began, in ticks of the kernel's clock. `None` if there is no such thread.
pub(crate) fn start_time(process: Pid, thread: Pid) -> Option<u64> {
    stat_field(format!("/proc/{process}/task/{thread}/stat"), 22)
}

/// The parent of `process`. `None` if it has none, or does not exist.
pub fn parent(process: Pid) -> Option<Pid> {
    // The process's own file adds up all its threads, which takes long.
    let parent = stat_field(format!("/proc/{process}/task/{process}/stat"), 4)?;
    Some(Pid::from_raw(parent.try_into().ok()?)).filter(|_| parent > 0)
}

/// A field of a `stat` file, by its number in `proc_pid_stat(5)`.
fn stat_field(path: String, number: usize) -> Option<u64> {
    // The second field is the name, which is in brackets and may hold any byte.
    let stat = fs::read(path).ok()?;
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name.split(|&byte| byte == b' ').nth(number - 2)?).ok()?.parse().ok()
}

/// Whether `thread` belongs to this process.
pub(crate) fn is_own(thread: Pid) -> bool {
    thread == gettid() || fs::exists(format!("/proc/self/task/{thread}")).unwrap_or(false)
}

/// Whether there is such a thread. This asks the scheduler, which also knows the threads that `/proc` hides.
pub(crate) fn exists(thread: Pid) -> bool {
    cpu_mask::get(thread).is_ok()
}
