//! Receiving descriptors over a Unix socket.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::cmsg_space;
use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};

/// Receives one byte, and the two descriptors that were sent with it.
pub(crate) fn receive_files(stream: &UnixStream) -> io::Result<(u8, [File; 2])> {
    let (mut byte, mut space) = ([0], cmsg_space!([RawFd; 2]));
    let mut files = Vec::new();
    loop {
        let mut buffers = [IoSliceMut::new(&mut byte)];
        let flags = MsgFlags::MSG_CMSG_CLOEXEC;
        let message = match recvmsg::<()>(stream.as_raw_fd(), &mut buffers, Some(&mut space), flags) {
            Err(Errno::EINTR) => continue,
            received => received?,
        };
        // The kernel cuts the message short when the process has no descriptor to spare.
        for control in message.cmsgs().map_err(|_| Errno::EMFILE)? {
            if let ControlMessageOwned::ScmRights(descriptors) = control {
                // SAFETY: the kernel has just made these descriptors, so nothing else owns them.
                files.extend(descriptors.into_iter().map(|fd| unsafe { File::from_raw_fd(fd) }));
            }
        }
        break;
    }
    Ok((byte[0], files.try_into().map_err(|_| io::ErrorKind::UnexpectedEof)?))
}
