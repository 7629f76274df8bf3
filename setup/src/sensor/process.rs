//! A client's process or thread, with counters open on it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use nix::fcntl::AtFlags;
use nix::sys::stat::fstatat;
use nix::unistd::{Pid, Uid, getpid};
use procfs::FromRead;
use procfs::process::Stat;
use rawpmc_linux::counters::BoundedLog;
use rawpmc_linux::perf::{Choice, Inherit, Scheduling, Scope};
use rawpmc_linux::source::PerfSet;
use rawpmc_linux::task::{has_ended, processes, threads_of};
use rawpmc_model::Error;

pub(super) struct Process {
    /// Its directory in `/proc`. This still means the same process after the id has been used again.
    directory: File,
    user: Uid,
    thread: Pid,
    /// The process that the thread belongs to.
    pub group: Pid,
    /// All regions of the process share these. With events of their own, they would soon be multiplexed.
    pub events: RefCell<PerfSet>,
    /// A log for each thread whose children are counted, as far as there is room.
    logs: RefCell<Vec<BoundedLog>>,
}

impl Process {
    /// Opens counters for this user's thread `pid`, or for the whole family of that process.
    pub fn open(pid: Pid, choice: &Choice, with_family: bool) -> Result<Self, Error> {
        let user = Uid::effective();
        let gone = || Error::unavailable(format!("there is no process or thread {pid}"));
        let directory = File::open(format!("/proc/{pid}")).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => gone(),
            _ => Error::io(format_args!("look at process {pid}"), cause),
        })?;
        let group = thread_group(pid).ok_or_else(gone)?;
        // The kernel checks this too, but not for root, and not where only energy is measured.
        if owner_of(&directory, "task").ok_or_else(gone)? != user {
            return Err(Error::unavailable(format!("process {pid} belongs to another user")));
        }
        // The threads are listed first, because one that a counted thread starts would be counted twice.
        let threads = if with_family { family(pid, user) } else { vec![pid] };
        let (mut sets, mut logs, mut refusal) = (Vec::new(), Vec::new(), None);
        for thread in threads {
            let inherit = if with_family { Inherit::All } else { Inherit::No };
            let scopes = [Scope { thread, inherit, ..Scope::this_thread(Scheduling::Shared) }];
            match PerfSet::open(choice, &scopes) {
                Ok(set) => sets.push(set),
                Err(error) if has_ended(thread) => refusal = Some(error),
                Err(error) => return Err(error),
            }
            if with_family && !choice.selection.events.is_empty() {
                logs.extend(BoundedLog::open(&scopes));
            }
        }
        let events =
            sets.into_iter().reduce(PerfSet::join).filter(|_| owner_of(&directory, "task") == Some(user));
        let events = events.ok_or_else(|| refusal.unwrap_or_else(gone))?.into();
        Ok(Self { directory, user, thread: pid, group, events, logs: logs.into() })
    }

    /// How many of its descendants the kernel has taken the counters off so far.
    pub fn count_detached_children(&self) -> usize {
        self.logs.borrow_mut().iter_mut().map(BoundedLog::count_detached).sum()
    }

    /// Whether its counters still count. Root owns the files of a process that has exited or has run a
    /// set-id program, and both detach the counters.
    pub fn is_counted(&self) -> bool {
        owner_of(&self.directory, "stat") == Some(self.user)
    }

    /// Whether it runs on with its counters detached.
    pub fn is_detached(&self) -> bool {
        !self.is_counted() && !has_ended(self.thread) && !self.is_gone()
    }

    pub fn is_gone(&self) -> bool {
        owner_of(&self.directory, "stat").is_none()
    }
}

fn owner_of(directory: &File, entry: &str) -> Option<Uid> {
    Some(fstatat(directory, entry, AtFlags::empty()).ok()?.st_uid.into())
}

/// All threads of `pid` and of its descendants, except the sensor and other users' processes.
fn family(pid: Pid, user: Uid) -> Vec<Pid> {
    let is_users = |pid: &Pid| fs::metadata(format!("/proc/{pid}")).is_ok_and(|it| it.uid() == user.as_raw());
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for child in processes().filter(|&child| child != getpid()).filter(is_users) {
        if let Some(parent) = parent(child) {
            children.entry(parent).or_default().push(child);
        }
    }
    let (mut threads, mut unvisited) = (Vec::new(), vec![pid]);
    while let Some(process) = unvisited.pop() {
        // `pid` may name any thread of its process, and children name the first.
        for thread in threads_of(process) {
            threads.push(thread);
            unvisited.extend(children.remove(&thread).unwrap_or_default());
        }
    }
    threads
}

pub(super) fn parent(pid: Pid) -> Option<Pid> {
    let parent = Stat::from_file(format!("/proc/{pid}/stat")).ok()?.ppid;
    (parent > 0).then(|| Pid::from_raw(parent))
}

/// The file is read as bytes, because `procfs` refuses the status of a program whose name is not UTF-8.
fn thread_group(thread: Pid) -> Option<Pid> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    let group = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"Tgid:"))?;
    str::from_utf8(group).ok()?.trim().parse().ok().map(Pid::from_raw)
}

/// A process that has the socket open. The `likely` ones are searched first.
pub(super) fn holder_of_socket(inode: u64, likely: impl Iterator<Item = Pid>) -> Option<Pid> {
    let socket = format!("socket:[{inode}]");
    likely.chain(processes()).find(|pid| {
        let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        descriptors
            .any(|entry| fs::read_link(entry.path()).is_ok_and(|target| target.as_os_str() == &socket[..]))
    })
}
