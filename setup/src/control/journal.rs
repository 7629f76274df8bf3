//! The journal lists each change to the machine with the old value. An entry is written before its change is
//! made.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use procfs::FromRead;
use procfs::process::Stat;
use rawpmc_model::Error;
use rawpmc_model::record::{BOOT_ID, DIRECTORY};
use serde::{Deserialize, Serialize};

use super::{Blueprint, Result};
use crate::holder::Readers;
use crate::machine::{Access, Machine, kernel};
use crate::registers::{Image, Layout, Msr};

/// Format 2 came with the holder processes. An older `reset` must refuse the journal, or it would leave them
/// running.
const FORMAT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Journal {
    format: u32,
    pub(super) boot_id: String,
    /// The old values of machine-wide settings, oldest first. They are restored once no CPU is set up.
    pub(super) shared: Vec<Value>,
    pub(super) cpus: BTreeMap<usize, Claim>,
    /// The process that waits to restore the `rdpmc` setting.
    pub(super) waiter: Option<Owner>,
}

/// A CPU whose registers may differ from what they were.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Claim {
    pub(super) layout: Layout,
    /// The registers as they were before the first set-up that used them.
    pub(super) registers: Image,
    /// The old values of anything else that was changed for this CPU, such as its prefetchers, oldest first.
    pub(super) others: Vec<Value>,
    /// The present set-up, or `None` while the registers are being written. The CPU has a record only while
    /// this is `Some`.
    pub(super) blueprint: Option<Blueprint>,
    /// The `run` process that will release the CPU, or `None` if the set-up lasts until `reset`.
    pub(super) owner: Option<Owner>,
    #[serde(default)]
    pub(super) readers: Readers,
}

/// A setting outside the PMU, together with a value for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Value {
    /// A file of sysfs or procfs.
    Setting {
        path: PathBuf,
        text: String,
    },
    Access {
        path: PathBuf,
        access: Access,
    },
    /// The bits of an MSR that `mask` selects.
    Msr {
        cpu: usize,
        msr: Msr,
        mask: u64,
        bits: u64,
    },
}

/// A process. Its start time distinguishes it from a later process with the same ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub(crate) pid: u32,
    started: u64,
}

impl Journal {
    pub(super) fn path() -> PathBuf {
        Path::new(DIRECTORY).join("journal.json")
    }

    pub(super) fn empty(machine: &dyn Machine) -> Result<Self> {
        let boot_id = machine
            .read(Path::new(BOOT_ID))
            .map_err(|cause| Error::io(format_args!("read {BOOT_ID}"), cause))?;
        Ok(Self {
            format: FORMAT,
            boot_id: boot_id.trim().into(),
            shared: Vec::new(),
            cpus: BTreeMap::new(),
            waiter: None,
        })
    }

    /// Reads the journal. One from an earlier boot counts as empty, since the restart undid all its changes.
    pub(super) fn load(machine: &dyn Machine) -> Result<Self> {
        let (path, empty) = (Self::path(), Self::empty(machine)?);
        let text = match machine.read(&path) {
            Ok(text) => text,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(empty),
            Err(cause) => return Err(Error::io(format_args!("read {}", path.display()), cause)),
        };
        let unusable = |cause: &dyn fmt::Display| {
            Error::invalid(format!("cannot use {}: {cause}", path.display())).with_cure(
                "`reset` from the rawpmc that wrote it; or `sudo rawpmc reset --force`, which gives up \
                 what it saved",
            )
        };
        let journal: Self = serde_json::from_str(&text).map_err(|cause| unusable(&cause))?;
        if !(1..=FORMAT).contains(&journal.format) {
            return Err(unusable(&format_args!("it has format {}", journal.format)));
        }
        Ok(if journal.boot_id == empty.boot_id { Self { format: FORMAT, ..journal } } else { empty })
    }

    pub(super) fn save(&self, machine: &dyn Machine) -> Result<()> {
        if self.shared.is_empty() && self.cpus.is_empty() {
            return remove(machine, &Self::path());
        }
        publish(
            machine,
            &Self::path(),
            &serde_json::to_vec(self).map_err(|cause| Error::io("write the journal", cause))?,
        )
    }

