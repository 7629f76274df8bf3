//! What the tests of the library share.

#![allow(unsafe_code)]

use std::io::{self, Write};

use nix::errno::Errno;
use perf_event_open_sys::bindings::{PERF_TYPE_SOFTWARE, perf_event_attr};

/// Whether the kernel forbids `perf_event_open`. If so, it prints that the test is skipped.
///
/// It uses no code of rawpmc, so that a bug in opening counters cannot pass for a reason to skip.
pub fn skip_without_perf() -> bool {
    let mut attr = perf_event_attr { type_: PERF_TYPE_SOFTWARE, ..Default::default() };
    attr.set_exclude_kernel(1);
    // SAFETY: `attr` is valid, and its size of 0 means the first version of the structure.
    match Errno::result(unsafe { perf_event_open_sys::perf_event_open(&mut attr, 0, -1, -1, 0) }) {
        Ok(descriptor) => nix::unistd::close(descriptor).map(|()| false).unwrap(),
        Err(Errno::EACCES | Errno::EPERM | Errno::ENOSYS) => {
            // libtest would hide `eprintln!`.
            io::stdout().write_all(b"SKIPPED (perf_event_open is not allowed) ").unwrap();
            true
        }
        Err(error) => panic!("perf_event_open: {error}"),
    }
}
