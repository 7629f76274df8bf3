//! Opening and reading files and the holder's socket.
//!
//! These call the C library directly. `std::fs`, `std::os::unix::net` and their error type would add a
//! third to the size of this crate.

use std::fmt::{self, Write};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::time::Duration;
use std::{io, mem};

/// Why a system call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

impl Errno {
    pub(super) fn last() -> Self {
        // SAFETY: the C library gives the address of this thread's `errno`.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> Self {
        Self::from_raw_os_error(errno.0)
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        io::Error::from(*self).fmt(f)
    }
}

/// A path as the C library takes it: the address of a Unix socket has room for the same.
struct Path(libc::sockaddr_un, usize);

impl Path {
    #[inline(never)]
    fn new(path: fmt::Arguments<'_>) -> Self {
        let mut this = Self(libc::sockaddr_un { sun_family: 1, sun_path: [0; _] }, 0);
        const { assert!(libc::AF_UNIX == 1) };
        // Our paths are short. One that is cut off names no file.
        let _ = this.write_fmt(path);
        this
    }
}

impl Write for Path {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let [room @ .., _terminator] = &mut self.0.sun_path;
        for (place, byte) in room.iter_mut().skip(self.1).zip(text.bytes()) {
            *place = byte.cast_signed();
        }
        self.1 += text.len();
        Ok(())
    }
}

/// Takes over what a system call has just returned.
///
/// # Safety
///
/// `result` must be negative, or a descriptor that nothing else owns.
unsafe fn owned(result: RawFd) -> Result<File, Errno> {
    // SAFETY: the caller says so.
    if result < 0 { Err(Errno::last()) } else { Ok(unsafe { File::from_raw_fd(result) }) }
}

/// Opens a file for reading.
#[inline(never)]
pub(crate) fn open(path: fmt::Arguments<'_>) -> Result<File, Errno> {
    // SAFETY: the path ends with a NUL, and the descriptor is new.
    unsafe { owned(libc::open(Path::new(path).0.sun_path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC)) }
}

/// As much of `file` from its start as fits in `buffer`. It takes one system call.
#[inline(never)]
pub(crate) fn read<'a>(file: &File, buffer: &'a mut [u8]) -> Result<&'a [u8], Errno> {
    // SAFETY: the kernel writes at most the buffer's length.
    let length = unsafe { libc::pread(file.as_raw_fd(), buffer.as_mut_ptr().cast(), buffer.len(), 0) };
    buffer.get(..length.cast_unsigned()).ok_or_else(Errno::last)
}

/// The line in a small file of `/sys` or `/proc`, without its end. It is empty if it cannot be read.
#[inline(never)]
pub(crate) fn read_line<'a>(path: fmt::Arguments<'_>, buffer: &'a mut [u8]) -> &'a [u8] {
    open(path).and_then(|file| read(&file, buffer)).unwrap_or_default().trim_ascii_end()
}

/// The whole of an ordinary file.
pub(crate) fn read_all(path: fmt::Arguments<'_>) -> Result<Vec<u8>, Errno> {
    let file = open(path)?;
    // SAFETY: it takes integers.
    let length = unsafe { libc::lseek(file.as_raw_fd(), 0, libc::SEEK_END) };
    let mut bytes = vec![0; usize::try_from(length).map_err(|_| Errno::last())?];
    let length = read(&file, &mut bytes)?.len();
    bytes.truncate(length);
    Ok(bytes)
}

/// Takes a shared `flock`. It fails with `EWOULDBLOCK` while someone has an exclusive one.
pub(crate) fn try_lock_shared(file: &File) -> Result<(), Errno> {
    // SAFETY: it takes integers.
    if unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_SH | libc::LOCK_NB) } == 0 {
        Ok(())
    } else {
        Err(Errno::last())
    }
}

/// Connects to a Unix socket, and receives `N` bytes with two descriptors. A peer that sends none gives
/// `ECONNRESET`.
pub(crate) fn receive_files<const N: usize>(
    path: fmt::Arguments<'_>,
    timeout: Duration,
) -> Result<([u8; N], [File; 2]), Errno> {
    /// The control message `SCM_RIGHTS` with room for two descriptors.
    #[repr(C)]
    struct Rights(libc::cmsghdr, [RawFd; 2]);
    #[expect(clippy::cast_possible_truncation, reason = "both are small")]
    const LENGTHS: [u32; 2] = [size_of::<libc::timeval>() as u32, size_of::<libc::sockaddr_un>() as u32];

    // SAFETY: it takes integers, and the descriptor is new.
    let socket = unsafe { owned(libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0)) }?;
    let (fd, address) = (socket.as_raw_fd(), Path::new(path).0);
    let timeout = libc::timeval { tv_sec: timeout.as_secs().cast_signed(), tv_usec: 0 };
    // SAFETY: each pointer is to a structure of the length that goes with it.
    let is_connected = unsafe {
        libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_RCVTIMEO, (&raw const timeout).cast(), LENGTHS[0])
            == 0
            && libc::connect(fd, (&raw const address).cast(), LENGTHS[1]) == 0
    };
    if !is_connected {
        return Err(Errno::last());
    }

    let mut bytes = [0; N];
    let mut data = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: N };
    // SAFETY: both are C structures, for which all zeros are valid.
    let (mut message, mut rights): (libc::msghdr, Rights) = unsafe { (mem::zeroed(), mem::zeroed()) };
    rights.1 = [-1; 2];
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), size_of::<Rights>());
    // SAFETY: the message points to buffers of the lengths that it states.
    while unsafe { libc::recvmsg(fd, &raw mut message, libc::MSG_CMSG_CLOEXEC) } < 0 {
        if Errno::last() != Errno(libc::EINTR) {
            return Err(Errno::last());
        }
    }
    // SAFETY: the kernel has just made these descriptors.
    match unsafe { (owned(rights.1[0]), owned(rights.1[1])) } {
        (Ok(first), Ok(second)) => Ok((bytes, [first, second])),
        // The kernel cuts the message short when the process has no descriptor to spare.
        _ if message.msg_flags & libc::MSG_CTRUNC != 0 => Err(Errno(libc::EMFILE)),
        _ => Err(Errno(libc::ECONNRESET)),
    }
}
