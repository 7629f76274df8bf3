//! Asking the holder of a set-up CPU for the right to read it.
//!
//! The holder is the process that `rawpmc setup` leaves behind. Only the allowed user can connect to its
//! socket. It answers with a few bytes and two descriptors. The first is of a hardware perf event, since
//! Linux lets a process that has one mapped execute `rdpmc`. The second is of the CPU's log of switches.

use std::fs::File;
use std::time::Duration;

use crate::error::Refusal;
use crate::record::DIRECTORY;
use crate::sys::{Errno, files, tsc};
use crate::verdict::Condition;

/// The bytes of the holder's answer. The first says whether the kernel's `rdpmc` setting lets a mapped event
/// allow the instruction. The others are the TSC's frequency, which spares each reader from measuring it.
pub fn answer(is_rdpmc_on: bool, hertz: u64) -> [u8; 9] {
    let mut bytes = [is_rdpmc_on.into(); 9];
    bytes[1..].copy_from_slice(&hertz.to_le_bytes());
    bytes
}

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
    let ([is_rdpmc_on, hertz @ ..], events) =
        files::receive_files::<9>(format_args!("{DIRECTORY}/cpu{cpu}.socket"), TIMEOUT).map_err(failed)?;
    tsc::adopt(u64::from_le_bytes(hertz));
    if is_rdpmc_on == 1 { Ok(events) } else { Err(Refusal::RdpmcOff) }
}
