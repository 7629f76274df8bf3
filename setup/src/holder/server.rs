//! The holder of one CPU: what it keeps open, and how it answers.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt, chown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    self, AddressFamily, Backlog, ControlMessage, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType,
    UnixAddr,
};
use rawpmc_linux::topology::{CPUS, Topology};
use rawpmc_model::Error;
use rawpmc_model::record::{generation_path, socket_path};
use rawpmc_read::holder;
use rawpmc_read::sys::tsc;

use super::Readers;
use super::events;
use super::sys::OwnedGeneration;
use crate::holder::Writer;
use crate::output::tell;

pub(super) struct Server {
    /// This field is dropped first, so that readers learn of the end before perf can take the counters.
    generation: OwnedGeneration,
    _reservation: Option<[File; 2]>,
    log: Writer,
    tsc_hertz: u64,
    rdpmc_event: File,
    /// Only root can open this setting, but the descriptor reads it afresh for any user.
    rdpmc_setting: File,
    /// Going offline ends a CPU's perf events for good. From then on this file cannot be read either.
    topology: File,
    /// The kernel's announcements of devices that come and go, CPUs among them.
    uevents: OwnedFd,
    listener: UnixListener,
}

impl Server {
    pub(super) fn open(cpu: usize, readers: Readers, force: bool) -> Result<Self, Error> {
        let failed = |cause: io::Error| Error::io(format_args!("start the holder of CPU {cpu}"), cause);
        let topology = File::open(format!("{CPUS}/cpu{cpu}/topology/core_id")).map_err(failed)?;
        let uevents = subscribe_to_uevents().map_err(|errno| failed(errno.into()))?;
        let reservation = events::reserve(cpu)?;
        if reservation.is_none() {
            let cause = format!("cannot keep perf off CPU {cpu}, where someone has a pinned perf event");
            if !force {
                return Err(
                    Error::unavailable(cause).with_cure("stop that program, or go ahead with --force")
                );
            }
            tell(format_args!("note: {cause}; perf may spoil the counts there"));
        }
        let setting = Topology::HERE.pmus().pmus.first().map(|pmu| pmu.path.join("rdpmc"));
        let setting = setting.ok_or_else(|| Error::unavailable("the kernel found no PMU"))?;
        Ok(Self {
            log: Writer::open(events::number(cpu)).map_err(|errno| events::cannot_open(cpu, errno))?,
            tsc_hertz: tsc::hertz(),
            rdpmc_event: events::rdpmc_event(cpu)?,
            rdpmc_setting: File::open(setting).map_err(failed)?,
            generation: new_generation(cpu).map_err(failed)?,
            listener: listen(cpu, readers).map_err(failed)?,
            _reservation: reservation,
            topology,
            uevents,
        })
    }

    /// Answers readers for as long as the set-up lasts. Gives the connection at which it noticed the
    /// end, so that whoever made it can wait for everything else to be closed.
    pub(super) fn serve(self) -> Option<UnixStream> {
        loop {
            let mut ready =
                [self.listener.as_fd(), self.uevents.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            if poll(&mut ready, PollTimeout::NONE).is_err_and(|errno| errno != Errno::EINTR) {
                return None;
            }
            let _ = socket::recv(self.uevents.as_raw_fd(), &mut [0], MsgFlags::MSG_DONTWAIT);
            let client = self.listener.accept().ok().map(|(client, _)| client);
            if !self.generation.is_current() || self.topology.read_at(&mut [0], 0).is_err() {
                return client;
            }
            // A reader that has gone, or takes nothing, harms only itself.
            let _ = client.map(|client| self.answer(&client));
        }
    }

    fn answer(&self, client: &UnixStream) -> nix::Result<usize> {
        let mut setting = [b'0'];
        let _ = self.rdpmc_setting.read_at(&mut setting, 0);
        let bytes = holder::answer(setting != *b"0", self.tsc_hertz);
        let files = [self.rdpmc_event.as_raw_fd(), self.log.switches.as_raw_fd()];
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        let (data, rights) = ([IoSlice::new(&bytes)], [ControlMessage::ScmRights(&files)]);
        socket::sendmsg::<()>(client.as_raw_fd(), &data, &rights, flags, None)
    }
}

/// Removes a file. It is no error if there is none.
pub(crate) fn remove_if_there(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

/// Readers of an earlier set-up keep the old file, whose generation has moved on for good.
fn new_generation(cpu: usize) -> io::Result<OwnedGeneration> {
    let path = generation_path(cpu);
    remove_if_there(&path)?;
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?;
    let generation = OwnedGeneration::take(&file)?;
    file.set_permissions(Permissions::from_mode(0o644)).map(|()| generation)
}

/// The kernel lets only the socket's owner connect, and nobody can before it listens.
fn listen(cpu: usize, readers: Readers) -> io::Result<UnixListener> {
    let (path, flags) = (socket_path(cpu), SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK);
    let listener = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
    socket::bind(listener.as_raw_fd(), &UnixAddr::new(&path)?)?;
    let (owner, mode) = match readers {
        Readers::User(uid) => (uid, 0o600),
        Readers::All => (0, 0o666),
    };
    fs::set_permissions(&path, Permissions::from_mode(mode))?;
    chown(&path, Some(owner), None)?;
    socket::listen(&listener, Backlog::MAXCONN)?;
    Ok(listener.into())
}

fn subscribe_to_uevents() -> nix::Result<OwnedFd> {
    const FROM_THE_KERNEL: u32 = 1;
    let protocol = SockProtocol::NetlinkKObjectUEvent;
    let uevents =
        socket::socket(AddressFamily::Netlink, SockType::Datagram, SockFlag::SOCK_CLOEXEC, protocol)?;
    socket::bind(uevents.as_raw_fd(), &NetlinkAddr::new(0, FROM_THE_KERNEL)).map(|()| uevents)
}
