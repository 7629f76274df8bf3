//! What `rawpmc setup` publishes for readers: which event is on which counter.
//!
//! All files are under [`DIRECTORY`], owned by root and readable by all.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread};

use serde::{Deserialize, Serialize};

use crate::cpu_list::CpuList;
use crate::error::{Error, Result};
use crate::event::{Counter, Ring, Selection};

/// Where the files are.
pub const DIRECTORY: &str = "/run/rawpmc";
/// Readers hold a shared `flock` on this file, so that `reset` leaves `rdpmc` on for them.
pub const READERS_LOCK: &str = "/run/rawpmc/readers.lock";
/// Changes at every boot.
pub const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
/// The version of [`Record`].
pub const FORMAT: u32 = 1;
/// The most counters that a reader reads.
pub const MOST_COUNTERS: usize = 16;

/// What `setup` loads into each counter: not 0, which is what perf leaves behind, and small enough
/// for the registers that take only 32 bits and extend their sign.
pub const PRELOAD: u64 = 1 << 30;

/// A generation grows by this much before the first write to a CPU's registers and again after the
/// last. It is never 0, and its low half stays clear for the reader to add the CPU number to.
pub const GENERATION_STEP: u64 = 1 << 32;

/// The record of `cpu`: JSON, replaced atomically, and there only while the CPU is set up.
pub fn record_path(cpu: usize) -> PathBuf {
    Path::new(DIRECTORY).join(format!("cpu{cpu}.json"))
}

/// The CPU whose [`record_path`] this is, if it is one.
pub fn cpu_of_record(path: &Path) -> Option<usize> {
    path.file_name()?.to_str()?.strip_prefix("cpu")?.strip_suffix(".json")?.parse().ok()
}

/// The generation of `cpu`: one little-endian `u64`. Readers map it, so it is only ever changed in
/// place and is never truncated or removed.
pub fn generation_path(cpu: usize) -> PathBuf {
    Path::new(DIRECTORY).join(format!("cpu{cpu}.generation"))
}

/// The CPUs that have a record.
pub fn set_up_cpus() -> CpuList {
    let entries = fs::read_dir(DIRECTORY).into_iter().flatten().flatten();
    entries.filter_map(|entry| cpu_of_record(&entry.path())).collect()
}

/// Keeps `reset` from turning `rdpmc` off, until the file is closed. It waits only so long: `reset`
/// holds the lock for moments, but any user could hold it for ever.
pub(crate) fn lock_for_reading() -> Result<File> {
    let failed = |cause| Error::io(format_args!("lock {}", READERS_LOCK), cause);
    let file = File::open(READERS_LOCK).map_err(failed)?;
    for _ in 0..200 {
        match file.try_lock_shared() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        }
    }
    Err(Error::unavailable(format_args!("another process keeps {} locked", READERS_LOCK))
        .with_cure("lslocks"))
}

/// One programmed counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Programmed {
    /// Its event, as an index into [`Selection::events`].
    pub event: usize,
    /// The counter.
    pub counter: Counter,
    /// Its width in bits.
    pub width: u8,
}

/// How one CPU is set up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// [`FORMAT`].
    pub format: u32,
    /// The content of [`BOOT_ID`] at the time, trimmed.
    pub boot_id: String,
    /// The generation for which this record holds.
    pub generation: u64,
    /// The name of the event table.
    pub table: String,
    /// The ring of events with no suffix.
    pub ring: Ring,
    /// The events and formulas.
    pub selection: Selection,
    /// One for each hardware event.
    pub counters: Vec<Programmed>,
    /// Whether a plain `Metrics::new()` includes energy.
    pub energy: bool,
}

impl Record {
    /// Reads the record of `cpu`, if it is set up in this boot.
    pub fn load(cpu: usize) -> Result<Option<Self>> {
        let read = |path: &Path| match fs::read_to_string(path) {
            Ok(text) => Ok(Some(text)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(Error::io(format_args!("read {}", path.display()), cause)),
        };
        let Some(text) = read(&record_path(cpu))? else {
            return Ok(None);
        };
        let record = Self::parse(&text)
            .map_err(|error| error.with_cure(format_args!("sudo rawpmc setup -c {cpu}")))?;
        let this_boot = read(Path::new(BOOT_ID))?.is_some_and(|id| id.trim() == record.boot_id);
        Ok(this_boot.then_some(record))
    }

    /// Reads a record and checks that a reader can rely on it.
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::invalid(format_args!("the record of the set-up is damaged: {cause}"))
        };
        let Version { format } = serde_json_wasm::from_str(text).map_err(|cause| damaged(&cause))?;
        if format != FORMAT {
            return Err(Error::unavailable(format_args!(
                "the record of the set-up has format {format}, and this program reads format {FORMAT}"
            )));
        }
        let record: Self = serde_json_wasm::from_str(text).map_err(|cause| damaged(&cause))?;
        if record.is_consistent() {
            Ok(record)
        } else {
            Err(damaged(&"its counters do not match its events"))
        }
    }

    fn is_consistent(&self) -> bool {
        let events = self.selection.events.iter().enumerate();
        let hardware = events.filter(|(_, event)| event.is_hardware());
        hardware.map(|(index, _)| index).eq(self.counters.iter().map(|counter| counter.event))
            && self.counters.len() <= MOST_COUNTERS
            && self.counters.iter().all(|counter| (32..=64).contains(&counter.width))
            && self.generation != 0
            && self.generation.is_multiple_of(GENERATION_STEP)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FORMAT_1: &str = include_str!("../tests/samples/record-1.json");

    #[test]
    fn format_1_says_which_event_is_on_which_counter() {
        let record = Record::parse(FORMAT_1).unwrap();
        let places = record.counters.iter().map(|counter| {
            (record.selection.events[counter.event].name.as_str(), counter.counter.rdpmc_index())
        });
        assert_eq!(places.collect::<Vec<_>>(), [("instructions", 0x4000_0000), ("l2-misses", 0)]);
    }

    #[test]
    fn a_record_that_could_mislabel_a_count_is_refused() {
        for (right, wrong, words) in [
            (r#""format": 1"#, r#""format": 2"#, "format 2"),
            (r#""event": 2"#, r#""event": 1"#, "damaged"),
            (r#""width": 48"#, r#""width": 65"#, "damaged"),
            ("8589934592", "8589934593", "damaged"),
        ] {
            let error = Record::parse(&FORMAT_1.replace(right, wrong)).unwrap_err();
            assert!(error.to_string().contains(words), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_record_never_points_past_its_events(at in 0..FORMAT_1.len() - 3, junk in "[0-9a-z\",}]{0,3}") {
            if let Ok(record) = Record::parse(&[&FORMAT_1[..at], &junk, &FORMAT_1[at + 1..]].concat()) {
                prop_assert!(record.counters.iter().all(|counter| counter.event < record.selection.events.len()));
            }
        }
    }
}
