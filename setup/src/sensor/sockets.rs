//! The two sockets. Neither ever blocks, so a client that reads no replies holds up nobody.

use std::fs;
use std::io::{self, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use nix::sys::socket::{
    ControlMessageOwned, MsgFlags, SockaddrLike, UnixAddr, UnixCredentials, recvmsg, sendto, setsockopt,
    sockopt,
};
use nix::sys::stat::{Mode, umask};
use nix::unistd::Pid;
use rawpmc_model::Error;

use super::clients::Origin;
use super::message::LONGEST_MESSAGE;
use super::service::Service;
use super::socket_owner::UdpOwners;

/// Clients that do not await replies run ahead, and UDP drops what finds no room. The kernel caps this.
const QUEUE_BYTES: usize = 4 << 20;
/// One byte more shows that a message is too long.
const BUFFER_BYTES: usize = LONGEST_MESSAGE + 1;

pub(crate) trait Socket {
    fn descriptor(&self) -> BorrowedFd<'_>;

    /// Where it listens.
    fn name(&self) -> String;

    /// Takes one datagram and sends back the answer of `service`. Returns false if none was waiting.
    fn serve_one(&self, service: &mut Service) -> bool;
}

pub(crate) struct Udp {
    socket: UdpSocket,
    address: SocketAddrV4,
}

impl Udp {
    pub fn bind(port: u16) -> Result<(Self, UdpOwners), Error> {
        let mut address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, port);
        let bind = || {
            let socket = UdpSocket::bind(address)?;
            socket.set_nonblocking(true)?;
            setsockopt(&socket, sockopt::RcvBuf, &QUEUE_BYTES)?;
            io::Result::Ok((socket.local_addr()?.port(), socket))
        };
        let (port, socket) = bind().map_err(|cause| {
            Error::io(format_args!("listen on {address}"), cause)
                .with_cure("stop the other sensor, or --port")
        })?;
        address.set_port(port);
        let owners = UdpOwners::new(address).ok_or_else(|| {
            Error::unavailable("this kernel does not say who owns a UDP socket")
                .with_cure("--socket PATH --no-udp")
        })?;
        Ok((Self { socket, address }, owners))
    }
}

impl Socket for Udp {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    fn name(&self) -> String {
        self.address.to_string()
    }

    fn serve_one(&self, service: &mut Service) -> bool {
        let mut buffer = [0; BUFFER_BYTES];
        let Ok((length, SocketAddr::V4(client))) = self.socket.recv_from(&mut buffer) else { return false };
        let reply = service.answer(&buffer[..length], Origin::Udp(client));
        let _ = self.socket.send_to(reply.as_bytes(), client);
        true
    }
}

/// Its file is removed when it is dropped.
pub(crate) struct Unix {
    socket: UnixDatagram,
    path: PathBuf,
}

impl Unix {
    pub fn bind(path: &Path) -> Result<Self, Error> {
        let bind = || {
            if is_abandoned_socket(path) {
                fs::remove_file(path)?;
            }
            let before = umask(Mode::from_bits_truncate(0o177));
            let socket = UnixDatagram::bind(path);
            umask(before);
            let unix = Self { socket: socket?, path: path.into() };
            unix.socket.set_nonblocking(true)?;
            setsockopt(&unix.socket, sockopt::PassCred, &true)?;
            // Unread replies count against the sender.
            setsockopt(&unix.socket, sockopt::SndBuf, &QUEUE_BYTES)?;
            io::Result::Ok(unix)
        };
        bind().map_err(|cause| {
            Error::io(format_args!("listen on {}", path.display()), cause)
                .with_cure("a new name in a directory that the served user may write to")
        })
    }
}

fn is_abandoned_socket(path: &Path) -> bool {
    let refusal = || UnixDatagram::unbound().and_then(|socket| socket.connect(path)).err();
    fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && refusal().is_some_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
}

impl Socket for Unix {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn serve_one(&self, service: &mut Service) -> bool {
        let (socket, mut buffer) = (self.socket.as_raw_fd(), [0; BUFFER_BYTES]);
        // The credentials fill this, so the kernel discards any descriptors that a client passes.
        let mut control = nix::cmsg_space!(UnixCredentials);
        let mut parts = [IoSliceMut::new(&mut buffer)];
        let Ok(received) = recvmsg::<UnixAddr>(socket, &mut parts, Some(&mut control), MsgFlags::empty())
        else {
            return false;
        };
        let credentials = received.cmsgs().into_iter().flatten().find_map(|control| match control {
            ControlMessageOwned::ScmCredentials(credentials) => {
                Some((credentials.uid().into(), Pid::from_raw(credentials.pid())))
            }
            _ => None,
        });
        // A client that has not bound its socket has no address, and wants no reply.
        let (length, address) = (received.bytes, received.address.filter(|client| client.len() > 0));
        let reply = service.answer(&buffer[..length], Origin::Unix { credentials, address });
        if let Some(client) = address {
            let _ = sendto(socket, reply.as_bytes(), &client, MsgFlags::empty());
        }
        true
    }
}

impl Drop for Unix {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
