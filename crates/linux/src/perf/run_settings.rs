//! What `rawpmc run` tells the library inside the command that it measures.

use std::fs;
use std::path::PathBuf;

use rawpmc_model::{Error, Result, Ring, Selection, wire};
use serde::{Deserialize, Serialize};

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
    /// Format 1 ends with an optional list of descriptors. Without it, a program of that release opens the events itself.
    no_descriptors: Option<()>,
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

    /// Asks the command to count `selection`, but for the times that only a whole command has.
    pub fn new(ring: Ring, mut selection: Selection) -> Self {
        selection.events.retain(|event| !event.is_time());
        Self { ring, selection, energy: false, tables: Vec::new(), no_descriptors: None }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_written_and_read_and_a_newer_one_is_not() {
        let fields = b"\x02\x00\x00\x00\x00\x01\x01\x06a.toml\x00";
        let format_1 = rawpmc_read::record::seal(fields);
        let settings = RunSettings {
            energy: true,
            tables: vec!["a.toml".into()],
            ..RunSettings::new(Ring::All, Selection::default())
        };
        assert_eq!(settings.to_bytes().unwrap(), format_1);
        assert_eq!(RunSettings::from_bytes(&format_1).unwrap(), settings);
        assert!(RunSettings::from_bytes(&[&[2], &format_1[1..]].concat()).is_none());
    }
}
