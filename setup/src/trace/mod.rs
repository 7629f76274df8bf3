//! `run --trace`: collecting each call of each region, and saving them all as one trace.
//!
//! The command's threads append their calls to a temporary file, and `run` adds each execution's total. The trace
//! is made from that file one batch at a time, so memory does not grow with the number of calls.

mod events;

use std::cell::Cell;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::ops::Range;
use std::path::{self, Path, PathBuf};
use std::process;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rawpmc_linux::save::{Content, replace_file};
use rawpmc_linux::sys::clock::monotonic;
use rawpmc_linux::sys::environment::variable;
use rawpmc_model::Error;
use rawpmc_model::report::{Region, Report};
use rawpmc_model::trace::{Batch, SEPARATOR};
use tempfile::NamedTempFile;

use self::events::Events;
use crate::user::{User, act_as};

/// The calls so far.
#[derive(Debug)]
pub(crate) struct Trace {
    /// It belongs to the command's user, and is read only through this descriptor.
    calls: NamedTempFile,
    /// The time that the trace begins with.
    origin: u64,
    executions: Mutex<Vec<Execution>>,
}

#[derive(Debug)]
pub(crate) struct Execution {
    /// In nanoseconds of `CLOCK_MONOTONIC`.
    pub(crate) time: Range<u64>,
    pub(crate) command: String,
    pub(crate) total: Region,
    /// Whether the counts of its regions are invalid, although they could not see that.
    pub(crate) spoils_regions: bool,
}

impl Trace {
    pub(crate) fn new(user: Option<&User>) -> Result<Self, Error> {
        let directory = variable("TMPDIR").map_or("/tmp".into(), PathBuf::from);
        let create =
            || tempfile::Builder::new().prefix("rawpmc-trace-").tempfile_in(path::absolute(&directory)?);
        let failed = |cause: io::Error| {
            Error::io(format_args!("make a file in {}", directory.display()), cause.kind())
                .with_cure("set TMPDIR to a directory that the command's user may write to")
        };
        let calls = act_as(user, || create().map_err(failed))?;
        Ok(Self { calls, origin: monotonic(), executions: Mutex::default() })
    }

    /// The value of [`rawpmc_model::trace::VARIABLE`] for the command.
    pub(crate) fn address(&self) -> OsString {
        self.calls.path().into()
    }

    pub(crate) fn add(&self, execution: Execution) {
        self.executions().push(execution);
    }

    /// Saves the trace as `path`. `report` is of the same executions. It gives a note if calls are missing.
    pub(crate) fn save(
        &self,
        path: &Path,
        report: &Report,
        user: Option<&User>,
    ) -> Result<Option<String>, Error> {
        let saved = Saved { trace: self, report, calls: Cell::new(0) };
        act_as(user, || replace_file(path, &saved))?;
        let has_regions = report.regions.iter().any(|region| !region.parents.is_empty());
        Ok(match (saved.calls.get(), has_regions) {
            (0, true) => Some(
                "the trace lacks the calls of the regions; try: link the program with this rawpmc".into(),
            ),
            (0, false) => Some("the command has no named regions, so the trace has only its total".into()),
            _ => None,
        })
    }

    fn executions(&self) -> MutexGuard<'_, Vec<Execution>> {
        self.executions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Saved<'a> {
    trace: &'a Trace,
    report: &'a Report,
    /// How many calls of regions were written.
    calls: Cell<usize>,
}

impl Content for Saved<'_> {
    fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let (executions, mut file) = (self.trace.executions(), self.trace.calls.as_file());
        let mut events =
            Events::begin(BufWriter::with_capacity(1 << 16, out), self.report, self.trace.origin)?;
        events.executions(process::id(), &executions)?;
        let spoiled =
            Vec::from_iter(executions.iter().filter(|it| it.spoils_regions).map(|it| it.time.clone()));
        file.rewind()?;
        self.calls.set(0);
        for frame in BufReader::new(file).split(SEPARATOR) {
            // A thread that could not write a whole batch has left a note in the report.
            if let Some(batch) = Batch::from_frame(&mut frame?) {
                events.calls(&batch, &spoiled)?;
                self.calls.set(self.calls.get() + batch.calls.len());
            }
        }
        events.end()
    }
}
