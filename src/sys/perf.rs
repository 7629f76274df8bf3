//! `perf_event_open`, which `nix` lacks.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};

use nix::errno::Errno;
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};
use perf_event_open_sys::perf_event_open;

/// Opens an event, close-on-exec. `pid` and `cpu` are as in `perf_event_open(2)`.
pub(crate) fn open(
    attr: &mut perf_event_attr,
    pid: i32,
    cpu: i32,
    group: Option<&File>,
) -> nix::Result<File> {
    attr.size = u32::try_from(size_of::<perf_event_attr>()).map_err(|_| Errno::E2BIG)?;
    let group = group.map_or(-1, AsRawFd::as_raw_fd);
    // SAFETY: `attr` is writable and as large as it says.
    let fd = Errno::result(unsafe { perf_event_open(attr, pid, cpu, group, PERF_FLAG_FD_CLOEXEC.into()) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd) })
}
