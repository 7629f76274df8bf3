//! `perf_event_open` and its descriptors, which `nix` lacks.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};

use nix::errno::Errno;
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};

use super::files::above_standard_streams;

/// Opens an event, close-on-exec. `pid` and `cpu` are as in `perf_event_open(2)`.
pub fn open(attr: &mut perf_event_attr, pid: i32, cpu: i32, group: Option<&File>) -> nix::Result<File> {
    open_with(attr, pid, cpu, group, 0)
}

/// As [`open`], for the tasks of the cgroup whose directory is open as `cgroup`.
pub(crate) fn open_for_cgroup(
    attr: &mut perf_event_attr,
    cgroup: RawFd,
    cpu: i32,
    group: Option<&File>,
) -> nix::Result<File> {
    open_with(attr, cgroup, cpu, group, PERF_FLAG_PID_CGROUP)
}

fn open_with(
    attr: &mut perf_event_attr,
    pid: i32,
    cpu: i32,
    group: Option<&File>,
    flags: u32,
) -> nix::Result<File> {
    attr.size = u32::try_from(size_of::<perf_event_attr>()).map_err(|_| Errno::E2BIG)?;
    let group = group.map_or(-1, AsRawFd::as_raw_fd);
    let flags = flags | PERF_FLAG_FD_CLOEXEC;
    // SAFETY: `attr` is writable and as large as it says.
    let fd = Errno::result(unsafe { perf_event_open(attr, pid, cpu, group, flags.into()) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    above_standard_streams(unsafe { File::from_raw_fd(fd) }).map_err(|_| Errno::EMFILE)
}

/// The kernel's number for an event, which no other event of this boot has.
pub(crate) fn id(event: &File) -> nix::Result<u64> {
    let mut id = 0;
    // SAFETY: the request writes one `u64`, and only perf's descriptors know it.
    Errno::result(unsafe { ioctls::ID(event.as_raw_fd(), &raw mut id) }).map(|_| id)
}

/// Starts an event that was opened disabled.
pub fn enable(event: &File) -> nix::Result<()> {
    // SAFETY: the request takes a number, and only perf's descriptors know it.
    Errno::result(unsafe { ioctls::ENABLE(event.as_raw_fd(), 0) }).map(drop)
}

/// Stops an event.
pub fn disable(event: &File) -> nix::Result<()> {
    // SAFETY: as in `enable`.
    Errno::result(unsafe { ioctls::DISABLE(event.as_raw_fd(), 0) }).map(drop)
}

/// Makes `event` write its records into the ring buffer of `owner`.
pub fn share_ring(event: &File, owner: &File) -> nix::Result<()> {
    // SAFETY: as in `enable`.
    Errno::result(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), owner.as_raw_fd()) }).map(drop)
}