    pub(super) fn has_a_set_up_cpu(&self) -> bool {
        self.cpus.values().any(|claim| claim.blueprint.is_some())
    }
}

pub(super) fn publish(machine: &dyn Machine, path: &Path, content: &[u8]) -> Result<()> {
    machine.publish(path, content).map_err(|cause| Error::io(format_args!("write {}", path.display()), cause))
}

pub(super) fn remove(machine: &dyn Machine, path: &Path) -> Result<()> {
    machine.remove(path).map_err(|cause| Error::io(format_args!("remove {}", path.display()), cause))
}

impl Value {
    pub(crate) fn setting(path: impl Into<PathBuf>, text: &str) -> Self {
        Self::Setting { path: path.into(), text: text.into() }
    }

    /// Reads the value that this setting has now.
    pub(super) fn present(&self, machine: &dyn Machine) -> Result<Self> {
        let present = match self.clone() {
            Self::Setting { path, .. } => machine.read(&path).map(|text| Self::setting(path, text.trim())),
            Self::Access { path, .. } => machine.access(&path).map(|access| Self::Access { path, access }),
            Self::Msr { cpu, msr, mask, .. } => {
                machine.read_msr(cpu, msr.0).map(|whole| Self::Msr { cpu, msr, mask, bits: whole & mask })
            }
        };
        present.map_err(|cause| Error::io(format_args!("read {self}"), cause))
    }

    pub(super) fn write(&self, machine: &dyn Machine) -> Result<()> {
        self.try_write(machine).map_err(|cause| Error::io(format_args!("change {self}"), cause))
    }

    /// Restores this value. It is no error if the file has gone, as it does when its driver is unloaded.
    pub(super) fn write_back(&self, machine: &dyn Machine) -> Result<()> {
        let is_file = !matches!(self, Self::Msr { .. });
        match self.try_write(machine) {
            Err(cause) if is_file && cause.kind() == io::ErrorKind::NotFound => Ok(()),
            written => written.map_err(|cause| Error::io(format_args!("restore {self}"), cause)),
        }
    }

    fn try_write(&self, machine: &dyn Machine) -> io::Result<()> {
        match self {
            Self::Setting { path, text } => machine.write_setting(path, text),
            Self::Access { path, access } => machine.set_access(path, *access),
            Self::Msr { cpu, msr, mask, bits } => {
                machine.write_msr(*cpu, msr.0, machine.read_msr(*cpu, msr.0)? & !mask | bits)
            }
        }
    }

    pub(super) fn is_of_the_same_thing(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Setting { path, .. }, Self::Setting { path: theirs, .. })
            | (Self::Access { path, .. }, Self::Access { path: theirs, .. }) => path == theirs,
            (&Self::Msr { cpu, msr, mask, .. }, &Self::Msr { bits, .. }) => {
                *other == Self::Msr { cpu, msr, mask, bits }
            }
            _ => false,
        }
    }

    pub(super) fn is_rdpmc_setting(&self) -> bool {
        matches!(self, Self::Setting { path, .. } if path.ends_with("rdpmc"))
    }
}

/// Prints the name of the setting, and not its value.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting { path, .. } => write!(f, "{}", path.display()),
            Self::Access { path, .. } => write!(f, "the group and mode of {}", path.display()),
            Self::Msr { cpu, msr, mask, .. } => write!(f, "bits {mask:#x} of MSR {msr} of CPU {cpu}"),
        }
    }
}

impl Owner {
    /// Finds the process `pid`. Gives `None` if it does not exist or has ended.
    pub(super) fn of(machine: &dyn Machine, pid: u32) -> Option<Self> {
        let stat = Stat::from_read(kernel::setting(machine, format!("/proc/{pid}/stat"))?.as_bytes()).ok()?;
        (!matches!(stat.state, 'Z' | 'X')).then_some(Self { pid, started: stat.starttime })
    }

    pub(super) fn is_alive(self, machine: &dyn Machine) -> bool {
        Self::of(machine, self.pid) == Some(self)
    }
}
