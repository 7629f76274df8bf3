//! The interface between the code that sets counters up and the machine that it changes.
//!
//! [`Host`] is the real machine. Tests put vpmu's register model here instead.

mod host;
pub(crate) mod kernel;
#[cfg(test)]
pub(crate) mod model;
mod sys;

use std::any::Any;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use host::Host;
use rawpmc_model::processor::{KernelView, Processor};
use rawpmc_model::{CpuList, Error};
use serde::{Deserialize, Serialize};

use crate::holder::Readers;

/// Holds a lock or a CPU until it is dropped.
pub(crate) type Guard = Box<dyn Any>;

/// The group and mode of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Access {
    pub(crate) group: u32,
    pub(crate) mode: u32,
}

/// The options of the holder processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct HolderOptions {
    pub(crate) readers: Readers,
    /// Whether the holders outlive this process.
    pub(crate) is_lasting: bool,
    /// Whether to go ahead where perf cannot be kept off.
    pub(crate) force: bool,
}

pub(crate) trait Machine {
    fn is_root(&self) -> bool;
    /// Tells the user something that is not an error.
    fn note(&self, text: &str);
    fn sleep(&self, time: Duration);

    /// Moves this thread to `cpu`, if it can, until the guard is dropped. Access to that CPU's MSRs then
    /// needs no interrupt.
    fn try_pin(&self, cpu: usize) -> Guard;
    /// Decodes CPUID on `cpu`.
    fn processor(&self, cpu: usize, kernel: &KernelView) -> Result<Processor, Error>;
    /// Executes at least `instructions` on `cpu`.
    fn spin(&self, cpu: usize, instructions: u64) -> Result<(), Error>;
    /// Makes `cpu` switch to another address space, and back to one that may execute `rdpmc`.
    fn switch_address_space(&self, cpu: usize) -> Result<(), Error>;

    fn load_msr_driver(&self) -> io::Result<()>;
    /// Checks that this process may write the MSRs of `cpu`, and writes nothing.
    fn probe_msr_writes(&self, cpu: usize) -> io::Result<()>;
    fn read_msr(&self, cpu: usize, address: u32) -> io::Result<u64>;
    fn write_msr(&self, cpu: usize, address: u32, value: u64) -> io::Result<()>;

    fn read(&self, path: &Path) -> io::Result<String>;
    fn read_bytes(&self, path: &Path) -> io::Result<Vec<u8>>;
    /// The entries of a directory; none if it cannot be read.
    fn list(&self, directory: &Path) -> Vec<PathBuf>;
    /// Writes an existing file of sysfs or procfs.
    fn write_setting(&self, path: &Path, value: &str) -> io::Result<()>;
    fn access(&self, path: &Path) -> io::Result<Access>;
    fn set_access(&self, path: &Path, access: Access) -> io::Result<()>;

    /// Waits for the lock that the methods below need. Only root can take it.
    fn lock(&self) -> io::Result<Guard>;
    /// Keeps new readers out until the guard is dropped. Gives `None` at once if a program has the counters
    /// open.
    fn exclude_readers(&self) -> io::Result<Option<Guard>>;
    /// Waits for a moment at which no program has the counters open. This needs no lock.
    fn wait_for_readers(&self) -> io::Result<()>;
    /// Starts the process that restores the `rdpmc` setting after the last reader has gone, and gives its ID.
    fn start_waiter(&self) -> Result<u32, Error>;
    fn kill(&self, process: u32);
    /// Starts the holders of `cpus`, which gives each a new generation.
    fn hold(&self, cpus: &CpuList, options: HolderOptions) -> Result<(), Error>;
    /// Ends the holder of `cpu`, if it has one. A holder ends once the generation changes, so advance that
    /// first.
    fn end_holder(&self, cpu: usize) -> io::Result<()>;
    /// Replaces a file atomically with one that all can read.
    fn publish(&self, path: &Path, content: &[u8]) -> io::Result<()>;
    /// Removes a file. It is no error if there is none.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Increments the generation of `cpu`, which tells its readers that the set-up has changed.
    fn advance_generation(&self, cpu: usize) -> io::Result<()>;
    /// Reads the generation of `cpu`. This needs neither root nor the lock.
    fn generation(&self, cpu: usize) -> io::Result<u64>;
}
