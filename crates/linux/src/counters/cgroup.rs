//! [`Cgroup`]: finding a control group by the name that `perf stat -G` takes.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use perf_event_open_sys::bindings::{PERF_COUNT_SW_DUMMY, PERF_TYPE_SOFTWARE};
use rawpmc_model::{Error, Result, Ring};

use crate::perf::Scope;

/// The open directory of a control group. Its events count the groups below it too.
#[derive(Debug)]
pub struct Cgroup {
    directory: File,
    /// Whether it is the machine's topmost group, which has the idle tasks.
    pub(super) is_root: bool,
}

impl Cgroup {
    /// `name` is a path from the root of the hierarchy, as in `/proc/PID/cgroup`, or the directory's full path.
    /// It is tried on `cpu`.
    pub(super) fn open(name: &str, cpu: usize) -> Result<Self> {
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
        let root = hierarchy(&mounts).ok_or_else(|| {
            Error::unavailable("no hierarchy of cgroups that perf can count is mounted")
                .with_cure("sudo mount -t cgroup2 none /sys/fs/cgroup")
        })?;
        let path = directory(root, name);
        // A container sees its own group at the mount point, so the path does not tell. In version 1 only the root
        // has a release agent, and in version 2 only the root has no type.
        let has = |file| path.join(file).exists();
        let is_root = has("release_agent") || has("cgroup.controllers") && !has("cgroup.type");
        let opened = File::open(&path).ok().filter(|_| !name.is_empty() && has("cgroup.procs"));
        let cgroup = opened.map(|directory| Self { directory, is_root }).ok_or_else(|| {
            Error::unavailable(format_args!("there is no cgroup `{name}` in {}", root.display()))
                .with_cure("the path that /proc/PID/cgroup gives for one of its processes")
        })?;
        // The kernel refuses a group that lacks perf's controller with the same error as an event that it lacks.
        let scope = Scope { cgroup: Some(cgroup.descriptor()), ..Scope::of_cpu(cpu) };
        match scope.open_or_share(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY.into(), Ring::User) {
            Err(Errno::ENOENT) => Err(Error::unavailable(format_args!(
                "cgroup `{name}` lacks perf's controller, which comes only once another has been enabled"
            ))
            .with_cure(format_args!("echo +pids | sudo tee {}/cgroup.subtree_control", root.display()))),
            _ => Ok(cgroup),
        }
    }

    pub(super) fn descriptor(&self) -> RawFd {
        self.directory.as_raw_fd()
    }
}

/// perf's controller is on the unified hierarchy, unless one of version 1 has taken it.
fn hierarchy(mounts: &str) -> Option<&Path> {
    let find = |is_it: fn(&str, &str) -> bool| {
        mounts.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, path, kind, options, ..] if is_it(kind, options) => Some(Path::new(path)),
            _ => None,
        })
    };
    find(|kind, options| kind == "cgroup" && options.split(',').any(|option| option == "perf_event"))
        .or_else(|| find(|kind, _| kind == "cgroup2"))
}

fn directory(root: &Path, name: &str) -> PathBuf {
    if Path::new(name).starts_with(root) { name.into() } else { root.join(name.trim_start_matches('/')) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hierarchy_of_version_1_is_taken_only_if_it_has_perfs_controller() {
        let mounts = "cgroup /c/cpu cgroup rw,cpu 0 0\ncgroup2 /c/unified cgroup2 rw 0 0\n";
        assert_eq!(hierarchy(mounts), Some(Path::new("/c/unified")));
        let mounts = format!("{mounts}cgroup /c/perf cgroup rw,perf_event 0 0\n");
        assert_eq!(hierarchy(&mounts), Some(Path::new("/c/perf")));
        assert_eq!(hierarchy("proc /proc proc rw 0 0\n"), None);
    }

    #[test]
    fn a_name_may_begin_with_a_slash_or_with_the_mount_point() {
        for name in ["a.slice/b", "/a.slice/b", "/c/a.slice/b"] {
            assert_eq!(directory(Path::new("/c"), name), Path::new("/c/a.slice/b"));
        }
    }
}
