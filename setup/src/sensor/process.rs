//! A client's process or thread, with counters open on it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use nix::fcntl::AtFlags;
use nix::sys::stat::fstatat;
use nix::unistd::{Pid, Uid, getpid};
use procfs::FromRead;
use procfs::process::Stat;
use rawpmc::Error;
use rawpmc_linux::perf::Choice;
use rawpmc_linux::shared_counters::SharedCounters;
use rawpmc_linux::task::{has_ended, processes, threads_of};

pub(super) struct Process {
    /// Its directory in `/proc`, which stays with it when its id goes to another.
    directory: File,
    user: Uid,
    thread: Pid,
    /// The process that the thread belongs to.
    pub group: Pid,
    pub counters: SharedCounters,
}

impl Process {
    /// Opens counters for `user`'s thread `pid`, or for the whole family of that process.
    pub fn open(pid: Pid, user: Uid, choice: &Choice, with_family: bool) -> Result<Self, Error> {
        let gone = || Error::unavailable(format!("there is no process or thread {pid}"));
        let directory = File::open(format!("/proc/{pid}")).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => gone(),
            _ => Error::io(format_args!("look at process {pid}"), cause),
        })?;
        let mut process = Self {
            directory,
            user,
            thread: pid,
            group: thread_group(pid).ok_or_else(gone)?,
            counters: SharedCounters::new(choice),
        };
        // The kernel checks this too, but not for root, and not where only energy is measured.
        if process.owner_of("task").ok_or_else(gone)? != user {
            return Err(Error::unavailable(format!("process {pid} belongs to another user")));
        }
        // Listed first: a thread born of one that is already counted would be counted twice.
        let threads = if with_family { family(pid, user) } else { vec![pid] };
        let (mut counted, mut refusal) = (false, None);
        for thread in threads {
            match process.counters.add(choice, thread, with_family) {
                Ok(()) => counted = true,
                Err(error) if has_ended(thread) => refusal = Some(error),
                Err(error) => return Err(error),
            }
        }
        if !counted || process.owner_of("task") != Some(user) {
            return Err(refusal.unwrap_or_else(gone));
        }
        Ok(process)
    }

    /// Whether its counters still count. Root owns the files of a process that has exited or has run a
    /// set-id program, and both detach the counters.
    pub fn is_counted(&self) -> bool {
        self.owner_of("stat") == Some(self.user)
    }

    /// Whether it runs on with its counters detached.
    pub fn is_detached(&self) -> bool {
        !self.is_counted() && !has_ended(self.thread) && !self.is_gone()
    }

    pub fn is_gone(&self) -> bool {
        self.owner_of("stat").is_none()
    }

    fn owner_of(&self, entry: &str) -> Option<Uid> {
        Some(fstatat(&self.directory, entry, AtFlags::empty()).ok()?.st_uid.into())
    }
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
