//! The results that the processes of one job saved under one `RAWPMC_OUTPUT`, read as one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rawpmc::Error;
use rawpmc_model::report::Report;

use super::merge::{Relation, merge};
use super::origins::origins;
use super::{Loaded, load};

/// Reads each of `paths` together with the rest of its job. A file is not taken for part of a job if
/// `apart` holds its measurement, as a copy made between two executions does.
pub(crate) fn load_jobs(paths: &[PathBuf], apart: &[Loaded]) -> Result<Vec<Loaded>, Error> {
    let apart: HashSet<String> = apart.iter().flat_map(origins).map(|origin| origin.id).collect();
    let (mut jobs, mut taken) = (Vec::new(), HashSet::new());
    let mut shortest_first: Vec<usize> = (0..paths.len()).collect();
    // The name that the user gave is shorter than those made from it.
    shortest_first.sort_by_key(|&index| paths[index].file_name().map(|name| name.len()));
    for index in shortest_first {
        let path = &paths[index];
        if path.canonicalize().is_ok_and(|file| taken.contains(&file)) {
            continue;
        }
        let mut parts = vec![load(path)?];
        for other in others_of_job(path, &parts[0].report) {
            let part = load(&other)?;
            if origins(&part).iter().all(|origin| !apart.contains(&origin.id)) {
                taken.extend(other.canonicalize());
                parts.push(part);
            }
        }
        let name = match parts.len() {
            1 => parts[0].name.clone(),
            files => format!("{} (a job of {files} files)", parts[0].name),
        };
        jobs.push((index, Loaded { name, report: merge(parts, Relation::OneJob)? }));
    }
    jobs.sort_by_key(|&(index, _)| index);
    Ok(jobs.into_iter().map(|(_, job)| job).collect())
}

/// Only a program's own result has them, and not one that was made from it.
fn others_of_job(path: &Path, report: &Report) -> Vec<PathBuf> {
    let is_own = report.command.is_none() && report.merged_from.is_empty();
    if is_own { rawpmc_linux::save::job_files::files_of_job(report, path) } else { Vec::new() }
}
