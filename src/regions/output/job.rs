//! One `RAWPMC_OUTPUT` for several processes. Those of one job keep each other's results, and a later job
//! replaces them all.
//!
//! | With `out.json` | Holds the results of |
//! |---|---|
//! | `out.json` | the last process to end, or rank 0 |
//! | `out.earlier-N.json` | a process of the same job that had `out.json` before |
//! | `out.of-rank-N.json` | rank N. Ranks need no lock, which a cluster's file system may lack |
//! | `out.PID.json` | a forked child |
//!
//! A job is the oldest ancestor that was started with the variable, and all that it starts. A file belongs
//! to it if it was written since that began.

use std::fs::{self, File, Metadata, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{io, process, thread};

use rawpmc_linux::machine::{RANK_VARIABLES, rank};
use rawpmc_linux::perf::RunSettings;
use rawpmc_linux::save::job_files::{EARLIER, OF_RANK, part, saved_on, tagged, tags};
use rawpmc_linux::save::{descriptor_named, expand_path, open_for_writing, replace_file, unwritable};
use rawpmc_linux::sys::{environment, files};
use rawpmc_model::Result;
use rawpmc_model::report::Job;

use super::VARIABLE;
use super::content::Saved;
use super::process::Process;
use crate::regions::registry;
use crate::regions::results::Results;
use crate::sys::hooks;

const SIZE_VARIABLES: [&str; 4] =
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];
/// How long to wait for one holder of the lock. The wait must end, since any reader of the file can lock it.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// Where this process is to save.
pub(super) enum Destination {
    /// A pipe, a device or a descriptor, which takes the results of all in turn.
    Stream(PathBuf),
    File(JobFile),
}

pub(super) struct JobFile {
    /// The path that the user gave.
    named: PathBuf,
    /// `named`, or the path for this rank.
    of_rank: PathBuf,
    /// `of_rank`, or the path for this forked child.
    own: PathBuf,
    /// Whether all ranks were given one name.
    is_common: bool,
    /// How many ranks save under this name, as far as this process can tell.
    ranks: Option<u32>,
    /// When the first process that may save as `own` began. Where a rank has its own file, that is in this rank.
    job_began: SystemTime,
    /// When the job of all ranks began.
    launched: SystemTime,
}

impl Destination {
    pub fn of(pattern: &Path) -> Result<Self> {
        let given = expand_path(pattern)?;
        if given.as_os_str() == "-" {
            return Ok(Self::Stream(given));
        }
        let named = hooks::beginning().1.join(given);
        if descriptor_named(&named).is_some() || fs::metadata(&named).is_ok_and(|file| !file.is_file()) {
            return Ok(Self::Stream(named));
        }
        let has = |field| pattern.to_string_lossy().replace("%%", "").contains(field);
        let name = pattern.file_name().unwrap_or_default().to_string_lossy();
        let numbers = || name.split(|letter: char| !letter.is_ascii_digit()).filter_map(|it| it.parse().ok());
        let is_common = !has("%r") && !has("%p");
        // A rank keeps the name if a script may have put the rank into it, or given each host one rank. If two
        // ranks then save under one name all the same, the earlier file is set aside, as for any two processes.
        let moved =
            rank().filter(|&rank| rank > 0 && is_common && !has("%h") && numbers().all(|it: u32| it != rank));
        let may_meet_other_ranks = is_common && moved.is_none() && (has("%h") || numbers().next().is_some());
        let of_rank = moved.map_or(named.clone(), |rank| tagged(&named, &format!("{OF_RANK}{rank}")));

        // Rank 0 cannot tell whether a 0 in the name is its own number, so it expects the others.
        let expects_ranks = moved.is_some() || rank() == Some(0) && is_common && !has("%h");

        let this = Process::this();
        // The kernel also knows of a fork from before the first region.
        let is_forked =
            this.as_ref().is_some_and(Process::is_forked) || registry::lock().process != Some(process::id());
        let own = if is_forked && !has("%p") {
            tagged(&of_rank, &process::id().to_string())
        } else {
            of_rank.clone()
        };
        let launcher = rank().and_then(|_| leader(Process::this()?, pattern, true)?.started_by());
        let leader = this.and_then(|this| leader(this, pattern, may_meet_other_ranks)?.started_by());
        let job_began = leader.into_iter().fold(hooks::beginning().0, SystemTime::min);
        // The kernel rounds a process's start to a tick. Waiting for that tick to end makes every file of the
        // job newer than `job_began`.
        if let Some(rest) =
            leader.max(launcher).and_then(|began| began.duration_since(SystemTime::now()).ok())
        {
            thread::sleep(rest.min(Duration::from_millis(10)));
        }
        Ok(Self::File(JobFile {
            named,
            of_rank,
            own,
            is_common,
            ranks: ranks().filter(|_| expects_ranks),
            job_began,
            launched: launcher.unwrap_or(job_began).min(job_began),
        }))
    }

