//! The results that the processes of one job saved under one `RAWPMC_OUTPUT`, read as one.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use rawpmc_linux::save::job_files::{Neighbours, neighbours};
use rawpmc_model::report::{Job, Machine, Verdict};
use rawpmc_model::{Code, Error, Reason};

use super::merge::{Relation, merge};
use super::origins::origins;
use super::{Loaded, load};

const KEEP_ALL_PARTS: &str = "`rawpmc report out.json -o job.json` before you copy or move a job's result";

/// The files of one job that were found.
struct Found {
    parts: Vec<Loaded>,
    of_later_job: Option<PathBuf>,
}

/// Reads each of `paths` together with the rest of its job, and marks the jobs that lack a part. A file is
/// not taken for part of a job if `apart` holds its measurement, as a copy made between two executions does.
pub(crate) fn load_jobs(paths: &[PathBuf], apart: &[Loaded]) -> Result<Vec<Loaded>, Error> {
    let mut seen: HashSet<u64> = apart.iter().filter_map(job_of).map(|job| job.saved).collect();
    let apart: HashSet<String> = apart.iter().flat_map(origins).map(|origin| origin.id).collect();
    let (mut jobs, mut taken) = (Vec::new(), HashSet::new());
    let mut shortest_first: Vec<usize> = (0..paths.len()).collect();
    // A job's main file is read first. Its name is the shortest, since the other processes add a tag to it.
    shortest_first.sort_by_key(|&index| paths[index].file_name().map(|name| name.len()));
    for index in shortest_first {
        let path = &paths[index];
        if path.canonicalize().is_ok_and(|file| taken.contains(&file)) {
            continue;
        }
        let first = load(path)?;
        seen.extend(job_of(&first).map(|job| job.saved));
        let Neighbours { of_job, of_later_job } =
            own_machine(&first).map(|machine| neighbours(machine, path)).unwrap_or_default();
        let mut parts = vec![first];
        for other in of_job {
            let part = load(&other)?;
            seen.extend(job_of(&part).map(|job| job.saved));
            if origins(&part).iter().all(|origin| !apart.contains(&origin.id)) {
                taken.extend(other.canonicalize());
                parts.push(part);
            }
        }
        jobs.push((index, Found { parts, of_later_job }));
    }
    jobs.sort_by_key(|&(index, _)| index);
    let given = ranks_in_every_repeat(jobs.iter().map(|(_, found)| found));
    jobs.into_iter().map(|(_, found)| found.merged(&given, &seen)).collect()
}

/// The machine of a result that a program saved itself. Only such a result can have other parts: one from
/// `run` or from a merge already includes them.
fn own_machine(Loaded { report, .. }: &Loaded) -> Option<&Machine> {
    report.machine.as_ref().filter(|_| report.command.is_none() && report.merged_from.is_empty())
}

fn job_of(result: &Loaded) -> Option<&Job> {
    own_machine(result)?.job.as_ref()
}

/// The ranks that occur most often in `jobs`. The user may name each rank's file of several repeats of a job,
/// and a rank that occurs less often than another is then missing from some repeat.
fn ranks_in_every_repeat<'a>(jobs: impl Iterator<Item = &'a Found>) -> BTreeSet<u32> {
    let mut counts: HashMap<u32, usize> = HashMap::new();
    jobs.flat_map(Found::ranks).for_each(|rank| *counts.entry(rank).or_default() += 1);
    let most = counts.values().copied().max();
    counts.into_iter().filter(|&(_, count)| Some(count) == most).map(|(rank, _)| rank).collect()
}

impl Found {
    fn ranks(&self) -> BTreeSet<u32> {
        self.parts.iter().filter_map(|part| own_machine(part)?.rank).collect()
    }

    /// `given` are the ranks, and `seen` the `saved` times, of the files that were read for any purpose.
    fn merged(self, given: &BTreeSet<u32>, seen: &HashSet<u64>) -> Result<Loaded, Error> {
        let lack =
            self.superseded().or_else(|| self.missing_ranks(given)).or_else(|| self.missing_parts(seen));
        let name = match self.parts.len() {
            1 => self.parts[0].name.clone(),
            files => format!("{} (a job of {files} files)", self.parts[0].name),
        };
        let mut report = merge(self.parts, Relation::OneJob)?;
        if let Some(reason) = lack {
            // The regions carry the reason, so that it lasts through later merges and reaches a gate.
            report.regions.iter_mut().for_each(|region| region.downgrade(Verdict::Unchecked, &reason));
        }
        Ok(Loaded { name, report })
    }

    fn superseded(&self) -> Option<Reason> {
        let later = self.of_later_job.as_ref()?.display();
        let cause =
            format!("this is left from an earlier job: the job that saved {later} did not replace it");
        Some(
            Code::PartOfJob
                .because(cause)
                .with_cure("%r or %p in RAWPMC_OUTPUT, if its first process has no regions"),
        )
    }

    fn missing_ranks(&self, given: &BTreeSet<u32>) -> Option<Reason> {
        let ranks = self.parts.iter().filter_map(|part| job_of(part)?.ranks).max()?;
        let found = &self.ranks() | given;
        let first = (0..ranks).find(|rank| !found.contains(rank))?;
        let count = found.range(..ranks).count();
        let cause = format!("this has only {count} of its job's {ranks} ranks, and lacks rank {first}");
        let cure = format!("{KEEP_ALL_PARTS}, or %r in RAWPMC_OUTPUT if some ranks have no regions");
        Some(Code::PartOfJob.because(cause).with_cure(cure))
    }

    fn missing_parts(&self, seen: &HashSet<u64>) -> Option<Reason> {
        let mut named = self.parts.iter().filter_map(job_of).flat_map(|job| &job.other_parts);
        let reason = Code::PartOfJob.because("this lacks files that other processes of its job saved");
        named.any(|saved| !seen.contains(saved)).then(|| reason.with_cure(KEEP_ALL_PARTS))
    }
}
