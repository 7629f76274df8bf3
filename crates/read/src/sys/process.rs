//! What the kernel knows of the calling thread, and receiving descriptors.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::{io, mem};

pub(crate) fn this_thread() -> u32 {
    // SAFETY: it takes no argument.
    unsafe { libc::gettid() }.cast_unsigned()
}

pub(crate) fn effective_user() -> u32 {
    // SAFETY: it takes no argument.
    unsafe { libc::geteuid() }
}

/// The CPU that the calling thread is on.
pub(crate) fn current_cpu() -> Option<usize> {
    // SAFETY: it takes no argument.
    unsafe { libc::sched_getcpu() }.try_into().ok()
}

/// The CPU that the calling thread is pinned to, if it may use only one.
pub(crate) fn only_allowed_cpu() -> Option<usize> {
    // Linux is built for at most 8,192 CPUs, which is more than a `cpu_set_t` holds.
    let mut mask = [0_u64; 128];
    // SAFETY: the kernel writes at most the given number of bytes.
    unsafe { libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast()) };
    current_cpu().filter(|_| mask.iter().map(|word| word.count_ones()).sum::<u32>() == 1)
}

/// Receives one byte, and the two descriptors that were sent with it.
pub(crate) fn receive_files(stream: &UnixStream) -> io::Result<(u8, [File; 2])> {
    /// The control message `SCM_RIGHTS` with room for two descriptors.
    #[repr(C)]
    struct Rights(libc::cmsghdr, [RawFd; 2]);

    let mut byte = 0_u8;
    let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    // SAFETY: both are C structures, for which all zeros are valid.
    let (mut message, mut rights): (libc::msghdr, Rights) = unsafe { (mem::zeroed(), mem::zeroed()) };
    rights.1 = [-1; 2];
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), size_of::<Rights>());
    // SAFETY: the message points to buffers of the lengths that it states.
    while unsafe { libc::recvmsg(stream.as_raw_fd(), &raw mut message, libc::MSG_CMSG_CLOEXEC) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    // SAFETY: the kernel has just made these descriptors, so nothing else owns them.
    match rights.1.map(|fd| (fd >= 0).then(|| unsafe { File::from_raw_fd(fd) })) {
        [Some(first), Some(second)] => Ok((byte, [first, second])),
        // The kernel cuts the message short when the process has no descriptor to spare.
        _ if message.msg_flags & libc::MSG_CTRUNC != 0 => Err(io::Error::from_raw_os_error(libc::EMFILE)),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