    pub fn save(&self, results: &Results) -> Result<()> {
        match self {
            Self::Stream(path) => replace_file(path, &Saved::for_path(results, path)?),
            Self::File(file) => file.save(results),
        }
    }
}

/// The oldest ancestor that was started with the same output and rank, or with `all_ranks`, the launcher of
/// those. `None` if the job is this process alone.
fn leader(this: Process, pattern: &Path, all_ranks: bool) -> Option<Process> {
    let (mut oldest, mut is_ancestor) = (this, false);
    while let Some(parent) = oldest.parent().filter(|parent| !parent.controls_job_of(&oldest)) {
        // Each execution under `rawpmc run` is a job of its own.
        let has_output = parent.variable(VARIABLE) == Some(pattern.as_os_str())
            && parent.variable(RunSettings::OUTPUT_VARIABLE) == oldest.variable(RunSettings::OUTPUT_VARIABLE);
        let has_rank = RANK_VARIABLES.iter().all(|name| parent.variable(name) == oldest.variable(name));
        if !has_rank && all_ranks {
            return Some(parent);
        } else if !has_rank || !(has_output || all_ranks && rank_is_set(&parent)) {
            break;
        }
        (oldest, is_ancestor) = (parent, true);
    }
    is_ancestor.then_some(oldest)
}

fn rank_is_set(process: &Process) -> bool {
    RANK_VARIABLES.iter().any(|name| process.variable(name).is_some())
}

impl JobFile {
    fn save(&self, results: &Results) -> Result<()> {
        let mut saved = Saved::for_path(results, &self.named)?;
        let failed = |cause| unwritable(&self.own, cause);
        let is_new = !self.own.exists();
        let locked = lock(&self.own).map_err(failed)?;
        let is_taken = locked.metadata().is_ok_and(|file| file.len() > 0 && self.is_of_this_job(&file));
        saved.head.machine.get_or_insert_default().job = Some(self.place_in_job(&locked, is_taken));
        if is_taken || self.is_common && ranks().is_some_and(|ranks| ranks > 1) {
            let name = Path::new(self.named.file_name().unwrap_or_default());
            let others = tagged(name, "*");
            saved.head.notes.push(format!(
                "the job's processes saved a result each: {} and {}",
                name.display(),
                others.display()
            ));
        }
        let aside = is_taken.then(|| self.set_aside(&locked)).transpose().map_err(failed)?;
        if let Err(error) = replace_file(&self.own, &saved) {
            let empty = (is_new && !is_taken).then(|| fs::canonicalize(&self.own).ok()).flatten();
            aside.into_iter().chain(empty).for_each(|path| _ = fs::remove_file(path));
            return Err(error);
        }
        if !is_taken {
            self.remove_last_jobs_files();
        }
        Ok(())
    }

    /// What a reader needs to find the other parts of the job, and to tell that some are missing.
    /// `old` is the file that is about to be replaced.
    fn place_in_job(&self, old: &File, is_taken: bool) -> Job {
        let microseconds = |time: SystemTime| {
            time.duration_since(UNIX_EPOCH).ok().and_then(|it| it.as_micros().try_into().ok()).unwrap_or(0)
        };
        // One launcher may start several jobs in turn, and this one began after the last one saved.
        let last_job_saved = old.metadata().ok().filter(|file| file.len() > 0 && !is_taken);
        let began = last_job_saved
            .and_then(|file| file.modified().ok())
            .into_iter()
            .fold(self.launched, SystemTime::max);
        let forked = self.own != self.of_rank;
        let predecessor = is_taken.then(|| saved_on(&self.own)?.job).flatten();
        let predecessor = predecessor.filter(|job| job.output == self.output());
        let children = if forked { Vec::new() } else { self.saved_since_start() };
        Job {
            output: self.output(),
            began: microseconds(began),
            saved: microseconds(SystemTime::now()),
            forked,
            ranks: self.ranks,
            other_parts: predecessor.iter().chain(&children).map(|job| job.saved).collect(),
        }
    }

