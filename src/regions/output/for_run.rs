//! Handing the regions to `rawpmc run`, so that it can tell when a process fails to.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{fs, process};

use rawpmc_linux::perf::RunSettings;
use rawpmc_linux::save::{expand_path, replace_file};
use rawpmc_linux::simulation::LEDGER;
use rawpmc_model::{Error, Result};

use super::content::Saved;
use crate::regions::results::Results;

/// A symbolic link that tells `rawpmc run` that this process has regions which it has not saved yet.
pub(super) struct UnsavedMarker {
    link: PathBuf,
    process: u32,
}

impl UnsavedMarker {
    pub fn make(pattern: &Path) -> Option<Self> {
        let (process, now) = (process::id(), UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
        let link =
            expand_path(pattern).ok()?.with_file_name(format!("{process}.{now}.{}", RunSettings::UNSAVED));
        let name = fs::read_to_string("/proc/self/comm").unwrap_or_else(|_| "unnamed".into());
        if symlink(name.trim_end_matches('\n'), &link).is_err() {
            let _ = fs::remove_file(link.with_file_name(RunSettings::ALL_CLAIMED));
            return None;
        }
        Some(Self { link, process })
    }
}

pub(super) fn save(results: &Results, pattern: &Path, marker: Option<&UnsavedMarker>) -> Result<()> {
    let (mut path, mut number) = (expand_path(pattern)?, process::id());
    if let Some(ledger) = results.ledger() {
        let path = path.with_extension(LEDGER);
        let failed = |cause| Error::io(format_args!("write {}", path.display()), cause);
        fs::write(&path, ledger.to_bytes()?).map_err(failed)?;
    }
    // Ids repeat in a long build, and between PID namespaces.
    while path.exists() {
        number = number.wrapping_add(RunSettings::PID_LIMIT);
        path.set_file_name(format!("{number}.json"));
    }
    replace_file(&path, &Saved::json(results))?;
    if let Some(marker) = marker.filter(|marker| marker.process == process::id()) {
        let _ = fs::remove_file(&marker.link);
    }
    Ok(())
}
