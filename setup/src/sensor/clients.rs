//! Who sent a message, and whose region it means.
//!
//! `stop` and `report` carry no process id, and a client may use a new socket for each message. So a
//! message goes with the regions that its socket started, or else with those of the nearest process.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddrV4;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

use nix::errno::Errno;
use nix::sys::socket::{UnixAddr, connect};
use nix::unistd::{Pid, Uid};
use rawpmc_model::Error;

use super::process;
use super::socket_owner::UdpOwners;

/// What a datagram says of where it came from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    Udp(SocketAddrV4),
    Unix { credentials: Option<(Uid, Pid)>, address: Option<UnixAddr> },
}

/// A socket of the served user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Peer {
    /// The inode tells it from a later socket with the same port.
    Udp { address: SocketAddrV4, inode: u64 },
    /// A socket that is not bound cannot be told from others of its process.
    Unix { process: Pid, address: Option<UnixAddr> },
}

impl Peer {
    pub fn is(&self, other: &Self) -> bool {
        self == other && !matches!(self, Self::Unix { address: None, .. })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sender {
    pub peer: Peer,
    /// Its socket has closed. The message is taken to be one that `peer` left in the queue.
    pub is_presumed: bool,
}

/// Who started a region, and for which thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Client {
    pub peer: Peer,
    pub thread: Pid,
    pub process: Pid,
}

pub(crate) struct Clients {
    user: Uid,
    owners: Option<UdpOwners>,
    /// The UDP sockets that have started a region, by their inodes, until they are seen to be closed.
    starters: HashMap<SocketAddrV4, u64>,
}

impl Clients {
    /// The clients of the user that this process runs as.
    pub fn new(owners: Option<UdpOwners>) -> Self {
        Self { user: Uid::effective(), owners, starters: HashMap::new() }
    }

    /// Fails unless the datagram is the served user's.
    pub(super) fn sender(&self, origin: Origin) -> Result<Sender, Error> {
        let (user, peer) = match origin {
            Origin::Unix { credentials, address } => {
                let (user, process) = credentials.ok_or_else(unknown_sender)?;
                (user, Peer::Unix { process, address })
            }
            Origin::Udp(address) => match self.owners.as_ref().and_then(|owners| owners.of(address)) {
                Some(owner) => (owner.user, Peer::Udp { address, inode: owner.inode }),
                None => {
                    let &inode = self.starters.get(&address).ok_or_else(unknown_sender)?;
                    return Ok(Sender { peer: Peer::Udp { address, inode }, is_presumed: true });
                }
            },
        };
        if user != self.user {
            return Err(Error::unavailable(format!("this sensor serves another user than {user}")));
        }
        Ok(Sender { peer, is_presumed: false })
    }

    pub(super) fn remember(&mut self, peer: Peer) {
        if let Peer::Udp { address, inode } = peer {
            self.starters.insert(address, inode);
        }
    }

    pub(super) fn remembers_any(&self) -> bool {
        !self.starters.is_empty()
    }

    /// The remembered sockets that have closed. Whatever they sent is in the queue by now.
    pub(super) fn closed(&self) -> Vec<Peer> {
        let peers = self.starters.iter().map(|(&address, &inode)| Peer::Udp { address, inode });
        peers.filter(|peer| !self.is_open(peer)).collect()
    }

    pub(super) fn forget(&mut self, peer: &Peer) {
        if let Peer::Udp { address, inode } = peer
            && self.starters.get(address) == Some(inode)
        {
            self.starters.remove(address);
        }
    }

    pub(super) fn is_open(&self, peer: &Peer) -> bool {
        match *peer {
            Peer::Udp { address, inode } => {
                self.owners.as_ref().and_then(|owners| owners.of(address)).is_some_and(|it| it.inode == inode)
            }
            // Connecting a datagram socket sends nothing. One that is connected elsewhere gives `EPERM`.
            Peer::Unix { address, .. } => {
                address.zip(UnixDatagram::unbound().ok()).is_some_and(|(address, probe)| {
                    matches!(connect(probe.as_raw_fd(), &address), Ok(()) | Err(Errno::EPERM))
                })
            }
        }
    }

    /// Whether a `start` for `thread` from `peer` comes from the same client as `earlier` did.
    pub(super) fn is_again(&self, earlier: &Client, peer: &Peer, thread: Pid) -> bool {
        earlier.peer.is(peer) || earlier.thread == thread && !self.is_open(&earlier.peer)
    }

    /// Those of `all` that a message from `peer` speaks for. It is all of them if nothing tells them apart.
    pub(super) fn meant_by(&self, peer: &Peer, all: &HashSet<Client>) -> HashSet<Client> {
        let threads: HashSet<Pid> = all.iter().filter(|it| it.peer.is(peer)).map(|it| it.thread).collect();
        if !threads.is_empty() {
            let is_own =
                |it: &&Client| it.peer.is(peer) || threads.contains(&it.thread) && !self.is_open(&it.peer);
            return all.iter().filter(is_own).copied().collect();
        }
        let processes: HashSet<Pid> = all.iter().map(|it| it.process).collect();
        let sender = match *peer {
            _ if processes.len() < 2 => None,
            Peer::Udp { inode, .. } => process::holder_of_socket(inode, processes.iter().copied()),
            Peer::Unix { process, .. } => Some(process),
        };
        // A shell script sends through its children, and a launcher measures its own.
        let lineage: Vec<Pid> = std::iter::successors(sender, |&pid| process::parent(pid)).collect();
        let distance = |measured: Pid| {
            let place = |pid| lineage.iter().position(|&it| it == pid);
            let as_child = || Some(2 * place(process::parent(measured)?)? + 1);
            place(measured).map(|place| 2 * place).or_else(as_child).unwrap_or(usize::MAX)
        };
        let distances: HashMap<Pid, usize> = processes.into_iter().map(|it| (it, distance(it))).collect();
        let nearest = distances.values().min();
        all.iter().filter(|it| distances.get(&it.process) == nearest).copied().collect()
    }
}

pub(super) fn unknown_sender() -> Error {
    Error::unavailable("the sender's socket is closed, so its user is unknown")
        .with_cure("wait for the reply")
}
