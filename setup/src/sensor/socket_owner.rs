//! Whose UDP socket a datagram came from. UDP does not say, so the kernel is asked while it is open.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{SocketAddr, SocketAddrV4};

use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
use netlink_packet_sock_diag::{AF_INET, IPPROTO_UDP, SockDiagMessage};
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use nix::unistd::Uid;
use procfs::net::{UdpNetEntry, udp, udp6};

/// The cookie that matches any socket.
const NO_COOKIE: [u8; 8] = [0xff; 8];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Owner {
    pub user: Uid,
    /// The inode of the socket.
    pub inode: u64,
}

/// Looks up the sockets that send to the sensor.
pub(crate) struct UdpOwners {
    /// It answers a query for one socket. A kernel without the `udp_diag` module answers none, and the tables
    /// of all sockets are then searched, which takes far longer.
    netlink: Option<File>,
    sensor: SocketAddrV4,
}

impl UdpOwners {
    /// Gives `None` if neither way finds the sensor's own socket.
    pub(super) fn new(sensor: SocketAddrV4) -> Option<Self> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let netlink =
            socket(AddressFamily::Netlink, SockType::Datagram, flags, SockProtocol::NetlinkSockDiag);
        let netlink = netlink.ok().map(File::from).filter(|netlink| query(netlink, sensor, sensor).is_some());
        Some(Self { netlink, sensor }).filter(|owners| owners.of(sensor).is_some())
    }

    /// The owner of the socket that a reply to `client` would reach.
    pub(super) fn of(&self, client: SocketAddrV4) -> Option<Owner> {
        let owner = match &self.netlink {
            // With `route_localnet`, other machines can reach the sensor, and their ports are not ours.
            _ if !client.ip().is_loopback() => None,
            Some(netlink) => query(netlink, client, self.sensor),
            // A line can be skipped when another socket closes between two pages of the table.
            None => (0..3).find_map(|_| search_tables(client, self.sensor)),
        };
        // A socket in the middle of closing has no inode, and shows as root's.
        owner.filter(|owner| owner.inode != 0)
    }
}

/// The kernel answers within the `write`, so the `read` never has to wait.
fn query(mut netlink: &File, client: SocketAddrV4, sensor: SocketAddrV4) -> Option<Owner> {
    // For UDP, the id has the source and the destination of a packet that the socket would receive.
    let socket_id = SocketId {
        source_port: sensor.port(),
        destination_port: client.port(),
        source_address: (*sensor.ip()).into(),
        destination_address: (*client.ip()).into(),
        interface_id: 0,
        cookie: NO_COOKIE,
    };
    let (extensions, states) = (ExtensionFlags::empty(), StateFlags::all());
    let request = InetRequest { family: AF_INET, protocol: IPPROTO_UDP, extensions, states, socket_id };
    let mut message = NetlinkMessage::from(SockDiagMessage::InetRequest(request));
    message.header.flags = NLM_F_REQUEST;
    message.finalize();
    let mut buffer = [0; 512];
    message.serialize(&mut buffer);
    netlink.write_all(&buffer[..message.buffer_len()]).ok()?;
    let length = netlink.read(&mut buffer).ok()?;
    match NetlinkMessage::deserialize(&buffer[..length]).ok()?.payload {
        NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(reply)) => {
            Some(Owner { user: reply.header.uid.into(), inode: reply.header.inode.into() })
        }
        _ => None,
    }
}

/// Both tables are searched, because Java and others send to IPv4 addresses from IPv6 sockets.
fn search_tables(client: SocketAddrV4, sensor: SocketAddrV4) -> Option<Owner> {
    [udp, udp6].into_iter().find_map(|table| owner_in(&table().ok()?, client, sensor))?
}

/// `None` if no socket fits, and `Some(None)` if those of several users do.
fn owner_in(table: &[UdpNetEntry], client: SocketAddrV4, sensor: SocketAddrV4) -> Option<Option<Owner>> {
    let unmapped = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    let fits = |socket: &&UdpNetEntry| {
        let (local, remote) = (unmapped(socket.local_address), unmapped(socket.remote_address));
        let is_bound =
            local == client.into() || (local.ip().is_unspecified() && local.port() == client.port());
        is_bound && (remote.port() == 0 || remote == sensor.into())
    };
    let mut sockets = table.iter().filter(fits);
    let first = sockets.next()?;
    let owner = Owner { user: first.uid.into(), inode: first.inode };
    Some(sockets.all(|other| other.uid == first.uid).then_some(owner))
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, UdpSocket};

    use procfs::FromBufReadSI;
    use procfs::net::UdpNetEntries;

    use super::*;

    fn local(port: u16) -> SocketAddrV4 {
        SocketAddrV4::new(Ipv4Addr::LOCALHOST, port)
    }

    #[test]
    fn both_ways_find_a_socket_only_if_a_reply_would_reach_it() {
        let sockets = [(); 3].map(|()| UdpSocket::bind(local(0)).unwrap());
        let [sensor, client, other] = sockets.each_ref().map(|it| local(it.local_addr().unwrap().port()));
        sockets[2].connect(client).unwrap();
        for owners in [UdpOwners::new(sensor).unwrap(), UdpOwners { netlink: None, sensor }] {
            let inode = nix::sys::stat::fstat(&sockets[1]).unwrap().st_ino;
            assert_eq!(owners.of(client), Some(Owner { user: Uid::effective(), inode }));
            assert_eq!(owners.of(other), None);
        }
    }

    #[test]
    fn tables_give_mapped_addresses_and_no_owner_for_a_shared_port() {
        let line = |local: &str, remote: &str, user: u32| {
            format!(" 77: {local}:9C40 {remote} 07 00000000:00000000 00:00000000 00000000 {user} 0 5 2 0 0\n")
        };
        let owner = |lines: &str| {
            let table = format!("heading\n{lines}");
            let table =
                UdpNetEntries::from_buf_read(table.as_bytes(), procfs::current_system_info()).unwrap();
            owner_in(&table.0, local(40_000), local(2000))
        };
        let mapped = "0000000000000000FFFF00000100007F";
        assert_eq!(
            owner(&line(mapped, &format!("{mapped}:07D0"), 1000)),
            Some(Some(Owner { user: 1000.into(), inode: 5 }))
        );
        assert_eq!(owner(&line("0200007F", "00000000:0000", 1000)), None);
        let shared = line("00000000", "00000000:0000", 1000) + &line("0100007F", "0100007F:07D0", 1001);
        assert_eq!(owner(&shared), Some(None));
    }
}
