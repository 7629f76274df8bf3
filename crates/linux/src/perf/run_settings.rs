//! What `rawpmc run` tells the library inside the command that it measures.
//!
//! `run`'s events hold the counters, so events that the command opened would compete with them. The
//! command inherits `run`'s descriptors instead.

use std::fs;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::Arc;

use rawpmc_model::wire;
use rawpmc_model::{Error, Result, Ring, Selection};
use serde::{Deserialize, Serialize};

use super::event::{OpenEvent, Scheduling, Scope};
use crate::descriptor::Descriptor;
use crate::sys;

/// The events of one pass. The command may link another release than `run`: see `wire.rs`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSettings {
    /// The ring of the events that have no suffix.
    pub ring: Ring,
    /// What regions are to count.
    pub selection: Selection,
    /// Whether regions are to measure energy.
    pub energy: bool,
    /// The table files that the events' names may need.
    pub tables: Vec<PathBuf>,
    /// One for each hardware event. `None` leaves the counters to the command, to open for itself.
    pub events: Option<Vec<InheritedEvent>>,
}

/// One hardware event, whose descriptors the command inherits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InheritedEvent {
    /// For each kind of core, the descriptor and the kernel's id of its event.
    pub descriptors: Vec<(RawFd, u64)>,
    /// Whether there is a kind of core that it does not count on.
    pub is_partial: bool,
}

impl RunSettings {
    /// The extension of a symbolic link, `PID.TIME.unsaved`, that a process has from its first region until it
    /// has saved. Its target is the program's name. A link takes no descriptor, and no block of a full disk.
    pub const UNSAVED: &str = "unsaved";
    /// A file that `run` makes, and that a process removes if it cannot even make its link.
    pub const ALL_CLAIMED: &str = "all-claimed";
    /// Process ids are below this. The number of a file is its process's id plus some multiple of it.
    pub const PID_LIMIT: u32 = 1 << 22;
    /// The variable that names the file with these settings.
    pub const VARIABLE: &str = "RAWPMC_RUN_COUNTERS";
    /// Where the command is to save its regions, beside `RAWPMC_OUTPUT`.
    pub const OUTPUT_VARIABLE: &str = "RAWPMC_RUN_OUTPUT";

    /// Asks the command to count `selection` by itself.
    pub fn without_descriptors(ring: Ring, selection: Selection) -> Self {
        Self { ring, selection, energy: false, tables: Vec::new(), events: None }
    }

    /// `None` outside `rawpmc run`, and once that has ended.
    pub fn from_environment() -> Option<Self> {
        Self::from_bytes(&fs::read(sys::environment::variable(Self::VARIABLE)?).ok()?)
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        wire::decode(bytes, |settings: &mut Self| &mut settings.selection).ok()
    }

    /// The content of its file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        wire::encode(self, &self.selection)
            .map_err(|_| Error::invalid("the path of an event table is not UTF-8"))
    }
}

impl InheritedEvent {
    /// Duplicates the event's descriptors. Gives `None` if one was closed, or its number has been used again.
    pub fn duplicate(&self) -> Option<OpenEvent> {
        let copy = |&(fd, id): &(RawFd, u64)| {
            sys::files::duplicate(fd)
                .ok()
                .filter(|file| sys::perf::id(file) == Ok(id))
                .map(Descriptor::of_event)
                .map(Arc::new)
        };
        Some(OpenEvent {
            files: self.descriptors.iter().map(copy).collect::<Option<_>>()?,
            scope: Scope { inherit: true, ..Scope::this_thread(Scheduling::Shared) },
            is_partial: self.is_partial,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn format_1_is_written_and_read_and_a_newer_one_is_not() {
        const FORMAT_1: &[u8] =
            b"\x01\xe2\x02\x72\x1a\x02\x00\x00\x00\x00\x01\x01\x06a.toml\x01\x01\x01\x80\x01\x07\x01";
        let settings = RunSettings {
            energy: true,
            tables: vec!["a.toml".into()],
            events: Some(vec![InheritedEvent { descriptors: vec![(64, 7)], is_partial: true }]),
            ..RunSettings::without_descriptors(Ring::All, Selection::default())
        };
        assert_eq!(settings.to_bytes().unwrap(), FORMAT_1);
        assert_eq!(RunSettings::from_bytes(FORMAT_1).unwrap(), settings);
        assert!(RunSettings::from_bytes(&[&[2], &FORMAT_1[1..]].concat()).is_none());
    }

    #[test]
    fn a_descriptor_that_is_closed_or_is_something_else_is_not_borrowed() {
        let file = fs::File::open("/dev/null").unwrap();
        for fd in [file.as_raw_fd(), -1, RawFd::MAX] {
            assert!(InheritedEvent { descriptors: vec![(fd, 0)], is_partial: false }.duplicate().is_none());
        }
    }
}
