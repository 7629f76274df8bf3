//! Asking the holder of a set-up CPU for the right to read it.
//!
//! The holder is the process that `rawpmc setup` leaves behind. Only the allowed user can connect to its
//! socket. It answers with one byte and two descriptors. The first is of a hardware perf event, since
//! Linux lets a process that has one mapped execute `rdpmc`. The second is of the CPU's [`SwitchLog`].

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::error::Refusal;
use crate::record::socket_path;
use crate::switch_log::SwitchLog;
use crate::sys::Pages;
use crate::sys::process::receive_files;
use crate::verdict::Condition;

/// The answer's byte where the kernel's `rdpmc` setting lets a mapped event allow the instruction.
pub const RDPMC_ON: u8 = 1;
/// The answer's byte where the setting forbids it.
pub const RDPMC_OFF: u8 = 0;

/// How long to wait for the holder. It answers in microseconds, unless it has been stopped.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// The mapped event that allows `rdpmc`, and the log.
pub(crate) fn request_access(cpu: usize) -> Result<(Pages, SwitchLog), Refusal> {
    let failed = |cause: io::Error| match cause.kind() {
        ErrorKind::NotFound => Refusal::NoHolder,
        ErrorKind::PermissionDenied => Refusal::NotAllowed,
        ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof => {
            Refusal::Region(Condition::HolderDied)
        }
        _ => Refusal::io("ask the holder of CPU {cpu} for its counters", cause),
    };
    let stream = UnixStream::connect(socket_path(cpu)).map_err(failed)?;
    stream.set_read_timeout(Some(TIMEOUT)).map_err(failed)?;
    let (setting, [rdpmc_event, switches]) = receive_files(&stream).map_err(failed)?;
    if setting != RDPMC_ON {
        return Err(Refusal::RdpmcOff);
    }
    let cannot_map = |cause| Refusal::io("map the perf events of CPU {cpu}", cause);
    Ok((Pages::of(&rdpmc_event, 1).map_err(cannot_map)?, SwitchLog::map(&switches).map_err(cannot_map)?))
}
