//! Setting CPUs up and putting them back.
//!
//! A [`Blueprint`] says how one CPU is to be set up. A [`Session`] holds the lock and the journal,
//! and saves there whatever it is about to change, so that [`reset`] can undo any prefix of its work.

mod blueprint;
mod config;
mod cpus;
mod energy_access;
mod install;
mod journal;
pub(crate) mod lease;
pub(crate) mod listing;
mod probing;
mod rdpmc;
mod release;
mod session;
mod status;
#[cfg(test)]
mod tests;

pub(crate) use blueprint::{Blueprint, Blueprints, for_this_machine, preview};
pub(crate) use config::Config;
pub(crate) use cpus::{Cpus, DEFAULT_CPU};
pub(crate) use energy_access::Grant;
pub(crate) use install::{setup, share_energy};
pub(crate) use probing::for_setting_up;
pub(crate) use rdpmc::restore_rdpmc_after_readers;
pub(crate) use release::reset;
pub(crate) use status::{CpuStatus, State, Status, status};

type Result<T> = std::result::Result<T, rawpmc::Error>;
