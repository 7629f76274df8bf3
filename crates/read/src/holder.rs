//! Asking the holder of a set-up CPU for the right to read it.
//!
//! The holder is the process that `rawpmc setup` leaves behind. Only the allowed user can connect to its
//! socket. It answers with one byte and two descriptors. The first is of a hardware perf event, since
//! Linux lets a process that has one mapped execute `rdpmc`. The second is of the CPU's log of switches.

use std::fs::File;
use std::time::Duration;

use crate::error::Refusal;
use crate::record::DIRECTORY;
use crate::sys::{Errno, files};
use crate::verdict::Condition;

/// The answer's byte where the kernel's `rdpmc` setting lets a mapped event allow the instruction.
pub const RDPMC_ON: u8 = 1;
/// The answer's byte where the setting forbids it.
pub const RDPMC_OFF: u8 = 0;

/// How long to wait for the holder. It answers in microseconds, unless it has been stopped.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// The event that allows `rdpmc` while it is mapped, and the one that writes the log.
pub(crate) fn request_access(cpu: usize) -> Result<[File; 2], Refusal> {
    let failed = |errno| match errno {
        Errno(libc::ENOENT) => Refusal::NoHolder,
        Errno(libc::EACCES) => Refusal::NotAllowed,
        Errno(libc::ECONNREFUSED | libc::ECONNRESET) => Refusal::Region(Condition::HolderDied),
        _ => Refusal::Io("ask the holder of CPU {cpu} for its counters", errno),
    };
    let (setting, events) =
        files::receive_files(format_args!("{DIRECTORY}/cpu{cpu}.socket"), TIMEOUT).map_err(failed)?;
    if setting == RDPMC_ON { Ok(events) } else { Err(Refusal::RdpmcOff) }
}
