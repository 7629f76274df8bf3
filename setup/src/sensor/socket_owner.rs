//! Whose UDP socket a datagram came from. UDP does not say, so the kernel is asked while it is open.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{IpAddr, Ipv6Addr, SocketAddr, SocketAddrV4};

use nix::libc::{AF_INET, IPPROTO_UDP, NLM_F_REQUEST};
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use nix::unistd::Uid;

/// From `sock_diag(7)` and `linux/inet_diag.h`.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const REQUEST_LENGTH: u32 = 72;
const NO_COOKIE: [u8; 8] = [0xff; 8];
/// Where `idiag_uid` is, counting the netlink header. `idiag_inode` follows it.
const UID_OFFSET: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Owner {
    pub user: Uid,
    /// The socket's.
    pub inode: u64,
}

/// Looks up the sockets that send to the sensor.
pub(crate) struct UdpOwners {
    way: Owners,
    sensor: SocketAddrV4,
}

impl UdpOwners {
    pub(super) fn new(sensor: SocketAddrV4) -> Option<Self> {
        Some(Self { way: Owners::finding(sensor)?, sensor })
    }

    pub(super) fn of(&self, client: SocketAddrV4) -> Option<Owner> {
        // With `route_localnet`, other machines can reach the sensor, and their ports are not ours.
        let owner = client.ip().is_loopback().then(|| self.way.of(client, self.sensor))??;
        // A socket in the middle of closing has no inode, and shows as root's.
        (owner.inode != 0).then_some(owner)
    }
}

/// A way to look sockets up.
enum Owners {
    /// One query for one socket.
    Netlink(File),
    /// A walk over all sockets, for kernels without the `udp_diag` module. It takes far longer.
    Tables,
}

impl Owners {
    /// The fastest way that finds the sensor's `own` socket.
    fn finding(own: SocketAddrV4) -> Option<Self> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let netlink =
            socket(AddressFamily::Netlink, SockType::Datagram, flags, SockProtocol::NetlinkSockDiag);
        let ways = netlink.map(|socket| Self::Netlink(socket.into())).into_iter().chain([Self::Tables]);
        ways.into_iter().find(|way| way.of(own, own).is_some())
    }

    /// The owner of the socket that a reply from `sensor` to `client` would reach.
    fn of(&self, client: SocketAddrV4, sensor: SocketAddrV4) -> Option<Owner> {
        match self {
            Self::Netlink(netlink) => query(netlink, client, sensor),
            // A line can be skipped when another socket closes between two pages of the table.
            Self::Tables => (0..3).find_map(|_| search_tables(client, sensor)),
        }
    }
}

/// The kernel answers within the `write`, so the `read` never has to wait.
fn query(mut netlink: &File, client: SocketAddrV4, sensor: SocketAddrV4) -> Option<Owner> {
    let address = |socket: SocketAddrV4| (u128::from(socket.ip().to_bits()) << 96).to_be_bytes();
    let request = [
        // nlmsghdr: length, type, flags, then no sequence number and no port.
        &REQUEST_LENGTH.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &u16::try_from(NLM_F_REQUEST).ok()?.to_ne_bytes(),
        &[0; 8],
        // inet_diag_req_v2: family, protocol, no extensions, padding, then all states.
        &[AF_INET.try_into().ok()?, IPPROTO_UDP.try_into().ok()?, 0, 0],
        &u32::MAX.to_ne_bytes(),
        // inet_diag_sockid: for UDP, the source and destination of a packet that the socket would receive.
        &sensor.port().to_be_bytes(),
        &client.port().to_be_bytes(),
        &address(sensor),
        &address(client),
        &[0; 4],
        &NO_COOKIE,
    ];
    netlink.write_all(&request.concat()).ok()?;
    let mut reply = [0; 512];
    let length = netlink.read(&mut reply).ok()?;
    let word = |at: usize| Some(u32::from_ne_bytes(*reply[..length].get(at..)?.first_chunk()?));
    let owner = Owner { user: word(UID_OFFSET)?.into(), inode: word(UID_OFFSET + 4)?.into() };
    (reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes()).then_some(owner)
}

/// Java and others send to IPv4 addresses from IPv6 sockets.
fn search_tables(client: SocketAddrV4, sensor: SocketAddrV4) -> Option<Owner> {
    let search = |table| owner_in(&fs::read_to_string(table).ok()?, client, sensor);
    ["/proc/net/udp", "/proc/net/udp6"].into_iter().find_map(search)?
}

/// `None` if no socket fits, and `Some(None)` if those of several users do.
fn owner_in(table: &str, client: SocketAddrV4, sensor: SocketAddrV4) -> Option<Option<Owner>> {
    let mut owners = table.lines().filter_map(|line| {
        let mut fields = line.split_whitespace();
        let (local, remote) = (endpoint(fields.nth(1)?)?, endpoint(fields.next()?)?);
        let is_bound =
            local == client.into() || (local.ip().is_unspecified() && local.port() == client.port());
        let owner =
            Owner { user: Uid::from_raw(fields.nth(4)?.parse().ok()?), inode: fields.nth(1)?.parse().ok()? };
        (is_bound && (remote.port() == 0 || remote == sensor.into())).then_some(owner)
    });
    let first = owners.next()?;
    Some(owners.all(|other| other.user == first.user).then_some(first))
}

/// `0100007F:07D0` is 127.0.0.1:2000: each four bytes of the address are printed as a native word.
fn endpoint(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let word = |at: usize| Some(u32::from_str_radix(words.get(8 * at..8 * at + 8)?, 16).ok()?.to_ne_bytes());
    let ip = match words.len() {
        8 => IpAddr::from(word(0)?),
        _ => Ipv6Addr::from(*[word(0)?, word(1)?, word(2)?, word(3)?].as_flattened().first_chunk::<16>()?)
            .to_canonical(),
    };
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, UdpSocket};

    use super::*;

    fn local(port: u16) -> SocketAddrV4 {
        SocketAddrV4::new(Ipv4Addr::LOCALHOST, port)
    }

    #[test]
    fn both_ways_find_a_socket_only_if_a_reply_would_reach_it() {
        let sockets = [(); 3].map(|()| UdpSocket::bind(local(0)).unwrap());
        let [sensor, client, other] = sockets.each_ref().map(|it| local(it.local_addr().unwrap().port()));
        sockets[2].connect(client).unwrap();
        for way in [Owners::finding(sensor).unwrap(), Owners::Tables] {
            let inode = nix::sys::stat::fstat(&sockets[1]).unwrap().st_ino;
            assert_eq!(way.of(client, sensor), Some(Owner { user: Uid::effective(), inode }));
            assert_eq!(way.of(other, sensor), None);
        }
    }

    #[test]
    fn tables_give_mapped_addresses_and_no_owner_for_a_shared_port() {
        let line = |local: &str, remote: &str, user: u32| {
            format!(" 77: {local}:9C40 {remote} 07 00000000:00000000 00:00000000 00000000 {user} 0 5 2 0 0\n")
        };
        let owner = |table: &str| owner_in(table, local(40_000), local(2000));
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
