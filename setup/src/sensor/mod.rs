//! The daemon behind `rawpmc sensor`; `docs/sensor.md` gives its protocol.
//!
//! [`Server`] takes datagrams from the sockets, and [`Clients`] finds out who sent them. [`Service`]
//! decides whether to obey, measures through an [`Instrument`], and writes reports into a [`Directory`].

mod clients;
mod directory;
mod instrument;
mod log;
mod message;
#[cfg(test)]
mod message_tests;
mod native;
mod process;
mod server;
mod service;
mod socket_owner;
mod sockets;
mod tlpc;
mod wanted;

pub(crate) use clients::Clients;
pub(crate) use directory::Directory;
pub(crate) use instrument::{Instrument, open_energy};
pub(crate) use server::{Server, block_signals};
pub(crate) use service::Service;
pub(crate) use sockets::{Socket, Udp, Unix};
pub(crate) use wanted::Wanted;
