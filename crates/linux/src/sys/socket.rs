//! Messages on a Unix socket of the type `SOCK_SEQPACKET`, in postcard's encoding and with descriptors.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};

use nix::cmsg_space;
use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recv, recvmsg, sendmsg};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::files::above_standard_streams;

/// Linux's `SCM_MAX_FD`.
pub const MOST_DESCRIPTORS: usize = 253;

/// Sends one message. A peer that has gone raises no signal.
pub fn send(socket: BorrowedFd<'_>, message: &impl Serialize, descriptors: &[RawFd]) -> io::Result<()> {
    let bytes = postcard::to_allocvec(message).map_err(io::Error::other)?;
    let (data, rights) = ([IoSlice::new(&bytes)], [ControlMessage::ScmRights(descriptors)]);
    Ok(sendmsg::<()>(socket.as_raw_fd(), &data, &rights, MsgFlags::MSG_NOSIGNAL, None).map(drop)?)
}

/// Receives one message. It is an error if descriptors come with it, unless `with_files` is set.
pub fn receive<T: DeserializeOwned>(socket: BorrowedFd<'_>, with_files: bool) -> io::Result<(T, Vec<File>)> {
    // The program's signal handlers interrupt the wait.
    let length = loop {
        match recv(socket.as_raw_fd(), &mut [], MsgFlags::MSG_PEEK | MsgFlags::MSG_TRUNC) {
            Err(Errno::EINTR) => {}
            length => break length?,
        }
    };
    let (mut bytes, mut room) = (vec![0; length], with_files.then(|| cmsg_space!([RawFd; MOST_DESCRIPTORS])));
    let mut data = [IoSliceMut::new(&mut bytes)];
    let message =
        recvmsg::<()>(socket.as_raw_fd(), &mut data, room.as_deref_mut(), MsgFlags::MSG_CMSG_CLOEXEC)?;
    let mut files = Vec::new();
    for control in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(descriptors) = control {
            // SAFETY: the kernel has just made these descriptors, so nothing else owns them.
            files.extend(descriptors.into_iter().map(|descriptor| unsafe { File::from_raw_fd(descriptor) }));
        }
    }
    let files = files.into_iter().map(above_standard_streams).collect::<io::Result<_>>()?;
    Ok((postcard::from_bytes(&bytes).map_err(io::Error::other)?, files))
}
