//! Asking the holder of a set-up CPU for the right to read it.
//!
//! The holder is the process that `rawpmc setup` leaves behind. Only the allowed user can connect to its
//! socket. It answers with one byte and two descriptors: a hardware perf event, since Linux lets a
//! process that has one mapped execute `rdpmc`, and the CPU's [`SwitchLog`].

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::unistd::geteuid;

use crate::error::{Error, Result};
use crate::record::socket_path;
use crate::switch_log::SwitchLog;
use crate::sys::pages::Pages;
use crate::sys::socket;

/// The answer's byte where the kernel's `rdpmc` setting lets a mapped event allow the instruction.
pub const RDPMC_ON: u8 = 1;
/// The answer's byte where the setting forbids it.
pub const RDPMC_OFF: u8 = 0;

/// The holder answers in microseconds, unless it has been stopped.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// What the holder gave.
pub(crate) struct Access {
    /// `rdpmc` is allowed while this is mapped.
    pub rdpmc_event: Pages,
    pub log: SwitchLog,
}

/// `None` if the CPU has no holder, as in a set-up of format 1 that an earlier release made.
pub(crate) fn request_access(cpu: usize) -> Result<Option<Access>> {
    let failed = |cause: io::Error| match cause.kind() {
        ErrorKind::PermissionDenied => not_allowed(cpu),
        ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof => ended(cpu),
        _ => Error::io(format_args!("ask the holder of CPU {cpu} for its counters"), cause)
            .with_cure(format_args!("sudo rawpmc status -c {cpu}")),
    };
    let stream = match UnixStream::connect(socket_path(cpu)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        connected => connected.map_err(failed)?,
    };
    stream.set_read_timeout(Some(PATIENCE)).map_err(failed)?;
    let (setting, [rdpmc_event, switches]) = socket::receive_files(&stream).map_err(failed)?;
    if setting != RDPMC_ON {
        return Err(rdpmc_is_off(cpu));
    }
    let cannot_map = |errno| Error::os(format_args!("map the perf events of CPU {cpu}"), errno);
    Ok(Some(Access {
        rdpmc_event: Pages::of(&rdpmc_event, 1).map_err(cannot_map)?,
        log: SwitchLog::map(&switches).map_err(cannot_map)?,
    }))
}

pub(crate) fn set_up_again(cpu: usize, cause: &str) -> Error {
    Error::unavailable(cause).with_cure(format_args!(
        "sudo rawpmc status -c {cpu}, then repeat your sudo rawpmc setup -c {cpu} with its options"
    ))
}

pub(crate) fn rdpmc_is_off(cpu: usize) -> Error {
    set_up_again(cpu, "rdpmc has been switched off since the set-up")
}

pub(crate) fn ended(cpu: usize) -> Error {
    set_up_again(cpu, &format!("the holder that kept perf off CPU {cpu} was killed, or the CPU went offline"))
}

fn not_allowed(cpu: usize) -> Error {
    Error::unavailable(format_args!("CPU {cpu} is set up for another user"))
        .with_cure(format_args!("sudo rawpmc setup -c {cpu} --allow {}", geteuid()))
}
