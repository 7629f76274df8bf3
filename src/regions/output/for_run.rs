//! Handing the regions to `rawpmc run`, so that it can tell when a process fails to.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{fs, process};

use rawpmc_linux::perf::RunSettings;
use rawpmc_linux::save::{expand_path, replace_file};
use rawpmc_linux::simulation::LEDGER;
use rawpmc_linux::sys::environment;
use rawpmc_model::{Error, Result};

use super::content::Saved;
use crate::regions::results::Results;

/// The variables in which Open MPI, MPICH's Hydra and MVAPICH give the ranks on this machine, and those of the job.
const RANK_COUNTS: [(&str, &str); 3] = [
    ("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"),
    ("MPI_LOCALNRANKS", "PMI_SIZE"),
    ("MV2_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_SIZE"),
];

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
    let mut saved = Saved::json(results);
    saved.head.notes.extend(ranks_elsewhere());
    replace_file(&path, &saved)?;
    if let Some(marker) = marker.filter(|marker| marker.process == process::id()) {
        let _ = fs::remove_file(&marker.link);
    }
    Ok(())
}

/// `rawpmc run` sees one machine, so a sum over the ranks there must not pass for that of the job.
fn ranks_elsewhere() -> Option<String> {
    let number = |name| environment::variable(name)?.to_str()?.parse::<u32>().ok();
    let (here, all) = RANK_COUNTS.iter().find_map(|&(here, all)| number(here).zip(number(all)))?;
    let cure = "RAWPMC_OUTPUT in a shared directory, and rawpmc report";
    (here < all)
        .then(|| format!("only {here} of the job's {all} ranks ran on this machine; for all, try: {cure}"))
}
