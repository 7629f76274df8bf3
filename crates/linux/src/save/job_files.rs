//! The files that the processes of one job save beside each other: `out.json`, `out.of-rank-1.json` and so on.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rawpmc_model::report::{Job, Machine};

/// Begins the tag of a file that an earlier process of the job saved.
pub const EARLIER: &str = "earlier-";
/// Begins the tag of a rank's file.
pub const OF_RANK: &str = "of-rank-";
/// How far the clocks of a job's hosts are taken to differ at most, in microseconds.
const MOST_SKEW: u64 = 60_000_000;

/// A file that `RAWPMC_OUTPUT` saved.
pub struct Part {
    /// The file.
    pub path: PathBuf,
    /// The host that saved it.
    pub host: Option<String>,
    /// What it says of its job.
    pub job: Job,
}

/// The files beside one result that were saved under the same output.
#[derive(Default)]
pub struct Neighbours {
    /// Those of the same job, in the order of their names.
    pub of_job: Vec<PathBuf>,
    /// One of a later job, which did not replace the result.
    pub of_later_job: Option<PathBuf>,
}

/// Sorts the files beside `path`, which `machine` saved, by their jobs.
pub fn neighbours(machine: &Machine, path: &Path) -> Neighbours {
    let Some(job) = &machine.job else { return Neighbours::default() };
    let mut parts: Vec<Part> = tags(&Path::new(".").join(path))
        .into_iter()
        .filter_map(|(tag, file)| part(&tag, path.with_file_name(file.file_name()?), &job.output))
        .collect();
    // A process that saves nothing, which may be rank 0, leaves the file of the job before.
    let skew = |part: &Part| if part.host == machine.host { 0 } else { MOST_SKEW };
    let is_later = |part: &Part| part.job.began > job.saved.saturating_add(skew(part));
    let is_earlier = |part: &Part| part.job.saved.saturating_add(skew(part)) < job.began;
    let mut neighbours = Neighbours::default();
    // Processes that only overlap in time keep each other's files too, and each names its predecessor.
    let mut named: HashSet<u64> = job.other_parts.iter().copied().collect();
    parts.sort_by_key(|part| Reverse(part.job.saved));
    for part in parts {
        if is_later(&part) {
            neighbours.of_later_job = Some(part.path);
        } else if !is_earlier(&part) || named.contains(&part.job.saved) {
            named.extend(part.job.other_parts);
            neighbours.of_job.push(part.path);
        }
    }
    neighbours.of_job.sort();
    neighbours
}

/// The JSON file `path`, whose name has `tag`, if it says that a process saved it as a part of `output`.
/// A name alone shows nothing, since a user's `out.%p.json` gives the same name as a forked child has.
pub fn part(tag: &str, path: PathBuf, output: &str) -> Option<Part> {
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    let is_prefixed =
        |piece: &&str| [EARLIER, OF_RANK].iter().any(|it| piece.strip_prefix(it).is_some_and(is_number));
    let mut processes = tag.split('.').filter(|piece| !is_prefixed(piece));
    if !processes.clone().all(is_number) {
        return None;
    }
    let Machine { host, pid, job, .. } = saved_on(&path)?;
    let job = job.filter(|job| job.output == output)?;
    processes.all(|process| job.forked && process.parse().ok() == pid).then_some(Part { path, host, job })
}

/// Where and by which process a JSON result was saved.
pub fn saved_on(path: &Path) -> Option<Machine> {
    #[derive(serde::Deserialize)]
    struct Outline {
        machine: Machine,
    }
    let file = Some(path).filter(|path| path.is_file()).and_then(|path| File::open(path).ok())?;
    Some(serde_json::from_reader::<_, Outline>(io::BufReader::new(file)).ok()?.machine)
}

/// `path` with `tag` before its extension.
pub fn tagged(path: &Path, tag: &str) -> PathBuf {
    let mut extension = OsString::from(tag);
    path.extension().into_iter().for_each(|own| extension.extend([".".as_ref(), own]));
    path.with_extension(extension)
}

/// The files that are `path` with some tag, and their tags.
pub fn tags(path: &Path) -> Vec<(String, PathBuf)> {
    let stem = path.file_stem().unwrap_or_default().len();
    let extension = path.extension().map_or(0, |extension| extension.len() + 1);
    let with_tag = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let tag = name.as_encoded_bytes().get(stem + 1..name.len().checked_sub(extension)?)?;
        let tag = str::from_utf8(tag).ok()?;
        (tagged(path, tag) == entry.path()).then(|| (tag.to_owned(), entry.path()))
    };
    let entries = path.parent().and_then(|directory| fs::read_dir(directory).ok());
    entries.into_iter().flatten().flatten().filter_map(with_tag).collect()
}