    /// The parts that forked children have saved since this process began. Where the launcher does not tell
    /// the number of ranks, the ranks that have ended are among them.
    fn saved_since_start(&self) -> Vec<Job> {
        let is_new =
            |path: &Path| fs::metadata(path).is_ok_and(|file| was_written_since(&file, hooks::beginning().0));
        let is_wanted =
            |tag: &str| !tag.contains(EARLIER) && (self.ranks.is_none() || !tag.contains(OF_RANK));
        let files = tags(&self.of_rank).into_iter().filter(|(tag, path)| is_wanted(tag) && is_new(path));
        files.filter_map(|(tag, path)| Some(part(&tag, path, &self.output())?.job)).collect()
    }

    fn output(&self) -> String {
        self.named.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn is_of_this_job(&self, file: &Metadata) -> bool {
        was_written_since(file, self.job_began)
    }

    /// Copies the file, which keeps its links and its owner, to a name that is free.
    fn set_aside(&self, file: &File) -> io::Result<PathBuf> {
        let mode = file.metadata()?.mode() & 0o777;
        let numbers =
            tags(&self.own).into_iter().filter_map(|(tag, _)| tag.strip_prefix(EARLIER)?.parse().ok());
        let path = tagged(&self.own, &format!("{EARLIER}{}", numbers.max().unwrap_or(0_u64) + 1));
        let mut copy = File::options().write(true).create_new(true).mode(mode).open(&path)?;
        let copied = files::without_write_signals(|| io::copy(&mut File::open(&self.own)?, &mut copy));
        copied.inspect_err(|_| _ = fs::remove_file(&path))?;
        let _ = copy.set_modified(SystemTime::now());
        Ok(path)
    }

    /// Each rank removes its own files of the last job. Rank 0 also removes those of ranks that this job lacks.
    fn remove_last_jobs_files(&self) {
        for (tag, path) in tags(&self.of_rank) {
            let number = |prefix| tag.strip_prefix(prefix)?.split('.').next()?.parse::<u32>().ok();
            let is_old =
                || fs::symlink_metadata(&path).is_ok_and(|it| it.is_file() && !self.is_of_this_job(&it));
            let is_spare_rank = number(OF_RANK).zip(ranks()).is_some_and(|(rank, ranks)| rank >= ranks);
            let has_our_name = number(EARLIER).is_some() || is_spare_rank;
            // Only JSON says who saved it. Without that, a name with a mere number may be the user's own.
            let is_ours = || match self.named.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) {
                true => {
                    (has_our_name || !tag.starts_with(OF_RANK))
                        && part(&tag, path.clone(), &self.output()).is_some()
                }
                false => has_our_name,
            };
            if is_old() && is_ours() {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn was_written_since(file: &Metadata, time: SystemTime) -> bool {
    // Some file systems keep whole seconds.
    let slack = Duration::from_secs((file.mtime_nsec() == 0).into());
    file.modified().is_ok_and(|written| written + slack >= time)
}

/// How many ranks the job has, if that is known.
fn ranks() -> Option<u32> {
    let number = |name| environment::variable(name)?.to_str()?.trim().parse().ok();
    if rank().is_some() { SIZE_VARIABLES.into_iter().find_map(number) } else { Some(1) }
}

/// Opens `path` with a lock on it. Saving puts a new file there, so the lock may have to be taken again.
fn lock(path: &Path) -> io::Result<File> {
    loop {
        let (file, since) = (open_for_writing(path)?, Instant::now());
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && since.elapsed() < LOCK_TIMEOUT {
            thread::sleep(Duration::from_millis(2));
        }
        let identity = |file: Metadata| (file.dev(), file.ino());
        if fs::metadata(path).ok().map(identity) == Some(identity(file.metadata()?)) {
            return Ok(file);
        }
    }
}
