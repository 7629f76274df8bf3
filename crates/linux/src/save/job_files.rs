//! The files that the processes of one job save beside each other: `out.json`, `out.of-rank-1.json` and so on.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rawpmc_model::report::{Machine, Report};

/// Begins the tag of a file that an earlier process of the job saved.
pub const EARLIER: &str = "earlier-";
/// Begins the tag of a rank's file.
pub const OF_RANK: &str = "of-rank-";
/// How far the clocks of a job's hosts are taken to differ at most.
const MOST_SKEW_SECONDS: u64 = 60;

/// The files beside `path`, which holds `report`, in which other processes of its job saved theirs.
pub fn files_of_job(report: &Report, path: &Path) -> Vec<PathBuf> {
    let Some(Machine { host, job_began: Some(began), unix_time: Some(saved), .. }) = &report.machine else {
        return Vec::new();
    };
    let is_of_job = |(tag, file): &(String, PathBuf)| {
        let saver = saved_on(file);
        let is_ours = |part: &str| match [EARLIER, OF_RANK].iter().find_map(|it| part.strip_prefix(it)) {
            Some(number) => number.parse::<u32>().is_ok(),
            None => {
                part.parse().is_ok_and(|process| saver.as_ref().is_some_and(|it| it.pid == Some(process)))
            }
        };
        // A rank that saves nothing, which may be rank 0, leaves its predecessor's file.
        let is_of_another = saver.as_ref().is_some_and(|saver| {
            let skew = if saver.host == *host { 0 } else { MOST_SKEW_SECONDS };
            saver.unix_time.is_some_and(|time| time.saturating_add(skew) < *began)
                || saver.job_began.is_some_and(|time| time > saved.saturating_add(skew))
        });
        tag.split('.').all(is_ours) && !is_of_another
    };
    let mut tagged = tags(&Path::new(".").join(path));
    tagged.retain(is_of_job);
    tagged.sort();
    tagged.iter().filter_map(|(_, file)| Some(path.with_file_name(file.file_name()?))).collect()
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
