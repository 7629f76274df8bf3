//! What the command asks of a worker, and what it gets back.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::Uid;
use rawpmc_linux::options::Options;
use rawpmc_model::{CpuList, Error, Ring};
use serde::{Deserialize, Serialize};

use super::estimate::Cycles;
use super::snippet::Snippet;
use crate::child::{Ending, Launch, Waiter};
use crate::user::User;

/// One pass over a snippet.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) snippet: Snippet,
    /// The copies in the shorter routine, and the turns of the loop. The worker chooses those that are `None`.
    pub(crate) unroll: Option<u32>,
    pub(crate) loops: Option<u32>,
    /// In seconds.
    pub(crate) timeout: u32,
    /// The user that was named for the snippet.
    pub(crate) user: Option<String>,
    pub(crate) counting: Counting,
}

/// The part of the library's options that a worker needs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Counting {
    events: Vec<String>,
    groups: Vec<String>,
    metrics: Vec<String>,
    tables: Vec<PathBuf>,
    ring: Option<Ring>,
    backend: Option<String>,
    with_fixed: bool,
    lenient: bool,
}

impl Counting {
    pub(super) fn of(options: &Options) -> Self {
        let Options { events, groups, metrics, tables, ring, backend, with_fixed, lenient, .. } =
            options.clone();
        let backend = backend.map(|backend| backend.to_string());
        Self { events, groups, metrics, tables, ring, backend, with_fixed, lenient }
    }

    pub(super) fn options(&self) -> Result<Options, Error> {
        Ok(Options {
            events: self.events.clone(),
            groups: self.groups.clone(),
            metrics: self.metrics.clone(),
            tables: self.tables.clone(),
            ring: self.ring,
            backend: self.backend.as_deref().map(str::parse).transpose()?,
            with_fixed: self.with_fixed,
            lenient: self.lenient,
            energy: Some(false),
            ..Options::with_tables()
        })
    }
}

/// What a worker has measured.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Pass {
    /// A result in JSON. Its one region is the difference between the routines.
    pub(super) report: String,
    pub(super) unroll: u32,
    pub(super) loops: u32,
    /// For one copy of the snippet.
    pub(super) cycles: Option<Cycles>,
    pub(super) samples: usize,
    /// The CPUs of those samples.
    pub(super) cpus: Vec<usize>,
}

/// A pass, or the cause and the cure of a failure.
pub(super) type Answer = Result<Pass, (String, Option<String>)>;

/// The user who runs the assembler and the snippet, if root has to become one.
pub(crate) fn least_privileged(named: Option<&str>) -> Result<Option<User>, Error> {
    if !Uid::effective().is_root() {
        return Ok(None);
    }
    let user = match (named, User::sudo_caller()?) {
        (Some(name), _) => User::named(name)?,
        (None, Some(caller)) => caller,
        (None, None) => User::named("nobody").map_err(|error| error.with_cure("--user NAME"))?,
    };
    Ok(Some(user).filter(|user| !user.uid().is_root()))
}

/// A file in memory that a child inherits, and can open by a path whoever it has become.
pub(super) struct SharedFile(File);

impl SharedFile {
    pub(super) fn holding(content: &[u8]) -> io::Result<Self> {
        let mut file = File::from(memfd_create("rawpmc-asm", MFdFlags::empty())?);
        file.write_all(content)?;
        Ok(Self(file))
    }

    pub(super) fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }

    /// At most `limit` bytes of it.
    pub(super) fn read(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        self.0.rewind()?;
        (&self.0).take(limit as u64).read_to_end(&mut content)?;
        Ok(content)
    }
}

impl Job {
    const LONGEST_ANSWER: usize = 16 << 20;

    /// Starts a worker on `cpus`, and waits at most `limit` for its answer.
    pub(super) fn give_to_worker(
        &self,
        waiter: &mut Waiter,
        cpus: Option<&CpuList>,
        limit: Duration,
    ) -> anyhow::Result<Pass> {
        let (job, mut answer) = (SharedFile::holding(&serde_json::to_vec(self)?)?, SharedFile::holding(&[])?);
        let words = ["/proc/self/exe", "asm-worker", &job.path(), &answer.path()].map(Into::into);
        waiter.start(&Launch { words: &words, cpus, discards_output: true, ..Launch::default() })?;
        let (deadline, mut is_late) = (Instant::now() + limit, false);
        while waiter
            .wait(deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(10)))?
        {
            is_late = Instant::now() >= deadline;
            if is_late || waiter.interruption()?.is_some() {
                waiter.kill();
            }
        }
        let ending = waiter.finish()?.map_or(Ending::SUCCESS, |ended| ended.ending);
        let error = match serde_json::from_slice::<Answer>(&answer.read(Self::LONGEST_ANSWER)?) {
            _ if waiter.interruption()?.is_some() => Error::unavailable("the measurement was interrupted"),
            Ok(Ok(pass)) => return Ok(pass),
            Ok(Err((cause, None))) => Error::unavailable(cause),
            Ok(Err((cause, Some(cure)))) => Error::unavailable(cause).with_cure(cure),
            Err(_) if is_late => Error::unavailable("the snippet did not end, and was killed"),
            Err(_) => Error::unavailable(format!("the snippet's process {ending} before it had a result"))
                .with_cure("a snippet that makes no such system call, and leaves fs and other memory alone"),
        };
        Err(error.into())
    }
}
